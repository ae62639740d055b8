"""Compare with the thresholded horizontal projection of "A Water Level Measurement Approach Based on YOLOv5s".

The baseline is given Waterline's rectified staff and fitted scale, so only the waterline estimate is compared.
"""

from argparse import ArgumentParser
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from ml.arrays import ImageArray
from ml.gauge.observe import GaugeObserver
from ml.gauge.schema import GaugeObservation, Staff
from ml.gauge.solve import solve
from ml.gauge.strip import BAND_COLUMNS, COLUMNS, Strip
from ml.measurement import Measurement
from ml.media.image import Photo, load_photo
from ml.settings import ModelSettings
from ml.training.gauge.metrics import score_gauges
from ml.training.labels import read_labels
from ml.training.metrics import format_scores

PAPER_THRESHOLD = 150
MIN_WHITE_FRACTION = 0.1
DARK_ROWS = 10
METHODS = ("Waterline", "the paper's threshold of 150", "the same with Otsu's threshold")


def find_waterline_row(staff_image: ImageArray, use_otsu: bool) -> int:
    """Return the first row of a run of DARK_ROWS rows that are mostly black, or the row count if there is none."""
    gray = cv2.cvtColor(staff_image, cv2.COLOR_RGB2GRAY)
    _, binary = cv2.threshold(gray, PAPER_THRESHOLD, 255, cv2.THRESH_OTSU if use_otsu else cv2.THRESH_BINARY)
    dark = (cv2.medianBlur(cv2.GaussianBlur(binary, (3, 3), 0), 3) > PAPER_THRESHOLD).mean(axis=1) < MIN_WHITE_FRACTION
    runs = np.flatnonzero(np.convolve(dark, np.ones(DARK_ROWS), "valid") == DARK_ROWS)
    return int(runs[0]) if len(runs) else len(dark)


def measure_by_projection(photo: Photo, observation: GaugeObservation, use_otsu: bool) -> Measurement:
    """Return the measurement with each staff's waterline replaced by the baseline's."""

    def replace_waterline(staff: Staff) -> Staff:
        """Return `staff` with the baseline's waterline."""
        to_working = np.linalg.inv(photo.homography_to_original)
        axis = staff.axis.get_section(staff.marked[0], staff.axis.length).apply_homography(to_working)
        strip, margin = Strip(axis, max(round(axis.length), DARK_ROWS)), (COLUMNS - BAND_COLUMNS) // 2
        row = find_waterline_row(np.ascontiguousarray(strip.extract_image(photo.image)[:, margin:-margin]), use_otsu)
        position = float(
            staff.axis.project_points(strip.to_image_points(np.array(float(row))) * photo.scale_to_original)
        )
        return staff.model_copy(update={"foot": staff.foot.model_copy(update={"along": position})})

    return solve(observation.model_copy(update={"staffs": [replace_waterline(staff) for staff in observation.staffs]}))


def main() -> None:
    """Print each method's scores on each labeled directory."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    observer = GaugeObserver(ModelSettings.from_environment())
    for directory in parser.parse_args().folders:
        labels, results = read_labels(directory), []
        for label in tqdm(labels, directory.name, mininterval=5):
            photo = load_photo(label.path)
            observation = observer.observe(photo)
            results.append(
                [
                    solve(observation),
                    *(measure_by_projection(photo, observation, use_otsu) for use_otsu in (False, True)),
                ]
            )
        for method, column in zip(METHODS, zip(*results, strict=True), strict=True):
            scores = score_gauges(labels, column)
            selected_scores = {
                name: scores[name] for name in ("right_over_groups", "within_1_cm", "mean_error_cm", "groups")
            }
            print(f"\n{directory}: {method}\n{format_scores(selected_scores)}")


if __name__ == "__main__":
    main()
