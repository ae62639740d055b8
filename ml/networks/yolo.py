"""The only module that imports Ultralytics, which by default sends telemetry and changes process-wide state."""

import os
import tempfile
from typing import Any

import cv2
import numpy as np
from PIL import Image
from torch import Tensor, nn

from ml.networks.layers import normalize_illumination


def build_yolo(architecture: dict[str, Any] | str) -> nn.Module:
    """Return an untrained detector built from `architecture`, so no pickle is loaded. Global state is restored."""
    environment, open_image, thread_count = dict(os.environ), Image.open, cv2.getNumThreads()
    with tempfile.TemporaryDirectory() as settings_directory, np.printoptions():
        os.environ.update(
            YOLO_OFFLINE="1",
            YOLO_AUTOINSTALL="false",
            YOLO_VERBOSE="false",
            YOLO_CONFIG_DIR=settings_directory,
            ULTRALYTICS_SAFE_LOAD="1",
        )
        try:
            from ultralytics.nn.tasks import DetectionModel

            return DetectionModel(architecture, verbose=False)
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
            Image.open = open_image
            cv2.setNumThreads(thread_count)


class ResnetYolo(nn.Module):
    """A YOLO on three stages of a ResNet-18, whose outputs at strides 8 and 16 are layers 1 and 2 to its `head`."""

    def __init__(self, classes: int, head: list[list[Any]]) -> None:
        super().__init__()
        backbone = [[-1, 1, "TorchVision", [256, "resnet18", None, True, 3, True]]]
        stages = [[0, 1, "Index", [128, 6]], [0, 1, "Index", [256, 7]]]
        self.yolo = build_yolo({"nc": classes, "reg_max": 1, "backbone": backbone, "head": stages + head})

    @property
    def resnet(self) -> nn.Module:
        return self.yolo.get_submodule("model.0.m")

    def compute_raw_outputs(self, images: Tensor) -> dict[str, Tensor]:
        """Return the head's undecoded "boxes" and "scores" for uint8 (N, H, W, 3) `images`."""
        *_, head = self.yolo.get_submodule("model").children()
        head.training = True  # only the head, so that it skips Ultralytics' box decoding
        outputs: dict[str, Tensor] = self.yolo(normalize_illumination(images))
        return outputs
