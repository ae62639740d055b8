"""Measures the plane's accuracy on real chessboards, real sheets and synthetic scenes.

python -m benchmarks.plane_accuracy DATA/plane
"""

import re
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from ml.arrays import ImageArray
from ml.media.image import load_photo
from ml.optics.calibrate import BoardView, calibrate_camera
from ml.optics.chessboard import BoardSize, build_grid
from ml.parsing.csv_table import read_table
from ml.training.plane import test_set
from ml.training.plane.scene import generate_scene, render_chessboard
from ml.training.random_sampler import RandomSampler
from tests.harness.plane_measurement import build_photo, compute_distance_errors, measure_plane

CAMERAS: dict[str, BoardSize] = {
    "opencv_chess/left*.jpg": (9, 6),
    "opencv_chess/right*.jpg": (9, 6),
    "boofcv_sony/*.jpg": (4, 6),
    "boofcv_fisheye/*.jpg": (4, 6),
    "charuco/img*.jpg": (4, 6),
}
FOLDS = 4


def evaluate_real_boards(directory: Path) -> None:
    """Print the corners' position errors for each camera, with lenses calibrated on held-out folds."""
    print("Real boards: the other corners' mean error, relative to the diagonal (and distances inside the interval)")
    all_rows = defaultdict[str, list[tuple[float, float]]](list)
    for pattern, board in CAMERAS.items():
        photos, camera_rows = [load_photo(path) for path in sorted(directory.glob(pattern))], defaultdict(list)
        views, size = [BoardView.from_photo(photo, board) for photo in photos], (board[0] - 1, board[1] - 1)
        lenses = [
            calibrate_camera([view for view_index, view in enumerate(views) if view_index % FOLDS != fold], board)
            for fold in range(FOLDS)
        ]
        outer, expected = [0, size[0], -1, -board[0]], build_grid(board, *size)
        for index, (photo, view) in enumerate(zip(photos, views, strict=True)):
            base_settings = {"width_cm": size[0], "height_cm": size[1], "points": view.corners.tolist()}
            four_corners = base_settings | {"corners": view.corners[outer].tolist()}
            methods = {
                "four, lens": four_corners | {"lens": lenses[index % FOLDS]},
                "four, no lens": four_corners,
                "found": base_settings,
            }
            for method, settings in methods.items():
                details = measure_plane(photo, **settings).details
                if details["points"]:
                    points = np.array(details["points"])
                    errors = np.delete(np.linalg.norm(points - expected, axis=1), outer) / np.hypot(*size)
                    inside = np.abs(pdist(points) - pdist(expected)) < details["error_cm"]
                    camera_rows[method].append((errors.mean(), inside.mean()))
        print(f"  {pattern:26}{_format_board_errors(camera_rows)}")
        for method, rows in camera_rows.items():
            all_rows[method] += rows
    print(f"  {'all':26}{_format_board_errors(all_rows)}")


def _format_board_errors(methods: dict[str, list[tuple[float, float]]]) -> str:
    return "".join(
        "{}: {:.3%} ({:.0%}) of {:<5}".format(method, *np.mean(rows, axis=0), len(rows))
        for method, rows in methods.items()
    )


def evaluate_real_sheets(directory: Path) -> None:
    """Print the errors in the sizes of objects that were photographed on sheets."""
    errors = []
    for _, row in read_table(directory / "credits.csv", ("file", "known_dimensions")):
        if row["file"].startswith("sheet/"):
            sides = re.findall(r"([\d.]+) x ([\d.]+) mm", row["known_dimensions"])
            sheet, expected = np.array(sides, float) / 10
            result = measure_plane(load_photo(directory / row["file"]), width_cm=sheet[0], height_cm=sheet[1])
            # The shirts are axis-aligned and were measured along the axes; the cards lie at any angle.
            is_shirt = "shirt" in row["known_dimensions"]
            names = ("width_cm", "height_cm") if is_shirt else ("length_cm", "breadth_cm")
            objects = sorted(result.details["objects"], key=lambda item: -item["area_cm2"])
            for item in objects[: 1 if is_shirt else 2]:
                size = np.array([item[name] for name in names])
                errors += np.abs(size / expected - 1).tolist()
                print(f"  {row['file']:22}{result.status}, {len(objects)} objects; {size} cm, stated as {expected}")
    print(f"Real sheets: mean size error {np.mean(errors):.2%}, worst {max(errors):.2%}, over {len(errors)} sides")


def evaluate_synthetic_scenes() -> None:
    """Print the mean distance error on the synthetic test set for each marker and calibration setup."""
    lenses = []
    for index, lens in enumerate(test_set.LENSES):
        photos = (
            render_chessboard(lens, (9, 6), RandomSampler(test_set.SEED, index, shot, 2))[0] for shot in range(14)
        )
        lenses.append(calibrate_camera([BoardView.from_photo(build_photo(image), (9, 6)) for image in photos], (9, 6)))
    errors, counts, seconds = defaultdict[str, list[float]](list), defaultdict(list), []
    area = {"width_cm": test_set.AREA_CM[0], "height_cm": test_set.AREA_CM[1]}
    for index in range(test_set.COUNT):
        four_marks, nine_marks = (generate_scene(test_set.SEED, index, per_side) for per_side in (2, 3))
        lens, height_setting = lenses[four_marks.lens_index], {"object_height_cm": four_marks.height_cm}
        methods: dict[str, tuple[ImageArray, dict[str, Any]]] = {
            "4 marks, calibrated": (four_marks.image, {"lens": lens}),
            "4 marks, not calibrated": (four_marks.image, {}),
            "9 marks, not calibrated": (nine_marks.image, {}),
            "4 marks, calibrated, height given": (four_marks.image, {"lens": lens} | height_setting),
            "4 marks, not calibrated, height given": (four_marks.image, height_setting),
        }
        for method, (image, settings) in methods.items():
            started = time.perf_counter()
            points = np.array(measure_plane(build_photo(image), **area, **settings).details["points"])
            seconds.append(time.perf_counter() - started)
            errors[method] += compute_distance_errors(points, four_marks.positions).tolist()
            counts[method].append(len(points))
        centers = np.array([box.center for name, box in four_marks.boxes if name != "corner"])
        marks = np.array([box.center for name, box in four_marks.boxes if name == "corner"])
        scale = np.hypot(*test_set.AREA_CM) / np.linalg.norm(marks[3] - marks[0])
        errors["naive: true pixels, one scale"] += np.abs(pdist(centers * scale) - pdist(four_marks.positions)).tolist()
    print(f"Generated scenes: mean distance error. A photo takes {np.median(seconds):.2f} s")
    for method, values in errors.items():
        exact = f", 12 objects in {counts[method].count(12)} of {test_set.COUNT} scenes" if method in counts else ""
        print(f"  {method:40}{np.mean(values):.3f} cm over {len(values)} of {66 * test_set.COUNT} distances{exact}")


if __name__ == "__main__":
    evaluate_real_boards(Path(sys.argv[1]))
    evaluate_real_sheets(Path(sys.argv[1]))
    evaluate_synthetic_scenes()
