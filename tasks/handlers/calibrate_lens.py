"""Job handler that detects the chessboard in each uploaded photo, and then fits the lens model."""

import numpy as np
from django.db import transaction

from ml.errors import BadInputError
from ml.optics.calibrate import BoardView, calibrate_camera
from ml.optics.chessboard import parse_board_size
from ml.pipeline import Pipeline
from tasks.local_files import load_stored_photo
from tasks.time_slice import TimeSlice
from webapp.jobs.models import Job
from webapp.jobs.queue import Claim
from webapp.planes.models import Calibration


def calibrate_lens(job: Job, claim: Claim, _: Pipeline) -> None:
    """Run one time slice of a lens calibration. Store the lens once every photo has been processed."""
    calibration = Calibration.objects.get(job=job)
    time_slice = TimeSlice(job, claim)
    detections = job.checkpoint.get("seen", [])
    board, names = parse_board_size(calibration.board), calibration.photos
    while len(detections) < len(names):
        try:
            view = BoardView.from_photo(load_stored_photo(f"{job.workspace}/{len(detections)}"), board)
            detections.append({"corners": view.corners.tolist(), "size": view.size, "orientation": view.orientation})
        except BadInputError as error:
            detections.append({"fault": str(error)})
        if not time_slice.should_continue(len(detections) / len(names)):
            claim.pause_job({"seen": detections})
            return
    skipped_photos = [
        f"{name}: {detection['fault']}"
        for name, detection in zip(names, detections, strict=True)
        if "fault" in detection
    ]
    Calibration.objects.filter(pk=calibration.pk).update(left_out=skipped_photos)
    views = [
        BoardView(np.array(detection["corners"]), tuple(detection["size"]), detection["orientation"])
        for detection in detections
        if "size" in detection
    ]
    lens = calibrate_camera(views, board)
    with transaction.atomic():
        if claim.finish_job():
            Calibration.objects.filter(pk=calibration.pk).update(lens=lens.model_dump(mode="json"))
