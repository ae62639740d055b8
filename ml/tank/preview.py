"""Encodes a small H.264 preview that any browser plays: one segment per time slice, concatenated at the end."""

from collections.abc import Iterable
from fractions import Fraction
from typing import IO

import av
import numpy as np

from ml.media.video import VideoReader

_MAX_SIZE_PX = 640
_MIN_FRAME_INTERVAL_SECONDS = 1 / 32
_TIME_BASE = Fraction(1, 1000)
# No B-frames, so that each segment's packets are in presentation order.
_ENCODER_OPTIONS = {"preset": "superfast", "crf": "28", "bf": "0", "g": "60", "threads": "1"}


class SegmentWriter:
    """Writes one Matroska segment of the preview to `file`."""

    def __init__(self, clip: VideoReader, file: IO[bytes]) -> None:
        self._clip, self._size, self._last_time_s = clip, clip.compute_scaled_size(_MAX_SIZE_PX), -1.0
        self._container = av.open(file, "w", "matroska")
        self._stream = self._container.add_stream("libx264", 25, _ENCODER_OPTIONS, time_base=_TIME_BASE)
        self._stream.codec_context.width, self._stream.codec_context.height = self._size

    @property
    def is_empty(self) -> bool:
        return self._last_time_s < 0

    def add_frame(self, time_s: float, frame: av.VideoFrame) -> None:
        """Encode a downscaled copy of `frame`, unless it follows the previous frame too closely."""
        if time_s < self._last_time_s + _MIN_FRAME_INTERVAL_SECONDS:
            return
        (width, height), self._last_time_s = self._size, time_s
        planes = self._clip.extract_yuv_planes(frame, self._size, (0,)) + self._clip.extract_yuv_planes(
            frame, (width // 2, height // 2), (1, 2)
        )
        downscaled = av.VideoFrame.from_ndarray(np.concatenate(planes, axis=None).reshape(-1, width), format="yuv420p")
        downscaled.pts, downscaled.time_base = round(time_s / _TIME_BASE), _TIME_BASE
        self._container.mux(self._stream.encode(downscaled))

    def close(self) -> None:
        """Flush the encoder and finish the segment."""
        self._container.mux(self._stream.encode(None))
        self._container.close()


def concatenate_segments(segments: Iterable[IO[bytes]], path: str) -> None:
    """Remux `segments` into one MP4 file at `path`, and close them."""
    with av.open(path, "w", "mp4", {"movflags": "faststart"}) as output:
        for file in segments:
            with file, av.open(file, "r", "matroska") as segment:
                if not output.streams.video:
                    stream = output.add_stream_from_template(segment.streams.video[0])
                for packet in (packet for packet in segment.demux() if packet.size):
                    packet.stream, packet.dts = stream, packet.pts
                    output.mux(packet)
