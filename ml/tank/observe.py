"""Runs the tank models on a photo, and tracks the clips of a recording."""

from ml.geometry import Box, Point, get_image_box
from ml.measurement import SiteSettings
from ml.media.image import Photo
from ml.media.video import VideoReader
from ml.networks.box_detector import BoxDetector
from ml.optics.plane_map import PlaneMap
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.tank import incremental_tracking
from ml.tank.level_detector import LevelDetector
from ml.tank.recording import RecordingResult, build_recording_result, compute_water_border, list_view_names
from ml.tank.schema import TankObservation
from ml.tank.site import TankSite, ViewName

_MIN_FISH_PROBABILITY = 0.9  # on real frames, nearly every isolated fish scores higher
_MIN_FISH_FRACTION = 0.04  # of the vessel's longer side
_MIN_FISH_PX = 12


class TankObserver:
    """Holds the level and fish detectors, and turns photos into observations."""

    def __init__(self, settings: ModelSettings) -> None:
        device_config = DeviceConfig.from_settings(settings)
        self.level_detector, self.fish_detector = (
            LevelDetector(settings.tank_level, device_config),
            BoxDetector(settings.tank_fish, device_config),
        )
        self.versions = {"level finder": self.level_detector.version, "fish finder": self.fish_detector.version}
        self.clip_versions = {"fish finder": self.fish_detector.version}

    def observe(self, photo: Photo, site: SiteSettings | None = None, tap: Point | None = None) -> TankObservation:
        """Return the vessel, its level and its fish. The site's corners, if any, locate the vessel."""
        if isinstance(site, TankSite) and site.corners:
            wall = PlaneMap.from_site_camera(photo.header, site.lens, site.corners, (1, 1))
            detection = self.level_detector.detect_on_wall(photo, wall, is_flat=site.shape == "box")
        else:
            detection = self.level_detector.detect_in_photo(photo)
        area = (
            photo.box_from_original(detection.vessel).clip_to(get_image_box(photo.image)) if detection.vessel else None
        )
        return TankObservation(
            width=photo.header.width,
            height=photo.header.height,
            models=self.versions,
            vessel=detection.vessel,
            level=detection.level,
            cut_off=detection.cut_off,
            fish=self._detect_fish(photo, area or get_image_box(photo.image)),
        )

    def start_tracking(self, clip: VideoReader, view: ViewName, site: TankSite) -> bytes:
        """Return the serialized initial state from which `track_slice` tracks `clip`."""
        return incremental_tracking.start_tracking(
            clip, compute_water_border(view, clip.header, site), site.fish, self.fish_detector
        )

    def track_recording(self, clips: list[VideoReader], site: TankSite) -> RecordingResult:
        """Track one clip, or a top and a front clip, without time slices. Return the observation and the tracks."""
        tracked_clips = []
        for clip, view in zip(clips, list_view_names(len(clips), site), strict=True):
            result = incremental_tracking.track_slice(clip, self.start_tracking(clip, view, site))
            tracked_clips.append(
                (
                    clip.header,
                    incremental_tracking.finish_tracking(result.state, [result.rows], clip.header.width, site.fish),
                )
            )
        return build_recording_result(tracked_clips, site, self.clip_versions)

    def _detect_fish(self, photo: Photo, area: Box) -> list[Box]:
        """Return the boxes, in original pixels, of the fish in `area` of `photo.image`."""
        rows, columns = area.to_slices()
        longer_side_px = max(area.width, area.height)
        if not area.area:
            return []
        detections = self.fish_detector.detect_boxes(
            photo.image[rows, columns], max(_MIN_FISH_FRACTION * longer_side_px, _MIN_FISH_PX), 0.35 * longer_side_px
        )
        confident_boxes = (detection.box for detection in detections if detection.probability > _MIN_FISH_PROBABILITY)
        return [
            box.translate_by(columns.start, rows.start).scale_by(*photo.scale_to_original) for box in confident_boxes
        ]
