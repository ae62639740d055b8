"""Time gauge measurement on real photos and on synthetic 1080p frames, with and without a fixed-camera site."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.timing import Step, parse_photo_arguments, time_each_photo
from ml.file_measurement import measure_file
from ml.geometry import resize_image
from ml.media.image import encode_jpeg, load_photo
from ml.networks.yolo import build_yolo
from ml.pipeline import Pipeline
from ml.settings import ModelSettings
from ml.training.gauge.synthesize import build_site, generate_test_scene

SEED = 77
FRAME_COUNT = 16  # the size of the observer's camera cache
FRAME_SHIFT_PX = (1, 2)


def build_baseline_step() -> Step:
    """Return a step that runs an untrained float32 YOLOv5s at frame size and at staff size.

    The digit classifier of the method in docs/papers.md is omitted, which favors the baseline.
    """
    network = build_yolo("yolov5s.yaml").eval()

    @torch.inference_mode()
    def run(path: Path) -> None:
        image = load_photo(path).image
        for width, height in ((640, 384), (128, 640)):
            network(torch.from_numpy(resize_image(image, width, height)).permute(2, 0, 1)[None] / 255)

    return run


def main() -> None:
    """Print the timings and the speedup over the baseline."""
    photos, large = parse_photo_arguments(__doc__)
    pipeline = Pipeline(ModelSettings())
    time_each_photo("measure", lambda path: measure_file(pipeline, str(path), "gauge"), photos, large)
    with TemporaryDirectory() as directory:
        sites = {}
        for index in range(FRAME_COUNT):
            scene = generate_test_scene(SEED, index, (1920, 1080))
            reference, frame = Path(directory, f"reference-{index}.jpg"), Path(directory, f"frame-{index}.jpg")
            reference.write_bytes(encode_jpeg(scene.image))
            frame.write_bytes(encode_jpeg(np.roll(scene.image, FRAME_SHIFT_PX, axis=(0, 1))))
            sites[frame] = build_site(scene, reference)
        frames = list(sites)
        waterline_time = time_each_photo(
            "1080p, no set-up", lambda path: measure_file(pipeline, str(path), "gauge"), frames
        )
        for title in ("1080p, a fixed camera's first frame", "1080p, fixed camera"):
            time_each_photo(title, lambda path: measure_file(pipeline, str(path), "gauge", sites[path]), frames)
        baseline_time = time_each_photo("1080p, the source's networks", build_baseline_step(), frames)
    print(f"With no set-up, Waterline is {baseline_time / waterline_time:.1f} times as fast")


if __name__ == "__main__":
    main()
