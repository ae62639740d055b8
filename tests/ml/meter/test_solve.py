import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.meter.schema import MeterObservation, Region
from ml.meter.site import MeterSite
from ml.meter.solve import solve
from ml.meter.units import parse_unit
from tests.factories.meter import (
    PLACEHOLDER_FRAME,
    make_counter_observation,
    make_meter_observation,
    make_needle_observation,
    make_numeral_ring,
)

WATER_METER_DIGITS = [0, 0, 4, 9, 1, 2, 6, 5]


def test_red_drums_are_decimals_and_serial_number_is_separate():
    observation = make_counter_observation(WATER_METER_DIGITS, 3, units=["m3"], serial="00123456")
    result = solve(MeterObservation.model_validate_json(observation.model_dump_json()))
    assert (result.status, result.value, result.unit) == ("measured", 491.265, "m3")
    assert (result.details["text"], result.details["serial"]) == ("00491.265", "00123456")
    assert result.low <= result.value <= result.high < result.low + 0.002
    assert [shape.text for shape in result.overlay if shape.layer == "label"] == [*"0049", "1.", *"265"]
    assert [shape.text for shape in result.overlay if shape.layer == "confidence"][:5] == ["99%"] * 5


def test_hidden_decimal_widens_interval_and_hidden_integer_digit_is_refused():
    result = solve(make_counter_observation([0, 0, 4, 9, 1, None, 6, 5], 3))
    assert (result.status, int(result.value)) == ("measured", 491)
    assert result.high - result.low > 0.7
    assert [digit["doubtful"] for digit in result.details["digits"]][:6] == [False] * 5 + [True]
    result = solve(make_counter_observation([0, 0, None, 9, 1, 2, 6, 5], 3))
    assert (result.status, result.details["text"]) == ("refused", None)
    assert "Wipe the glass" in result.advice


@pytest.mark.parametrize(
    ("observation", "site", "status", "expected_reason"),
    [
        (make_counter_observation([3, 0, 4, 9, 1], left=20), None, "refused", "runs off the edge"),
        (make_counter_observation([0, 0, 4, 9, 1], left=20), None, "unsure", "near the edge"),
        (make_counter_observation([3, 0, 4, 9, 1], left=595), None, "unsure", "near the edge"),
        (make_counter_observation([3, 0, 4, 9, 1], left=620), None, "refused", "runs off the edge"),
        (make_counter_observation([3, 0, 4, 9, 1], left=20), MeterSite(digits=5), "measured", ""),
        (make_counter_observation(WATER_METER_DIGITS, 2, left=500), None, "measured", ""),
        (make_counter_observation([3, 9.99, 9.99, 9.99, 9.9], style="dials"), None, "measured", ""),
        (make_counter_observation([2, 3, 0, 1, 2], 2, "lcd"), MeterSite(decimals=1), "unsure", "display shows 2"),
        (make_counter_observation([8] * 6, 1, "lcd"), None, "refused", "test screen"),
        (make_counter_observation([2, 3, 0, 1], 1, "lcd", units=["V"]), None, "unsure", "not its total"),
        (make_counter_observation([2, 3, 0, 1], 1, "lcd"), MeterSite(digits=6, decimals=1), "measured", ""),
        (make_counter_observation([1, 2, 3, 4, 5, 6], 1, "lcd", decimal_log_odds=0.3), None, "unsure", "decimal point"),
        (make_counter_observation([7, *WATER_METER_DIGITS], 3, present={0: 0.4}), None, "unsure", "begins and ends"),
        (make_counter_observation([0, *WATER_METER_DIGITS], 3, present={0: 0.4}), None, "measured", ""),
        (make_counter_observation(WATER_METER_DIGITS, 3, genuine=0.4), None, "unsure", "printed number"),
        (make_counter_observation(WATER_METER_DIGITS, 3, right_way=0.6), None, "unsure", "which way up"),
        (
            make_counter_observation(WATER_METER_DIGITS, 3, units=["m3"]),
            MeterSite(unit="kwh"),
            "unsure",
            "the site kWh",
        ),
        (make_counter_observation(WATER_METER_DIGITS, 3), MeterSite(digits=7, decimals=3), "unsure", "7 digits before"),
        (
            make_counter_observation(WATER_METER_DIGITS, 3, serial="123456"),
            MeterSite(serial="123457"),
            "unsure",
            "serial number",
        ),
        (make_meter_observation(blank=Region(frame=PLACEHOLDER_FRAME)), None, "refused", "blank"),
        (make_meter_observation(), None, "refused", "No counter"),
        (make_needle_observation(0.1, make_numeral_ring(["0", None, None, "x"])), None, "refused", "numerals"),
        (
            make_needle_observation(0.1, make_numeral_ring("0123"), needle_probability=0.1),
            None,
            "refused",
            "not its needle",
        ),
        (make_needle_observation(0.49, make_numeral_ring("0123")), None, "refused", "not its needle"),
        (
            make_needle_observation(0.1, make_numeral_ring("0123"), needle_probability=0.5),
            None,
            "unsure",
            "hard to tell",
        ),
        (
            make_needle_observation(0.1, make_numeral_ring("0123") + make_numeral_ring("0246", 1.15)),
            MeterSite(unit="MPa"),
            "unsure",
            "two scales",
        ),
        (make_needle_observation(0.1, make_numeral_ring("0123"), ["°C"]), MeterSite(unit="bar"), "unsure", "says °C"),
    ],
)
def test_warnings_and_refusals_state_their_reason(observation, site, status, expected_reason):
    result = solve(observation, site)
    assert result.status == status
    assert expected_reason in (result.reason or "")


