"""Decodes a video frame by frame, applying its rotation and reporting each frame's timestamp."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import IO

import av
import cv2
import numpy as np
from av.container import InputContainer

from ml.arrays import ImageArray
from ml.errors import BadInputError
from ml.media.exif import CaptureMetadata
from ml.media.image import WORKING_SIZE_PX, Photo
from ml.media.image_header import SUPPORTED_VIDEO_FORMATS_TEXT, ImageHeader, detect_video_container
from ml.process_setup import get_thread_limit

MAX_FILE_BYTES = 4 * 1024**3
MAX_DURATION_SECONDS = 2 * 3600
MAX_FRAME_PIXELS = 4096 * 2304
MIN_FRAME_SIZE_PX = 64
SUPPORTED_FORMATS_TEXT = SUPPORTED_VIDEO_FORMATS_TEXT
TOO_LARGE_MESSAGE = f"The clip is larger than {MAX_FILE_BYTES >> 30} GB. Cut it into parts."
TOO_LONG_MESSAGE = f"The clip is longer than {MAX_DURATION_SECONDS // 3600} hours. Cut it into parts."
_ORIENTATIONS = (1, 8, 3, 6)  # EXIF orientation, by the number of counterclockwise quarter turns
_MIN_DECODED_FRACTION = 0.95
NOT_A_VIDEO_MESSAGE = f"This is not a clip that can be read. Send {SUPPORTED_FORMATS_TEXT}."
DAMAGED_MESSAGE = "The clip is cut short or damaged, or its codec is not supported. Send the original again."
NO_DURATION_MESSAGE = (
    "The clip states no duration, as when a recording is interrupted. Convert it to MP4 and send that."
)


@dataclass(frozen=True)
class VideoHeader(ImageHeader):
    """An image header plus the video's duration."""

    seconds: float


def read_video_header(file: IO[bytes]) -> VideoHeader:
    """Return the video's header, decoding only its first frame. Raises BadInputError if it is unusable."""
    with open_video(file) as clip:
        return clip.header


@contextmanager
def open_video(file: IO[bytes]) -> Iterator[VideoReader]:
    """Yield a reader for `file`. Decoder errors inside the block are re-raised as BadInputError."""
    if (size := file.seek(0, os.SEEK_END)) > MAX_FILE_BYTES:
        raise BadInputError(TOO_LARGE_MESSAGE)
    file.seek(0)
    # Pass the format explicitly, as FFmpeg would otherwise follow a playlist to other hosts.
    container_format = detect_video_container(file.read(12))
    file.seek(0)
    if container_format is None:
        raise BadInputError(NOT_A_VIDEO_MESSAGE if size else "The file is empty.")
    try:
        with av.open(file, "r", container_format, {"max_pixels": str(4 * MAX_FRAME_PIXELS)}) as container:
            yield VideoReader(container, container_format.upper())
    except av.FFmpegError as error:
        raise BadInputError(DAMAGED_MESSAGE) from error


