"""Tests of computing a flood measurement from an observation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.flood.schema import FloodObservation, Water
from ml.flood.solve import solve
from tests.factories.common import make_flood_observation, make_vehicle

NO_WATER = Water(at_foot=0.02, nearby=0.3)


def test_value_is_from_largest_vehicle_and_range_from_all():
    result = solve(make_flood_observation(make_vehicle(40), make_vehicle(55), make_vehicle(20)))
    assert (result.status, result.value, result.unit) == ("measured", 40, "cm")
    assert (result.details["shallowest_cm"], result.details["deepest_cm"]) == (20, 55)
    assert [shape.text for shape in result.overlay if shape.text] == ["3: 20 cm", "2: 55 cm", "1: 40 cm"]


@given(st.floats(0, 180), st.floats(0.1, 15))
def test_interval_contains_value_and_widens_with_uncertainty(depth, error):
    confident, uncertain = (
        solve(make_flood_observation(make_vehicle(depth, expected_error_cm=error_cm)))
        for error_cm in (error, error + 3)
    )
    assert 0 <= uncertain.low <= confident.low <= confident.value < confident.high < uncertain.high


@pytest.mark.parametrize(
    ("flood_observation", "expected_reason"),
    [
        (make_flood_observation(), "No vehicle"),
        (make_flood_observation(make_vehicle(expected_error_cm=30)), "too unclear"),
        (make_flood_observation(too_small=2), "too small"),
        (make_flood_observation(make_vehicle(70, water=NO_WATER)), "hides its lower part"),
    ],
)
def test_no_usable_vehicle_is_refused_with_reason(flood_observation, expected_reason):
    result = solve(flood_observation)
    assert (result.status, result.value, result.low) == ("refused", None, None)
    assert expected_reason in result.reason


@pytest.mark.parametrize(
    ("vehicles", "expected_reason"),
    [
        ([make_vehicle(cut_off_below=True)], "edge of the photo"),
        ([make_vehicle(water=Water(at_foot=0.1, nearby=0.99))], "other than water"),
        ([make_vehicle(0, water=NO_WATER), make_vehicle()], "out of the water"),
        ([make_vehicle(expected_error_cm=15)], "different depths"),
        ([make_vehicle(90, water=NO_WATER), make_vehicle()], "smaller one"),
    ],
)
def test_weak_evidence_gives_unsure_value_with_reason(vehicles, expected_reason):
    result = solve(make_flood_observation(*vehicles))
    assert (result.status, result.value) == ("unsure", 50)
    assert expected_reason in result.reason


@pytest.mark.parametrize(
    ("vehicles", "water_fraction", "expected_status"),
    [
        ([make_vehicle(0, water=NO_WATER)], 0.0, "measured"),
        ([make_vehicle(0, water=NO_WATER)], 0.1, "unsure"),
        ([make_vehicle(0, water=Water(at_foot=0.2, nearby=0.7))], None, "unsure"),
        ([make_vehicle(0.4)], 0.0, "unsure"),
        ([make_vehicle(0, water=NO_WATER), make_vehicle(10)], 0.0, "unsure"),
        ([make_vehicle(4)], 0.5, "measured"),
    ],
)
def test_zero_depth_is_measured_only_with_no_water_in_view(vehicles, water_fraction, expected_status):
    result = solve(make_flood_observation(*vehicles, water_fraction=water_fraction))
    assert result.status == expected_status
    assert ("water in view" in (result.reason or "")) == (expected_status == "unsure")


@pytest.mark.parametrize(
    ("observed_vehicle", "is_lower_bound"),
    [
        (make_vehicle(40), False),
        (make_vehicle(40, tilt_chance=0.9), True),
        (make_vehicle(70), True),
        (make_vehicle(70, "lorry"), False),
    ],
)
def test_tilted_or_floating_vehicle_is_flagged_as_lower_bound(observed_vehicle, is_lower_bound):
    assert bool(solve(make_flood_observation(observed_vehicle)).details["vehicles"][0]["lower_bound"]) == is_lower_bound


@pytest.mark.parametrize(("depth", "level"), [(0, 1), (15, 1), (73, 5), (117, 8), (170, 9)])
def test_the_level_is_in_tenths_of_the_reference_car(depth, level):
    assert solve(make_flood_observation(make_vehicle(depth))).details["vehicles"][0]["level"] == level


def test_a_stored_observation_with_a_dragged_waterline_is_solved_again():
    stored = make_flood_observation(make_vehicle(50)).model_dump(mode="json")
    stored["vehicles"][0]["waterline_shift_px"] = -5
    result = solve(FloodObservation.model_validate(stored))
    assert result.value == 70
    assert next(shape for shape in result.overlay if shape.layer == "waterline").points[0] == (10, 25)


@pytest.mark.parametrize(("is_cut_off", "expected_label"), [(False, "at least 100 cm"), (True, "100 cm")])
def test_only_a_depth_that_cannot_be_shallower_is_labeled_as_a_lower_bound(is_cut_off, expected_label):
    result = solve(make_flood_observation(make_vehicle(100, cut_off_below=is_cut_off)))
    assert [shape.text for shape in result.overlay if shape.text] == [expected_label]
    assert (result.details["vehicles"][0]["lower_bound"] is None) == is_cut_off
