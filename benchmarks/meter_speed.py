"""Times meter photos against RapidOCR on the whole photo, in one run."""

from pathlib import Path

import numpy as np
from rapidocr import RapidOCR

from benchmarks.timing import parse_photo_arguments, time_each_photo
from ml.file_measurement import measure_file
from ml.media.image import load_photo
from ml.pipeline import Pipeline
from ml.settings import ModelSettings


def main() -> None:
    """Time both on the photos from the command line, and print the speedup."""
    photos, large_photos = parse_photo_arguments(__doc__)
    pipeline, ocr = Pipeline(ModelSettings()), RapidOCR(params={"Global.log_level": "critical"})

    def run_plain_ocr(path: Path) -> None:
        ocr(np.ascontiguousarray(load_photo(path).image[..., ::-1]), use_cls=False)

    waterline_time = time_each_photo(
        "measure", lambda path: measure_file(pipeline, str(path), "meter"), photos, large_photos
    )
    ocr_time = time_each_photo("RapidOCR", run_plain_ocr, photos, large_photos)
    print(f"Waterline is {ocr_time / waterline_time:.1f} times as fast")


if __name__ == "__main__":
    main()
