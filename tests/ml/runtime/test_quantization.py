"""Tests of int8 quantization and the OpenVINO model cache."""

import pytest
import torch
from torch import nn

from ml.runtime import openvino_model
from ml.runtime.openvino_model import ExportSpec, OpenVinoModel


@pytest.fixture(autouse=True)
def isolate_model_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(openvino_model, "cached_assets_path", lambda *_: tmp_path)
    torch.manual_seed(0)


def compute_relative_error(model, converted, batch):
    """Return the relative L2 error of `converted` against `model` on `batch`."""
    with torch.no_grad():
        return float((converted(batch) - model(batch)).norm() / model(batch).norm())


def test_linear_layers_stay_accurate_with_an_outlier_channel(tmp_path):
    model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))
    channel_scales = torch.tensor([300.0] + [1] * 31)
    model[0].weight.data /= channel_scales
    converted = OpenVinoModel(
        "linear",
        lambda: ExportSpec(model, list(torch.randn(8, 1, 50, 32) * channel_scales), [1]),
        static_shape=(50, 32),
    )
    assert all(
        0 < compute_relative_error(model, converted, torch.randn(2, count, 32) * channel_scales) < 0.05
        for count in (50, 7)
    )
    assert (tmp_path / "linear.xml").read_text().count('element_type="i8"') == 2


def test_cached_model_loads_without_an_export_spec():
    model = nn.Sequential(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Conv2d(32, 16, 1))
    OpenVinoModel("convolutions", lambda: ExportSpec(model, list(torch.rand(8, 1, 16, 20, 20)), [2, 3]))
    assert 0 < compute_relative_error(model, OpenVinoModel("convolutions", None), torch.rand(1, 16, 31, 12)) < 0.05


def test_openvino_telemetry_import_is_blocked():
    with pytest.raises(ImportError):
        import openvino_telemetry  # noqa: F401
