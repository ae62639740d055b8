"""Selects a photo's measurement kind by combining the router's probabilities with each likely kind's result."""

from collections.abc import Callable, Collection

from ml.kinds import KINDS, UNKNOWN_KIND
from ml.measurement import Measurement, Observation, Status

PipelineResult = tuple[Observation, Measurement]

_SUBJECTS = [kind.subject for kind in sorted(KINDS.values(), key=lambda kind: kind.subject_order)]
UNKNOWN_KIND_REASON = f"The photo does not seem to show {', '.join(_SUBJECTS[:-1])} or {_SUBJECTS[-1]}."
UNKNOWN_KIND_ADVICE = "If it does show one, say which, and it is measured as that."
# Multipliers of a kind's probability. Fiducials count as MEASURED: they confirm the kind even in a refusal.
STATUS_WEIGHTS = {Status.MEASURED: 30.0, Status.UNSURE: 6.0, Status.REFUSED: 1.0}
_MIN_HINTED_PROBABILITY = 0.1  # for the kind of a site that the file name matches


def select_best_result(
    kind_probabilities: dict[str, float],
    measure_as: Callable[[str], PipelineResult],
    hinted_kinds: Collection[str] = (),
) -> PipelineResult | None:
    """Return the result with the highest probability * STATUS_WEIGHTS[status].

    Kinds are tried in descending probability until none can beat the best score. Each of `hinted_kinds` gets at least
    _MIN_HINTED_PROBABILITY. Returns None if no score exceeds the probability of UNKNOWN_KIND.
    """
    kind_probabilities = kind_probabilities | {
        kind: max(kind_probabilities[kind], _MIN_HINTED_PROBABILITY) for kind in hinted_kinds
    }
    best_result, best_score = None, kind_probabilities.pop(UNKNOWN_KIND)
    for kind, probability in sorted(kind_probabilities.items(), key=lambda pair: -pair[1]):
        if probability * STATUS_WEIGHTS[Status.MEASURED] <= best_score:
            break
        result = measure_as(kind)
        status = Status.MEASURED if KINDS[kind].has_fiducials(result[0]) else result[1].status
        if (score := probability * STATUS_WEIGHTS[status]) > best_score:
            best_result, best_score = result, score
    return best_result


def build_unknown_kind_result(width: int, height: int, models: dict[str, str]) -> PipelineResult:
    """Return an empty observation and the refusal for a photo that matches no kind."""
    refusal = Measurement(
        kind=UNKNOWN_KIND,
        status=Status.REFUSED,
        reason=UNKNOWN_KIND_REASON,
        advice=UNKNOWN_KIND_ADVICE,
        unit="",
        models=models,
    )
    return Observation(width=width, height=height, models=models), refusal
