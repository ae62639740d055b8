"""Fails a test that loads shipped or downloaded model weights in the test process."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

# An inference model's weights are opened to compute its fingerprint. RapidOCR opens its configuration first.
_MODEL_FILE_PATTERN = re.compile(r"(/ml/weights/.*|/models--.*)\.safetensors$|/rapidocr/.*\.(yaml|onnx)$")
_is_forbidden = False


def _reject_model(name: object, **_options: object) -> None:
    """Fail the current test for loading the model `name`."""
    pytest.fail(f"The test loads {name}. Mark it with @pytest.mark.models, or use a stub.")


def _check_opened_file(event: str, arguments: tuple[object, ...]) -> None:
    """Fail the current test if the audit `event` opens a model file while that is forbidden."""
    if event == "open" and _is_forbidden and _MODEL_FILE_PATTERN.search(str(arguments[0])):
        _reject_model(arguments[0])


sys.addaudithook(_check_opened_file)


@contextmanager
def forbid_model_loading() -> Iterator[None]:
    """Within this context, fail the current test if any thread opens a model file or fetches a hub model."""
    global _is_forbidden
    was_forbidden, _is_forbidden = _is_forbidden, True
    try:
        with pytest.MonkeyPatch.context() as monkeypatch:
            # Trainers read hub models in native code, which raises no audit event. Importing the module takes seconds.
            if model_loading := sys.modules.get("ml.runtime.model_loading"):
                monkeypatch.setattr(model_loading, "snapshot_download", _reject_model)
            yield
    finally:
        _is_forbidden = was_forbidden