def test_site_settings_determine_decimal_point_and_digit_count():
    unmarked = make_counter_observation([7, *WATER_METER_DIGITS], present={0: 1})
    result = solve(unmarked, MeterSite(digits=5, decimals=3, unit="m³"))
    assert (result.status, result.details["text"], result.unit) == ("measured", "00491.265", "m3")


@given(st.floats(-0.375, 0.375), st.sampled_from([0.02, 0.2, 5, 50, 400]), st.integers(-1, 0), st.integers(0, 5))
def test_scale_fit_tolerates_one_misread_numeral(needle, step, first, misread_index):
    texts = ["777" if index == misread_index else f"{(first + index) * step:g}" for index in range(6)]
    result = solve(make_needle_observation(needle, make_numeral_ring(texts)))
    expected = (first + (needle + 0.375) / 0.75 * 5) * step
    assert result.value == pytest.approx(expected, abs=0.03 * step)
    assert result.low < expected < result.high


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["0", "02", "0.4", "06", "0.8", "10"], 0.5),
        (["0", "-20", "40", "60-", None, "100"], 50),
        (["20", "0", "20", "40", "60"], 20),
    ],
)
def test_missed_decimal_points_and_false_minus_signs_are_corrected(texts, expected):
    result = solve(make_needle_observation(0, make_numeral_ring(texts)))
    assert (result.status, result.value) == ("measured", pytest.approx(expected))


def test_outer_scale_is_used_unless_site_unit_matches_the_inner():
    observation = make_needle_observation(
        0,
        make_numeral_ring(["0", "0.2", "0.4", "0.6", "0.8"]) + make_numeral_ring("02468", radius=1.15),
        ["MPa", "bar"],
    )
    result = solve(observation)
    assert (result.value, result.unit, result.details["other_scales"]) == (4, "bar", [{"value": 0.4, "unit": "MPa"}])
    assert solve(observation, MeterSite(unit="MPa")).value == 0.4
    assert solve(observation, MeterSite(unit="kPa")).value == 400


@pytest.mark.parametrize(
    ("text", "unit"),
    [("m³", "m3"), ("М3", "m3"), ("kW h", "kWh"), ("KILOWATTHOURS", "kWh"), ("m³/h", None), ("3200 imp/kWh", None)],  # noqa: RUF001
)
def test_parse_unit_rejects_ratings(text, unit):
    assert parse_unit(text) == unit
