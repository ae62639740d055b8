import io
from datetime import UTC, datetime

import pytest
from PIL.ExifTags import GPS, Base

from ml.media.exif import find_time_error
from ml.media.image_header import read_image_header
from ml.parsing.timestamps import parse_time_from_path
from tests.factories.common import encode_image, make_exif

CLOCK = "2024:05:31 14:30:00"
ORIGINAL = {Base.DateTimeOriginal: CLOCK}
NEW_YORK = {1: "N", 2: (40, 42, 0), 3: "W", 4: (74, 0, 0)}


def make_gps_time(hour, minute):
    return {GPS.GPSDateStamp: "2024:05:31", GPS.GPSTimeStamp: (hour, minute, 0)}


@pytest.mark.parametrize(
    ("image_tags", "tags", "gps", "expected_time", "is_inferred"),
    [
        ({Base.DateTime: "2024:06:20 09:00:00"}, ORIGINAL | {Base.OffsetTime: "-07:00"}, {}, "14:30:00", False),
        ({}, ORIGINAL, make_gps_time(13, 12), "14:30:00", False),  # +01:15 is no zone
        ({}, ORIGINAL, make_gps_time(14, 30) | NEW_YORK, "14:30:00", False),  # the GPS clock holds local time
        ({}, ORIGINAL, make_gps_time(18, 29) | NEW_YORK, "14:30:00-04:00", True),
        ({}, ORIGINAL, make_gps_time(8, 45), "14:30:00+05:45", True),
        ({}, {Base.DateTimeDigitized: CLOCK}, {}, "14:30:00", False),
        ({}, {Base.DateTimeDigitized: CLOCK, Base.OffsetTimeDigitized: "+02:00"}, {}, "14:30:00+02:00", False),
        ({Base.DateTime: CLOCK}, {}, {}, "14:30:00", False),
        ({Base.DateTime: CLOCK, Base.Software: "GIMP 3"}, {}, {}, None, False),
    ],
)
def test_exif_time_takes_only_its_own_offset_tag_or_a_real_zone(image_tags, tags, gps, expected_time, is_inferred):
    exif = make_exif(tags, gps)
    exif.update(image_tags)
    capture = read_image_header(io.BytesIO(encode_image(exif=exif))).capture
    assert (capture.taken_at and capture.taken_at.isoformat()) == (expected_time and f"2024-05-31T{expected_time}")
    assert capture.is_zone_inferred == is_inferred


@pytest.mark.parametrize(
    ("path", "expected_time"),
    [
        ("Screenshot 2024-05-31 at 10.30.05\u202fPM.png", "22:30:05"),
        ("Screenshot 2024-05-31 at 12.30.05\u202fAM.png", "00:30:05"),
        ("WhatsApp Image 2024-05-31 at 10.30.05 pm.jpeg", "22:30:05"),
        ("WhatsApp Image 2024-05-31 at 2.30.05 PM.jpeg", "14:30:05"),
        ("Captura de pantalla 2024-05-31 a las 2.30.05 p.\u00a0m..png", "14:30:05"),
        ("20240531_143005_Amsterdam.jpg", "14:30:05"),
        ("20240531_143005_am.jpg", "14:30:05"),
        ("2024-05-31T14-30-05-0700.jpg", "14:30:05-07:00"),
        ("2024-05-31T14:30:05-07:00.jpg", "14:30:05-07:00"),
        ("2024-05-31T14:30:05-07.jpg", "14:30:05-07:00"),
        ("20240531T183005+00.jpg", "18:30:05+00:00"),
        ("2024-05-31 14.30.05 GMT+2.jpg", "14:30:05+02:00"),
        ("20240531_143005_UTC.jpg", "14:30:05+00:00"),
        ("20240531_143005-01.jpg", "14:30:05"),  # frame counters
        ("20240531T143005-01.jpg", "14:30:05"),
        ("20240531_143005_UTC-0001.jpg", "14:30:05+00:00"),
        ("2024-05-31-14-30-05-0100.jpg", "14:30:05"),
        ("export_20240620_0900/IMG-20240531-WA0007.jpg", None),
        ("export_20240620_0900/IMG_20240531_143005.jpg", "14:30:05"),
        ("2024-05-31_14-30-05/snapshot.jpg", "14:30:05"),
        ("2024-05-31/001/jpg/14/30/05[R][0@0][0].jpg", "14:30:05"),
        ("2024-05-31/pic_001/14.30.05[R][0@0][0].jpg", "14:30:05"),
        ("2024/05/31/14/30/05.jpg", "14:30:05"),
        ("2024-05-31/12/01.jpg", None),
    ],
)
def test_time_in_file_name(path, expected_time):
    match = parse_time_from_path(path)
    assert (match and match[0].isoformat()) == (expected_time and f"2024-05-31T{expected_time}")


@pytest.mark.parametrize(
    ("time", "expected_error"),
    [
        ("1970-01-01T00:03", "never set"),
        ("2000-01-09T10:00", "never set"),
        ("2099-12-31T23:59", "future"),
        ("2024-05-31T14:00+00:00", "future"),
        ("2024-06-01T01:00", ""),  # still possible in Auckland
        ("1999-06-01T12:00", ""),
    ],
)
def test_impossible_times_are_detected(time, expected_error):
    error = find_time_error(datetime.fromisoformat(time), datetime(2024, 5, 31, 12, tzinfo=UTC))
    assert expected_error in error
    assert bool(error) == bool(expected_error)
