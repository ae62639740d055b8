"""Extends `evaluate tank` on the synthetic test set with naive baselines, known corners and fish detection.

python -m benchmarks.tank_level
"""

from collections import defaultdict

import cv2
import numpy as np

from ml.geometry import Box
from ml.tank.site import TankSite
from ml.training.tank import test_set
from ml.training.tank.synthesize import TankScene, generate_scene
from tests.harness.plane_measurement import PIPELINE, build_photo


def estimate_level_from_edges(scene: TankScene) -> float:
    """Return the level, in percent, of the strongest horizontal edge within the true corners."""
    gray = cv2.cvtColor(scene.image[Box.from_points(scene.corners).to_slices()], cv2.COLOR_RGB2GRAY)
    edges = np.abs(cv2.Sobel(cv2.resize(gray, (100, 200), interpolation=cv2.INTER_AREA), cv2.CV_32F, 0, 1)).mean(axis=1)
    return float(100 - (10 + edges[10:-10].argmax()) / 2)


def main() -> None:
    """Print each method's level error on the test scenes, in percentage points, and the fish detection counts."""
    errors, fish_counts, filled_count = defaultdict[str, list[float]](list), np.zeros(3, int), 0
    for scene in (generate_scene(test_set.SEED, index) for index in range(test_set.COUNT)):
        if not scene.level:
            continue
        site = TankSite(shape="box" if scene.shape == "box" else "cylinder", corners=scene.corners.tolist())
        without_site, with_corners = (
            PIPELINE.run(build_photo(scene.image), "tank", settings)[1] for settings in (None, site)
        )
        estimates = {
            "always half": 50,
            "strongest edge": estimate_level_from_edges(scene),
            "photo alone": without_site.value,
        }
        estimates |= {"photo alone, half if refused": 50 if without_site.value is None else without_site.value}
        for method, value in (estimates | {"corners given": with_corners.value}).items():
            errors[method] += [] if value is None else [abs(value - 100 * scene.level)]
        boxes = [Box(*box) for box in without_site.details["fish_boxes"]]
        fish_counts += (
            sum(any(true_box.compute_iou(box) > 0.3 for box in boxes) for true_box in scene.fish_boxes),
            len(scene.fish_boxes),
            len(boxes),
        )
        filled_count += 1
    for method, values in errors.items():
        print(
            f"{method:30}mean {np.mean(values):.2f}, median {np.median(values):.2f}, "
            f"over {len(values)} of {filled_count}"
        )
    print("Fish: {} of {} found, with {} boxes in all".format(*fish_counts))


if __name__ == "__main__":
    main()
