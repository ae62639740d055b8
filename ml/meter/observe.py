"""Run the meter models on a photo."""

from ml.geometry import Point
from ml.measurement import SiteSettings
from ml.media.image import Photo
from ml.meter.clock_reader import RegisterReader
from ml.meter.counter_reader import CounterReader
from ml.meter.detector import MeterDetector
from ml.meter.needle_reader import NeedleReader
from ml.meter.ocr import read_dial_units, read_unit_and_serial
from ml.meter.schema import Counter, MeterObservation, NeedleGauge, TextRegion
from ml.meter.search import MeterSearch
from ml.networks.ocr import get_shared_text_reader
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings


class MeterObserver:
    """Owner of the meter models, which turns photos into observations."""

    def __init__(self, settings: ModelSettings) -> None:
        device_config, self.text = DeviceConfig.from_settings(settings), get_shared_text_reader()
        self.search = MeterSearch(
            MeterDetector(settings.meter_finder, device_config),
            CounterReader(settings.meter_counter, device_config, self.text),
            RegisterReader(settings.meter_clock, device_config),
            NeedleReader(settings.meter_pointer, device_config, self.text),
        )
        self.versions = {
            "meter finder": self.search.finder.version,
            "counter reader": self.search.counters.version,
            "clock reader": self.search.registers.version,
            "needle reader": self.search.needles.version,
            "text": self.text.version,
        }

    def observe(self, photo: Photo, site: SiteSettings | None = None, tap: Point | None = None) -> MeterObservation:
        """Return the counter, gauge or blank display in `photo`, with its units and serial number.

        `tap` selects the meter. It and all returned coordinates are in the original photo's pixels.
        """
        image, to_original = photo.image, photo.homography_to_original
        search = self.search
        result = (
            search.search_image(image) if tap is None else search.search_at_point(image, photo.point_from_original(tap))
        )
        units, serial, field_name = list[TextRegion](), None, "blank"
        if isinstance(result, Counter):
            (units, serial), field_name = read_unit_and_serial(self.text, image, result), "counter"
        elif isinstance(result, NeedleGauge):
            units, field_name = read_dial_units(self.text, image, result), "pointer"
        observed_fields = {
            field_name: result and result.transform(to_original),
            "serial": serial and serial.transform(to_original),
            "tap": tap,
        }
        common_fields = {"width": photo.header.width, "height": photo.header.height, "models": self.versions}
        return MeterObservation.model_validate(
            common_fields | observed_fields | {"units": [unit.transform(to_original) for unit in units]}
        )
