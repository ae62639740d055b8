"""Converts the pixel tracks of one or two clips into tank coordinates and behavioral features."""

from dataclasses import dataclass, replace

import numpy as np

from ml.arrays import FloatArray
from ml.media.video import VideoHeader
from ml.optics.plane_map import PlaneMap
from ml.overlay import round_points
from ml.tank.behavior_features import compute_windows, find_stationary_fish
from ml.tank.incremental_tracking import ClipTracking
from ml.tank.schema import Recording, TankObservation
from ml.tank.site import TankSite, ViewName
from ml.tank.stereo import MetricView, triangulate_tracks
from ml.tank.track_io import RecordingTracks

_TRAIL_SECONDS = 3
_MAX_UNUSABLE_FRACTION = 0.05
_CHUNK_FRAMES = 20_000


@dataclass(frozen=True)
class RecordingResult:
    observation: TankObservation
    tracks: RecordingTracks


def list_view_names(clip_count: int, site: TankSite) -> list[ViewName]:
    """Return the view of each clip: the site's view for one clip, and top then front for two."""
    return [site.view] if clip_count == 1 else ["top", "front"]


def map_water_face(view: ViewName, header: VideoHeader, site: TankSite) -> PlaneMap | None:
    """Return the map of the water face within the view's corners, or None if the site has no corners for it.

    It is in cm if the site gives the face's size, and otherwise a unit square.
    """
    camera, size = site.get_camera(view), site.get_face_size_cm(view)
    face = camera.corners and PlaneMap.from_site_camera(header, camera.lens, camera.corners, size or (1, 1))
    return face.fit_rigid_pose() if face and size and camera.lens else face or None


def compute_water_border(view: ViewName, header: VideoHeader, site: TankSite) -> FloatArray | None:
    """Return the water's outline (N, 2) in pixels, or None if the site has no corners for `view`.

    It is enlarged by 2%, because a fish at the glass or the surface extends past it.
    """
    face = map_water_face(view, header, site)
    border = face.project_border() if face else None
    return None if border is None else border + 0.02 * (border - border.mean(axis=0))


def build_recording_result(
    clips: list[tuple[VideoHeader, ClipTracking]], site: TankSite, models: dict[str, str]
) -> RecordingResult:
    """Return the observation and the tracks: in 3D or 2D cm where the site's geometry allows, otherwise in pixels."""
    names, (header, primary) = list_view_names(len(clips), site), clips[0]
    views = [_build_metric_view(name, *clip, site) for name, clip in zip(names, clips, strict=True)]
    clip_tracks = {name: tracking.tracks.fill_gaps() for name, (_, tracking) in zip(names, clips, strict=True)}
    tracks, water_depth, pairing = clip_tracks[names[0]], None, None
    if len(views) == 2 and views[0] and views[1]:
        tracks, pairing = triangulate_tracks(views[0], views[1], site.front_delay_s)
        water_depth = views[1].face.height
    elif views[0]:
        tracks, water_depth = views[0].tracks.fill_gaps(), views[0].face.height
    if names == ["front"]:
        tracks = replace(tracks, axes="xz")
    trails = clip_tracks[names[0]].interpolate_positions(np.arange(0, _TRAIL_SECONDS, 0.1)).swapaxes(0, 1)
    recording = Recording(
        seconds=round(float(tracks.times[-1]), 2),
        views=names,
        unit="cm" if views[0] else "px",
        window_s=site.window_s,
        fish=primary.fish_count,
        tracked=round(float(np.isfinite(tracks.positions).mean()), 3) if primary.fish_count else 0,
        still=find_stationary_fish(tracks),
        windows=compute_windows(tracks, site.window_s, water_depth) if primary.fish_count else [],
        pairing=pairing,
        trails=[round_points(trail[np.isfinite(trail[:, 0])]) for trail in trails],
        camera_moved=any(tracking.unusable_fraction > _MAX_UNUSABLE_FRACTION for _, tracking in clips),
    )
    observation = TankObservation(width=header.width, height=header.height, models=models, recording=recording)
    return RecordingResult(observation, RecordingTracks(tracks, recording.unit, list(clip_tracks.values())))


def _build_metric_view(
    name: ViewName, header: VideoHeader, tracking: ClipTracking, site: TankSite
) -> MetricView | None:
    """Return the clip's tracks in cm on the water face, or None if its geometry is unknown or it has no fish."""
    face, tracks = map_water_face(name, header, site), tracking.tracks
    if not face or not site.get_face_size_cm(name) or not tracking.fish_count:
        return None
    chunks = np.array_split(tracks.positions, len(tracks.times) // _CHUNK_FRAMES + 1)
    positions = np.concatenate([face.to_plane(chunk).astype(np.float32) for chunk in chunks])
    metric_tracks = replace(tracks, positions=positions, body_length=tracks.body_length / face.compute_px_per_unit())
    return MetricView(metric_tracks, face, site.get_camera(name).lens is not None)
