"""Tests of timestamp and number parsing."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.errors import BadInputError
from ml.parsing.quantities import normalize_number_text, parse_quantity
from ml.parsing.timestamps import parse_datetime_text, parse_time_from_path

times = st.datetimes(datetime(2000, 1, 1), datetime(2049, 12, 31)).map(lambda time: time.replace(microsecond=0, fold=0))  # noqa: DTZ001
NAMES = ["IMG_%Y%m%d_%H%M%S.jpg", "cam1/%Y/%m/%d/%H-%M-%S.jpg", "192.168.1.64_01_%Y%m%d%H%M%S123_TIMING.jpg"]


@given(times, st.sampled_from([*NAMES, "weir 12 %Y-%m-%dT%H.%M.%S.jpg", "Photo %Y-%m-%d at %I.%M.%S %p.jpg"]))
def test_timestamp_is_parsed_from_camera_file_names(time, pattern):
    assert parse_time_from_path(time.strftime(pattern))[0] == time


@given(times)
def test_an_order_of_day_and_month_is_never_guessed(time):
    assert parse_time_from_path(name := time.strftime("%d-%m-%Y %H.%M.%S.jpg")) is None
    assert parse_time_from_path(name, "dmy")[0] == time
    assert parse_datetime_text(time.strftime("%m/%d/%Y %H:%M:%S"), "mdy") == time


@given(st.text("0123456789-/.:, +TZAPMay", max_size=24), st.sampled_from(["", "dmy", "mdy", "ymd"]))
def test_any_text_parses_or_raises_bad_input_error(text, order):
    try:
        assert isinstance(parse_datetime_text(text, order), datetime)
    except BadInputError as error:
        assert text in str(error)  # noqa: PT017


@given(st.integers(-(10**11), 10**11), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", ".")]))
def test_numbers_with_thousands_separators_round_trip(thousandths, marks):
    text = f"{thousandths / 1000:,.3f}".translate(str.maketrans(",.", "".join(marks)))
    assert parse_quantity(normalize_number_text(text, marks[1]))[0] == pytest.approx(thousandths / 1000)
