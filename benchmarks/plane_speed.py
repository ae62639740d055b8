"""Times generated boards against the two YOLOv2 passes of the method in docs/papers.md, in one run."""

from pathlib import Path

import torch
from torch import nn

from benchmarks.timing import parse_photo_arguments, time_each_photo
from ml.file_measurement import measure_file
from ml.geometry import resize_image
from ml.media.image import load_photo
from ml.networks.layers import build_conv_block
from ml.pipeline import Pipeline
from ml.settings import ModelSettings
from ml.site_loader import read_site_file

# Each convolution's (channels, kernel size), by stage. The passthrough layer is omitted, which favors YOLOv2.
DARKNET = (
    [(32, 3)],
    [(64, 3)],
    [(128, 3), (64, 1), (128, 3)],
    [(256, 3), (128, 1), (256, 3)],
    [(512, 3), (256, 1), (512, 3), (256, 1), (512, 3)],
    [(1024, 3), (512, 1), (1024, 3), (512, 1), (1024, 3), (1024, 3), (1024, 3), (1024, 3), (250, 1)],
)


def build_untrained_yolo2() -> nn.Module:
    """Return YOLOv2's convolutional backbone with random weights, as a timing baseline."""
    layers, input_channels = list[nn.Module](), 3
    for stage in DARKNET:
        for output_channels, kernel in stage:
            layers.append(build_conv_block(input_channels, output_channels, (kernel, kernel)))
            input_channels = output_channels
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers[:-1]).eval()


def main() -> None:
    photos, large = parse_photo_arguments(__doc__)
    pipeline, site, yolo = (
        Pipeline(ModelSettings()),
        read_site_file(photos[0].parent / "site.json"),
        build_untrained_yolo2(),
    )

    @torch.inference_mode()
    def run_two_passes(path: Path) -> None:
        image = torch.from_numpy(resize_image(load_photo(path).image, 512, 512))[None].permute(0, 3, 1, 2) / 255
        yolo(image), yolo(image)

    waterline_seconds = time_each_photo(
        "measure", lambda path: measure_file(pipeline, str(path), "plane", site), photos, large
    )
    baseline_seconds = time_each_photo("Two YOLOv2 passes", run_two_passes, photos[:10], large)
    print(f"Waterline is {baseline_seconds / waterline_seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
