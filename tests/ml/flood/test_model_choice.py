"""Tests of selecting and loading the detector and the segmenter."""

from urllib.error import URLError

import numpy as np
import pytest
import torch
from segment_anything import sam_model_registry

from ml.errors import SetupError
from ml.flood import segmentation as segmentation_module
from ml.flood.observe import FloodObserver
from ml.geometry import Box
from ml.media.image import load_photo
from ml.networks import coco_detector
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from tests.factories.common import SAMPLES

CPU = DeviceConfig.from_settings(ModelSettings(device="cpu"))
GPU = DeviceConfig(torch.device("cuda"), torch.bfloat16)


@pytest.mark.parametrize(
    ("compute", "overrides", "expected_detector", "expected_segmenter"),
    [
        (GPU, {}, "Mask R-CNN", "facebook/sam-vit-base"),
        (CPU, {}, "DETR", "facebook/sam2.1-hiera-tiny"),
        (GPU, {"detector": "detr", "outliner": "sam2"}, "DETR", "facebook/sam2.1-hiera-tiny"),
        (CPU, {"detector": "maskrcnn", "outliner": "sam"}, "Mask R-CNN", "facebook/sam-vit-base"),
    ],
)
def test_default_models_depend_on_device_unless_overridden(
    monkeypatch, compute, overrides, expected_detector, expected_segmenter
):
    monkeypatch.setattr(coco_detector, "MaskRcnn", lambda *_: "Mask R-CNN")
    monkeypatch.setattr(coco_detector, "Detr", lambda *_: "DETR")
    monkeypatch.setattr(segmentation_module, "TransformersSam", lambda name, *_, **__: name)
    settings = ModelSettings(**overrides)
    assert (coco_detector.load_detector(settings, compute), segmentation_module.load_segmenter(settings, compute)) == (
        expected_detector,
        expected_segmenter,
    )


@pytest.mark.slow
@pytest.mark.parametrize("error", [URLError("no route"), RuntimeError("invalid hash value"), EOFError()])
def test_failed_mask_rcnn_download_logs_warning_and_falls_back_to_detr(monkeypatch, caplog, error):
    def fail_download(*_, **__):
        raise error

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", fail_download)
    monkeypatch.setattr(coco_detector, "Detr", lambda *_: "DETR")
    assert coco_detector.load_detector(ModelSettings(detector="maskrcnn"), CPU) == "DETR"
    assert "Mask R-CNN's weights are unavailable" in caplog.text


def test_mask_rcnn_computes_float32_boxes_and_no_masks(monkeypatch):
    network, outputs = coco_detector.build_untrained_maskrcnn(), []
    network.transform.min_size = (64,)
    network.rpn._post_nms_top_n["testing"] = 10
    network.rpn.head.register_forward_hook(lambda _, __, output: outputs.append(output[1][0].dtype))
    network.register_forward_hook(lambda _, __, output: outputs.append(set(output[0])))
    monkeypatch.setattr(coco_detector, "load_maskrcnn", lambda weights: network)
    coco_detector.MaskRcnn(None, DeviceConfig(torch.device("cpu"), torch.bfloat16)).detect_boxes(
        np.zeros((64, 64, 3), np.uint8)
    )
    assert outputs == [torch.float32, {"boxes", "scores", "labels"}]


def test_missing_configured_weights_file_raises_without_fallback(tmp_path):
    with pytest.raises(SetupError, match="can't be read"):
        coco_detector.load_detector(ModelSettings(detector="maskrcnn", maskrcnn_weights=tmp_path / "typo"), CPU)


def test_sam_and_sam2_masks_agree(flood_observer: FloodObserver):
    image = load_photo(SAMPLES / "wheels.jpg").image
    boxes = [max(flood_observer.detector.detect_boxes(image), key=lambda detection: detection.score).box]
    sam_segmenter = segmentation_module.load_segmenter(ModelSettings(outliner="sam"), CPU)
    sam_mask, sam2_mask = (
        segmentation_module.segment_boxes(segmenter, image, boxes)[0].mask
        for segmenter in (sam_segmenter, flood_observer.segmenter)
    )
    assert (sam_mask & sam2_mask).sum() / (sam_mask | sam2_mask).sum() > 0.75


@pytest.mark.slow
def test_sam_loads_meta_pth_checkpoint(tmp_path):
    torch.manual_seed(0)
    tensors = sam_model_registry["vit_b"]().state_dict()
    tensors["mask_decoder.iou_prediction_head.layers.2.weight"].zero_()
    tensors["mask_decoder.iou_prediction_head.layers.2.bias"].fill_(0.75)
    torch.save(tensors, tmp_path / "sam.pth")
    sam = segmentation_module.load_segmenter(ModelSettings(outliner="sam", sam_model=str(tmp_path / "sam.pth")), CPU)
    (segmentation,) = segmentation_module.segment_boxes(sam, np.zeros((90, 120, 3), np.uint8), [Box(20, 20, 80, 60)])
    assert (segmentation.mask.shape, segmentation.predicted_iou) == ((90, 120), 0.75)
    assert sam.version.startswith("sam.pth@")