class VideoReader:
    """A reader for a container's main video stream. The constructor validates its frame size and duration."""

    def __init__(self, container: InputContainer, format_name: str) -> None:
        """Read the upright `header`. Raises BadInputError if the video is missing, damaged or outside the limits."""
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream):
            raise BadInputError("The file holds no video.")
        if stream.codec_context is None or stream.time_base is None:
            raise BadInputError(DAMAGED_MESSAGE)
        self._container, self._stream, self._time_base_seconds = container, stream, float(stream.time_base)
        width, height = stream.codec_context.width, stream.codec_context.height
        if width * height > MAX_FRAME_PIXELS or 0 < min(width, height) < MIN_FRAME_SIZE_PX:
            raise BadInputError(
                f"The clip is {width} x {height}; it must be between {MIN_FRAME_SIZE_PX} pixels and 4K."
            )
        seconds = (
            stream.duration * self._time_base_seconds if stream.duration else (container.duration or 0) / av.time_base
        )
        if format_name == "AVI":  # FFmpeg shortens a truncated AVI's duration, which would hide the truncation
            seconds = max(seconds, stream.frames * self._time_base_seconds)
        if format_name == "MATROSKA":
            seconds = _get_matroska_duration(stream, seconds)
        if seconds > MAX_DURATION_SECONDS + 1:
            raise BadInputError(TOO_LONG_MESSAGE)
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = get_thread_limit()
        self._is_avi = format_name == "AVI"
        self._start_timestamp, first_frame = next(self._iter_timestamped_frames(), (0, None))
        if first_frame is None or not seconds:
            raise BadInputError(DAMAGED_MESSAGE)
        self._quarter_turns = round(first_frame.rotation / 90) % 4
        width = round(width * (stream.sample_aspect_ratio or 1))
        upright_size = (height, width) if self._quarter_turns % 2 else (width, height)
        self.header = VideoHeader(
            format_name,
            *upright_size,
            _ORIENTATIONS[self._quarter_turns],
            _read_video_capture_metadata(container),
            seconds,
        )

    def iter_frames(self, from_s: float = 0) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield (time in seconds, frame), starting at the last keyframe before the given start time."""
        self._container.seek(
            self._start_timestamp + int(from_s / self._time_base_seconds) if from_s else 0, stream=self._stream
        )
        for timestamp, frame in self._iter_timestamped_frames():
            yield (timestamp - self._start_timestamp) * self._time_base_seconds, frame

    def is_at_end(self, time_s: float, frame: av.VideoFrame) -> bool:
        """Return whether the last decoded `frame` ends near the stated duration, so that the file is not truncated."""
        return time_s + frame.duration * self._time_base_seconds > _MIN_DECODED_FRACTION * self.header.seconds - 1

    def compute_scaled_size(self, max_size_px: float) -> tuple[int, int]:
        """Return the upright (width, height), downscaled to fit `max_size_px` and made even, as encoders require."""
        scale = min(max_size_px / max(self.header.width, self.header.height), 1)
        return max(round(self.header.width * scale / 2), 1) * 2, max(round(self.header.height * scale / 2), 1) * 2

    def extract_yuv_planes(
        self, frame: av.VideoFrame, size: tuple[int, int], plane_indices: tuple[int, ...]
    ) -> list[ImageArray]:
        """Return the selected planes (0 is Y, 1 is Cb, 2 is Cr), upright and resized to `size` (width, height)."""
        frame = frame if frame.format.name in ("yuv420p", "yuvj420p") else frame.reformat(format="yuv420p")
        selected_planes = (frame.planes[index] for index in plane_indices)
        plane_arrays = (
            np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width] for plane in selected_planes
        )
        return [self._resize_and_rotate(plane, size) for plane in plane_arrays]

    def extract_poster(self) -> Photo:
        """Return the first frame as a Photo at working resolution."""
        return Photo(
            self.convert_to_rgb(next(self.iter_frames())[1], self.compute_scaled_size(WORKING_SIZE_PX)), self.header
        )

    def convert_to_rgb(self, frame: av.VideoFrame, size: tuple[int, int]) -> ImageArray:
        """Return `frame` as an upright RGB image of `size` (width, height)."""
        return self._resize_and_rotate(frame.to_ndarray(format="rgb24"), size)

    def _iter_timestamped_frames(self) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield (timestamp in time-base units, frame) from the current position.

        Missing timestamps are extrapolated.
        """
        timestamp = -1
        for packet in self._container.demux(self._stream):
            with suppress(av.InvalidDataError):  # skip a corrupt frame, as players do
                for frame in self._stream.codec_context.decode(packet if packet.size else None):
                    # An AVI stores no presentation timestamps, and those that FFmpeg infers are out of order.
                    stored_timestamp = frame.dts if self._is_avi else frame.pts
                    yield (
                        (
                            timestamp := timestamp + max(frame.duration, 1)
                            if stored_timestamp is None
                            else stored_timestamp
                        ),
                        frame,
                    )

    def _resize_and_rotate(self, image: np.ndarray, size: tuple[int, int]) -> ImageArray:
        """Return `image` rotated upright and resized to `size` (width, height)."""
        size = size[::-1] if self._quarter_turns % 2 else size
        while image.shape[1] >= 2 * size[0]:  # halving is much faster than area averaging at other ratios
            even_crop = image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2]
            image = cv2.resize(even_crop, None, None, 0.5, 0.5, cv2.INTER_AREA)
        return np.ascontiguousarray(np.rot90(cv2.resize(image, size), self._quarter_turns), np.uint8)


def _get_matroska_duration(stream: av.VideoStream, container_seconds: float) -> float:
    """Return the video track's duration in seconds, from its DURATION tag or else `container_seconds`.

    The container's duration is that of its longest track, which may be audio. Raises BadInputError if it is 0.
    """
    if not container_seconds:
        raise BadInputError(NO_DURATION_MESSAGE)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+(?:\.\d+)?)", stream.metadata.get("DURATION", "")):
        return min(3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]), container_seconds) or container_seconds
    return container_seconds


def _read_video_capture_metadata(container: InputContainer) -> CaptureMetadata:
    """Return the capture time in the container's metadata, if it has a plausible one."""
    time_text = container.metadata.get("com.apple.quicktime.creationdate") or container.metadata.get(
        "creation_time", ""
    )
    try:
        time = datetime.fromisoformat(time_text)
    except ValueError:
        return CaptureMetadata()
    if not 1980 < time.year < 9999:
        return CaptureMetadata()
    if time.tzinfo is None:
        return CaptureMetadata(time, "camera_clock")
    # `creation_time` is nominally UTC, but cameras write local time there. Apple adds an offset; Android writes UTC.
    has_reliable_offset = {"com.apple.quicktime.creationdate", "com.android.version"} & container.metadata.keys()
    return CaptureMetadata(time, "offset_tag", is_zone_inferred=not has_reliable_offset)
