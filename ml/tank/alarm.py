"""Classifies feature windows as normal or abnormal, and raises an alarm when abnormal ones persist."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
from scipy.special import expit

from ml.tank.behavior_features import FEATURES
from ml.tank.classifier import compute_window_contributions
from ml.tank.schema import AlarmDetails, EpisodeDetails, FeatureWindow, Recording
from ml.tank.site import Baseline, Classifier, Label, LabeledRange, TankSite

MIN_BASELINE_WINDOWS = 6
_Z_SCORE_THRESHOLD = 3
# A short baseline underestimates variance, so the std of square roots has a floor: relative, or absolute for
# percentages.
_MIN_RELATIVE_STD, _MIN_PERCENT_STD = 0.08, 0.9
_MAX_CONTRIBUTIONS = 3


@dataclass(frozen=True)
class WindowAssessment:
    """The classification of one window."""

    abnormal: bool
    score: float  # the classifier's probability, or the number of features that deviate from the baseline
    pushes: dict[str, float]  # each deciding feature's log-odds contribution, or its z-score against the baseline


def get_window_label(window: FeatureWindow, ranges: list[LabeledRange]) -> Label | None:
    """Return the label of the first range that covers more than half of `window`, or None."""
    for time_range in ranges:
        if (
            min(time_range.end_s, window.end_s) - max(time_range.start_s, window.start_s)
            > (window.end_s - window.start_s) / 2
        ):
            return time_range.label
    return None


def select_labeled_windows(recording: Recording, ranges: list[LabeledRange], *labels: Label) -> list[FeatureWindow]:
    """Return the windows that have features and one of `labels`."""
    return [window for window in recording.windows if window.features and get_window_label(window, ranges) in labels]


def compute_baseline(windows: list[FeatureWindow], measure: str) -> Baseline | None:
    """Return the mean and standard deviation of each feature's square root, or None if `windows` are too few.

    The square root stabilizes the variance between calm and active tanks. `measure` is `Recording.measure`.
    """
    means, stds = {}, {}
    for name, (_, unit) in FEATURES.items():
        roots = np.sqrt([window.features[name] for window in windows if name in window.features])
        if len(roots) >= MIN_BASELINE_WINDOWS:
            min_std = _MIN_PERCENT_STD if unit == "%" else _MIN_RELATIVE_STD * roots.mean() + 1e-6
            means[name], stds[name] = roots.mean(), max(roots.std(ddof=1), min_std)
    seconds = sum(window.end_s - window.start_s for window in windows)
    return Baseline(measure=measure, seconds=seconds, middles=means, spreads=stds) if means else None


def is_baseline_sufficient(baseline: Baseline, site: TankSite) -> bool:
    """Return whether `baseline` has the number of features and the duration that `site` requires."""
    return len(baseline.middles) >= site.alarm_features and baseline.seconds >= site.least_baseline_s


def evaluate_alarm(
    recording: Recording, site: TankSite
) -> tuple[AlarmDetails, list[WindowAssessment | None], dict[str, str]]:
    """Return the alarm, each window's assessment (None if it has none), and {method: model version}.

    The site's classifier takes precedence over a baseline. With neither, the alarm's state is "off".
    """
    baseline = site.baseline if site.baseline and site.baseline.measure == recording.measure else None
    baseline = baseline or compute_baseline(
        select_labeled_windows(recording, site.ranges, "baseline"), recording.measure
    )
    method: Literal["classifier", "baseline"]
    model: Baseline | Classifier
    if site.classifier and site.classifier.measure == recording.measure:
        method = "classifier"
        model = site.classifier
        assessments = _assess_with_classifier(site.classifier, recording.windows)
    elif baseline and is_baseline_sufficient(baseline, site):
        method, model = "baseline", baseline
        assessments = [_assess_with_baseline(baseline, window, site.alarm_features) for window in recording.windows]
    else:
        disabled_alarm: AlarmDetails = {
            "state": "off",
            "method": None,
            "reason": _explain_disabled_alarm(recording, site, baseline),
            "episodes": [],
        }
        return disabled_alarm, [None] * len(recording.windows), {}
    valid_assessments = [
        assessment if window.features else None
        for window, assessment in zip(recording.windows, assessments, strict=True)
    ]
    episodes = _find_episodes(recording.windows, valid_assessments, site.alarm_after_s)
    alarm = AlarmDetails(state="raised" if episodes else "quiet", method=method, reason=None, episodes=episodes)
    if not episodes and recording.seconds < site.alarm_after_s:
        alarm |= {
            "state": "off",
            "reason": f"The recording is shorter than the {site.alarm_after_s} s that an alarm needs.",
        }
    elif not episodes and (untracked_seconds := valid_assessments.count(None) * recording.window_s) >= max(
        site.alarm_after_s, 1
    ):
        alarm |= {"state": "off", "reason": f"For {untracked_seconds} s the fish could not be seen, and so not judged."}
    return (
        alarm,
        valid_assessments,
        {method: f"{method}@{hashlib.sha256(model.model_dump_json().encode()).hexdigest()[:12]}"},
    )


def _explain_disabled_alarm(recording: Recording, site: TankSite, baseline: Baseline | None) -> str:
    """Return the message that tells the user why `recording` cannot be assessed."""
    if baseline is None and (other := site.baseline or site.classifier):
        return f"This tank's baseline is for '{other.measure}', and this recording is '{recording.measure}'."
    if baseline and len(baseline.middles) < site.alarm_features:
        return f"Fewer than {site.alarm_features} features could be measured for the baseline."
    state = f"only {baseline.seconds:.0f} s of baseline" if baseline else "no baseline"
    seconds = max(MIN_BASELINE_WINDOWS * recording.window_s, site.least_baseline_s)
    return f"This tank has {state}. Mark at least {seconds} s of usual behaviour as baseline."


def _assess_with_baseline(baseline: Baseline, window: FeatureWindow, min_features: int) -> WindowAssessment:
    """Assess `window` as abnormal if at least `min_features` absolute z-scores exceed _Z_SCORE_THRESHOLD."""
    names = (name for name in baseline.middles if name in window.features and name in baseline.spreads)
    z_scores = {
        name: (window.features[name] ** 0.5 - baseline.middles[name]) / baseline.spreads[name] for name in names
    }
    deviations = {name: round(z_score, 1) for name, z_score in z_scores.items() if abs(z_score) > _Z_SCORE_THRESHOLD}
    return WindowAssessment(len(deviations) >= min_features, len(deviations), deviations)


def _assess_with_classifier(classifier: Classifier, windows: list[FeatureWindow]) -> list[WindowAssessment]:
    """Return each window's probability of being abnormal, and the largest contributions toward its class."""
    assessments = []
    for row in compute_window_contributions(classifier, windows):
        probability, sign = float(expit(row.sum())), np.sign(row.sum())
        deciding = (column for column in np.argsort(-sign * row[:-1])[:_MAX_CONTRIBUTIONS] if sign * row[column] > 0)
        contributions = {classifier.features[column]: round(float(row[column]), 2) for column in deciding}
        assessments.append(WindowAssessment(probability > 0.5, round(probability, 3), contributions))
    return assessments


def _find_episodes(
    windows: list[FeatureWindow], assessments: list[WindowAssessment | None], min_seconds: float
) -> list[EpisodeDetails]:
    """Return each run of abnormal windows that lasts `min_seconds`, with its four most influential features."""
    flags = [bool(assessment and assessment.abnormal) for assessment in assessments]
    # A single normal window between two abnormal ones does not end an episode.
    flags = [
        flag or (0 < index < len(flags) - 1 and flags[index - 1] and flags[index + 1])
        for index, flag in enumerate(flags)
    ]
    episodes: list[EpisodeDetails] = []
    for abnormal, run in groupby(range(len(flags)), flags.__getitem__):
        indices, weights = list(run), Counter[str]()
        start, end = windows[indices[0]].start_s, windows[indices[-1]].end_s
        if abnormal and end - start >= min_seconds - 0.5:
            for assessment in (assessments[index] for index in indices):
                weights.update(
                    {name: abs(contribution) for name, contribution in assessment.pushes.items()}
                    if assessment and assessment.abnormal
                    else {}
                )
            episodes.append({"start_s": start, "end_s": end, "features": [name for name, _ in weights.most_common(4)]})
    return episodes
