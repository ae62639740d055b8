"""Renders top and front videos of simulated fish, with refraction."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ml.arrays import FloatArray, ImageArray, normalize_vectors
from ml.optics.plane_map import build_rectangle
from ml.tank.refraction import WATER_REFRACTIVE_INDEX
from ml.tank.site import ViewName
from ml.tank.tracks import Tracks
from ml.training.random_sampler import RandomSampler
from ml.training.surfaces import render_plain_surface
from ml.training.tank.fish import Fish
from ml.training.vector_canvas import VectorCanvas

WATER_CM = np.array([30, 22, 16])
BODY_CM = 2.6
_SIMULATION_RATE_HZ = 60
_CAMERA_DISTANCE_CM = 42
_NOISE_SIGMA = 2.5


def simulate_trajectories(
    sampler: RandomSampler, fish_count: int, seconds: float, stop_times: Iterable[float] = ()
) -> Tracks:
    """Return random 3D trajectories in cm. The first fish stop permanently at `stop_times`, in seconds."""
    times = np.arange(0, seconds + 0.1, 1 / _SIMULATION_RATE_HZ)
    impulses = (
        gaussian_filter1d(sampler.rng.normal(0, 1, (len(times), fish_count, 4)), 0.3 * _SIMULATION_RATE_HZ, axis=0) * 8
    )
    stops = np.array([*stop_times, *[np.inf] * fish_count][:fish_count])
    positions = [sampler.rng.uniform(0.15, 0.85, (fish_count, 3)) * WATER_CM]
    direction = normalize_vectors(impulses[0, :, :3] * (1, 1, 0.2))
    for time, impulse in zip(times[1:], impulses, strict=False):
        center_offset = positions[-1] / WATER_CM * 2 - 1
        direction = normalize_vectors(
            direction * (1, 1, 0.98) + (impulse[:, :3] * (2, 2, 1) - 45 * center_offset**9) / _SIMULATION_RATE_HZ
        )
        speed = 5 * np.exp(0.4 * impulse[:, 3]) * (stops - time).clip(0, 1)
        positions.append((positions[-1] + direction * speed[:, None] / _SIMULATION_RATE_HZ).clip(1, WATER_CM - 1))
    return Tracks(times, np.array(positions), BODY_CM, "xyz")


@dataclass(frozen=True)
class VideoRenderer:
    """A camera that looks straight at the top or the front of a WATER_CM tank."""

    view: ViewName
    size: tuple[int, int] = (640, 480)

    def project_corners(self) -> FloatArray:
        """Return the water face's corners (4, 2) in pixels."""
        return self._to_pixels(build_rectangle(*self._face_size_cm))

    def project_points(self, positions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the pixels (..., 2) at which underwater `positions` (..., 3) appear, and the pixels per cm there."""
        face_points, depth = positions[..., :2], positions[..., 2:]
        if self.view == "front":
            face_points, depth = positions[..., ::2], WATER_CM[1] - positions[..., 1:2]
        lateral_offset, fraction = face_points - self._face_size_cm / 2, np.ones_like(depth)
        for _ in range(8):  # solve Snell's law for the fraction of the lateral offset that the ray covers in air
            air_tangent = np.linalg.norm(lateral_offset * fraction, axis=-1, keepdims=True) / _CAMERA_DISTANCE_CM
            fraction = 1 / (
                1
                + depth
                / _CAMERA_DISTANCE_CM
                / np.sqrt(WATER_REFRACTIVE_INDEX**2 * (1 + air_tangent**2) - air_tangent**2)
            )
        return self._to_pixels(self._face_size_cm / 2 + lateral_offset * fraction), fraction[..., 0] * self._px_per_cm

    def render_frames(self, trajectories: Tracks, times: FloatArray, seed: int) -> Iterable[ImageArray]:
        """Yield the RGB frame for each of `times`."""
        sampler = RandomSampler(seed, 1)
        appearances = [
            self._sample_appearance(RandomSampler(seed, 2, index)) for index in range(trajectories.positions.shape[1])
        ]
        background = VectorCanvas(render_plain_surface(self.size, np.array([176.0, 196, 200]), sampler, 0.1))
        background.draw_polyline(self.project_corners()[[0, 1, 2, 3, 0]], np.full(3, 90.0), 3)
        noise = sampler.rng.normal(0, _NOISE_SIGMA, (7, self.size[1], self.size[0], 1)).astype(np.int16)
        (centers, scales), (next_centers, _) = (
            self.project_points(trajectories.interpolate_positions(times + lookahead_s)) for lookahead_s in (0, 0.05)
        )
        headings = np.array([sampler.normal(0.4) for _ in appearances])
        for index, time in enumerate(times):
            canvas, displacements = (
                VectorCanvas(background.image.copy()),
                (next_centers[index] - centers[index]) @ (1, 1j),
            )
            headings = np.where(np.abs(displacements) > 0.3, np.angle(displacements), headings)
            for fish in np.argsort(scales[index]).tolist():
                tail_angle = (
                    0.5 * math.sin(22 * time + fish) * min(abs(displacements[fish]) / 3, 1) * (self.view == "top")
                )
                length = BODY_CM * appearances[fish][1] * scales[index, fish]
                appearances[fish][0].draw_body(
                    canvas, centers[index, fish], headings[fish], length, tail_angle / 2, tail_angle
                )
            yield (canvas.image + noise[index % len(noise)]).clip(0, 255).astype(np.uint8)

    def _sample_appearance(self, sampler: RandomSampler) -> tuple[Fish, float]:
        """Return a fish and its length relative to BODY_CM."""
        color = np.array([80.0, 75, 65]) * sampler.uniform(0.6, 1.2)
        return Fish.sample_random(sampler, from_side=self.view == "front", color=color), sampler.uniform(0.88, 1.12)

    @property
    def _face_size_cm(self) -> FloatArray:
        return np.asarray(WATER_CM[:2] if self.view == "top" else WATER_CM[::2], float)

    @property
    def _px_per_cm(self) -> float:
        return 0.9 * self.size[0] / float(WATER_CM[0])

    def _to_pixels(self, face_points: FloatArray) -> FloatArray:
        return np.asarray((face_points - self._face_size_cm / 2) * self._px_per_cm + np.divide(self.size, 2))


def write_clip(
    path: Path, frames: Iterable[ImageArray], times: FloatArray, codec: str = "libx264", rotation_deg: int = 0
) -> None:
    """Encode `frames` at `times`, in seconds, with metadata that makes a player rotate them counterclockwise."""
    time_base = Fraction(1, 25 if path.suffix == ".avi" else 600)
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "g": "50"} if codec == "libx264" else {"b": "4M"}
        stream = container.add_stream(codec, 25, options, time_base=time_base)
        assert isinstance(stream, av.VideoStream)
        if rotation_deg:
            stream.set_display_rotation(rotation_deg)
        for time, image in zip(times - times[0], frames, strict=True):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(np.rot90(image, -rotation_deg // 90)), format="rgb24"
            )
            if not time:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
                stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            frame.pts, frame.time_base = round(time / time_base), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
