"""Tests which labeled recordings supply a tank's baseline."""

from types import SimpleNamespace

from ml.tank.site import LabeledRange, TankSite
from tests.factories.tank import BASELINE_FEATURES, make_recording_observation
from webapp.tanks import baselines


def test_a_recording_with_no_comparable_baseline_gets_the_one_that_its_site_shows(monkeypatch):
    ranges = [LabeledRange(start_s=0, end_s=100, label="baseline")]
    newest, oldest, unlabeled = (
        make_recording_observation(*[BASELINE_FEATURES] * 20, **changes)
        for changes in ({}, {"unit": "px"}, {"views": ["front"]})
    )
    labeled = [(observation.recording, ranges) for observation in (newest, oldest)]
    monkeypatch.setattr(baselines, "_iter_labeled_recordings", lambda site, exclude=None: iter(labeled))
    monkeypatch.setattr(baselines, "_load_classifier", lambda site: None)
    submission = SimpleNamespace(site=object(), get_settings=TankSite)
    baseline = baselines.get_classification_settings(submission, unlabeled).baseline
    assert baseline.measure == newest.recording.measure
    assert baseline == baselines.get_baseline_and_classifier(submission.site)["baseline"]
