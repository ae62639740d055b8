"""Model inference on a gauge photo, using the site's marks if it has any, and otherwise the staff's numerals."""

from functools import lru_cache
from pathlib import Path

from ml.errors import BadInputError
from ml.gauge.detector import StaffDetector
from ml.gauge.fixed_camera import FixedCamera
from ml.gauge.profile import StaffReader
from ml.gauge.schema import GaugeObservation, MarkedStaff, Staff
from ml.gauge.search import StaffSearch
from ml.gauge.site import GaugeSite
from ml.gauge.water_classifier import WaterVerifier
from ml.geometry import Point
from ml.measurement import SiteSettings
from ml.media.image import Photo, load_photo
from ml.networks.dinov2 import get_shared_backbone
from ml.networks.linear_probes import LinearProbes
from ml.networks.ocr import get_shared_text_reader
from ml.runtime.model_loading import DeviceConfig, build_model_version
from ml.settings import ModelSettings

CAMERA_CACHE_SIZE = 16  # about 7 MB each


class GaugeObserver:
    """Owner of the gauge models and of a cache of fixed-camera calibrations."""

    def __init__(self, settings: ModelSettings) -> None:
        device_config = DeviceConfig.from_settings(settings)
        backbone = get_shared_backbone(settings.backbone_model, DeviceConfig.for_large_models(settings))
        self.search = StaffSearch(
            StaffDetector(settings.gauge_finder, device_config),
            StaffReader(settings.gauge_reader, device_config),
            WaterVerifier(backbone, LinearProbes.load(settings.flood_probes, backbone.fingerprint)),
            get_shared_text_reader(),
        )
        self.versions = {
            "staff finder": self.search.detector.version,
            "staff reader": self.search.reader.version,
            "backbone": backbone.version,
            "probes": build_model_version(str(settings.flood_probes), settings.flood_probes),
            "text": self.search.text_reader.version,
        }
        self._get_camera = lru_cache(CAMERA_CACHE_SIZE)(self._build_camera)

    def observe(self, photo: Photo, site: SiteSettings | None = None, tap: Point | None = None) -> GaugeObservation:
        """Return the staffs in `photo`. With `tap` (original pixels), read only the staff at that point."""
        camera, marked = None, list[MarkedStaff]()
        if isinstance(site, GaugeSite) and site.reference and tap is None:
            camera, marked = self._get_camera(site.model_dump_json(), site.reference).observe(photo)
        return GaugeObservation(
            width=photo.header.width,
            height=photo.header.height,
            models=self.versions,
            staffs=[] if marked else self._find_staffs(photo, tap),
            marked=marked,
            camera=camera,
            tap=tap,
        )

    def _find_staffs(self, photo: Photo, tap: Point | None) -> list[Staff]:
        """Return the staffs in the entire photo, or the staff at `tap`, in original pixels."""
        if tap is None:
            staffs = self.search.find_all_staffs(photo.image)
        else:
            staffs = self.search.find_staff_at_tap(photo.image, photo.point_from_original(tap))
        return [staff.scale_to_original(photo.homography_to_original) for staff in staffs]

    def _build_camera(self, site_json: str, reference: Path) -> FixedCamera:
        """Calibrate a fixed camera. The site is passed as JSON so that the arguments are a hashable cache key."""
        try:
            photo = load_photo(reference)
        except BadInputError as error:
            raise BadInputError(f"The site's reference photo can't be used. {error}") from error
        return FixedCamera(
            GaugeSite.model_validate_json(site_json), photo, self.search.reader, self.search.water_verifier
        )
