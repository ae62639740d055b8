"""Compares the speed of flood measurement with that of Chen et al.'s models."""

from pathlib import Path

import torch

from benchmarks.timing import Step, time_each_photo
from ml.file_measurement import measure_file
from ml.flood.segmentation import load_segmenter, segment_boxes
from ml.geometry import get_image_box
from ml.media.image import load_photo
from ml.networks.coco_detector import build_untrained_maskrcnn
from ml.pipeline import Pipeline
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings

BASELINE_PHOTO_COUNT = 3  # the baseline is slow, and its duration does not depend on the photo


def build_baseline_step() -> Step:
    """Return a step that runs Mask R-CNN R50 at 800 px and SAM ViT-B at 1,024 px, in float32 as published.

    Mask R-CNN is untrained and its mask head is skipped, so the step can only underestimate the baseline's duration.
    """
    settings = ModelSettings(precision="float32", outliner="sam")
    device_config = DeviceConfig.from_settings(settings)
    detector, sam = build_untrained_maskrcnn().eval().to(device_config.device), load_segmenter(settings, device_config)
    detector.roi_heads.score_thresh = 1

    @torch.inference_mode()
    def run_models(path: Path) -> None:
        image = load_photo(path).image
        detector([torch.tensor(image, device=device_config.device).permute(2, 0, 1) / 255])
        segment_boxes(sam, image, [get_image_box(image)])

    return run_models


def compare_speed_with_baseline(photos: list[Path]) -> None:
    """Print the median durations of the flood pipeline and the baseline on `photos`, and their ratio."""
    pipeline = Pipeline(ModelSettings.from_environment())
    pipeline_seconds = time_each_photo(
        "Real flood photos", lambda path: measure_file(pipeline, str(path), "flood"), photos
    )
    baseline_seconds = time_each_photo("The source's networks", build_baseline_step(), photos[:BASELINE_PHOTO_COUNT])
    print(f"Waterline is {baseline_seconds / pipeline_seconds:.1f} times as fast")
