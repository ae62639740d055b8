import subprocess
import sys

import pytest

from ml.cuda_self_test import SAMPLE_DEPTH_CM, select_working_settings
from ml.errors import SetupError
from ml.flood.solve import solve
from ml.pipeline import Pipeline
from ml.settings import ModelSettings
from tests.factories.common import ROOT, make_flood_observation, make_vehicle

MISSING_KERNEL = RuntimeError("CUDA error: no kernel image is available for execution on the device\nDetails")


def create_measure_stub(*outcomes):
    """Return a `measure_flood` that yields each outcome in turn: a depth in cm, None for a refusal, or an error."""
    remaining = list(outcomes)

    def measure_flood(settings, photo):
        if isinstance(outcome := remaining.pop(0), Exception):
            raise outcome
        return solve(make_flood_observation() if outcome is None else make_flood_observation(make_vehicle(outcome)))

    return measure_flood


@pytest.mark.parametrize(
    ("outcomes", "expected_changes"),
    [
        ([SAMPLE_DEPTH_CM], {}),
        ([20, SAMPLE_DEPTH_CM], {"precision": "float32"}),
        ([None, None, SAMPLE_DEPTH_CM], {"precision": "float32", "detector": "detr", "outliner": "sam2"}),
        ([MISSING_KERNEL] * 3, {"device": "cpu"}),
    ],
)
def test_the_first_configuration_that_reads_the_sample_is_selected(outcomes, expected_changes, caplog):
    assert select_working_settings(ModelSettings(), create_measure_stub(*outcomes)) == ModelSettings(**expected_changes)
    assert caplog.text.count("failed its self-test") == sum(outcome != SAMPLE_DEPTH_CM for outcome in outcomes)


def test_a_setup_error_is_not_hidden_by_a_fallback():
    with pytest.raises(SetupError, match="typo"):
        select_working_settings(ModelSettings(), create_measure_stub(SetupError("typo.safetensors can't be read")))


def test_working_models_pass_and_their_observer_is_reused(monkeypatch, flood_observer):
    constructor_calls = []
    monkeypatch.setattr("ml.pipeline.is_cuda_selected", lambda settings: True)
    monkeypatch.setattr(
        "ml.flood.observe.FloodObserver", lambda settings: constructor_calls.append(1) or flood_observer
    )
    pipeline = Pipeline(ModelSettings())
    assert pipeline.load("flood") is flood_observer
    assert (pipeline.settings, len(constructor_calls)) == (ModelSettings(), 1)


@pytest.mark.slow
def test_transformers_does_not_download_kernels():
    program = "import ml; from transformers.integrations.hub_kernels import _kernels_enabled; print(_kernels_enabled())"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == "False"
