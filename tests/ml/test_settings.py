"""Tests of model settings and site files."""

import pytest
import torch

from ml.errors import BadInputError, SetupError
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.site_loader import read_site_file


def test_invalid_setting_error_lists_variable_and_choices(monkeypatch):
    monkeypatch.setenv("WATERLINE_DETECTOR", "yolo")
    with pytest.raises(SetupError, match=r"WATERLINE_DETECTOR=yolo.*'detr'"):
        ModelSettings.from_environment()


def test_requesting_unavailable_cuda_raises_setup_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SetupError, match="no CUDA device"):
        DeviceConfig.from_settings(ModelSettings(device="cuda"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_site_file_parses_in_each_unicode_encoding(tmp_path, encoding):
    (tmp_path / "site.json").write_text('{"kind": "flood"}\r\n', encoding)
    assert read_site_file(tmp_path / "site.json").kind == "flood"


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [("{", "not valid JSON"), ("[]", "kind"), ('{"kind": "flood", "datum": 1}', "datum"), ('{"kind": []}', "kind")],
)
def test_invalid_site_file_raises_a_specific_error(tmp_path, text, expected_error):
    (tmp_path / "site.json").write_text(text)
    with pytest.raises(BadInputError, match=expected_error):
        read_site_file(tmp_path / "site.json")
