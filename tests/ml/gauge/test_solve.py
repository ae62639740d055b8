"""Water levels computed from constructed observations, without models."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.gauge.schema import CameraAlignment, GaugeObservation, MarkedStaff, OcrValue, StaffChoice
from ml.gauge.site import GaugeSite
from ml.gauge.solve import solve
from ml.gauge.strip import Axis
from tests.factories.gauge import WATERLINE_PX, make_gauge_observation, make_staff, make_waterline

STEPPED_STAFFS = [
    {"name": "P1", "base_elevation": 20, "highest": 1},
    {"name": "P2", "base_elevation": 21, "highest": 1},
]


@given(st.integers(0, 998), st.sampled_from(["cn_e", "bar_cm", "tick_5cm"]), st.integers(0, 7), st.integers(0, 9))
def test_one_misread_numeral_does_not_change_level(millimeters, style, position, digit):
    result = solve(make_gauge_observation(make_staff(millimeters / 1000, style, misread=[(position, digit)])))
    assert (result.status, result.unit, result.modulo) == ("measured", "m", 1)
    assert result.low < result.value == millimeters / 1000 < result.high


def test_outvoted_numeral_is_reported_as_recognized():
    result = solve(make_gauge_observation(make_staff(0.43, misread=[(3, 0)])))
    assert [numeral["text"] for numeral in result.details["numerals"] if not numeral["agrees"]] == ["0"]
    assert {shape.layer for shape in result.overlay} == {"outline", "label", "scale", "waterline"}
    assert {"(0)", "5", "0.5", "?.430 m"} <= {shape.text for shape in result.overlay}


@given(st.integers(0, 2400), st.sampled_from([("us_decimal_ft", "ft"), ("draft_m", "m")]))
def test_printed_integer_parts_give_absolute_level(hundredths, style_and_unit):
    result = solve(make_gauge_observation(make_staff(hundredths / 100, style_and_unit[0], integer_parts=True)))
    assert (result.value, result.unit, result.modulo) == (hundredths / 100, style_and_unit[1], None)


@pytest.mark.parametrize(
    ("texts", "value"),
    [([105.87], 105.64), ([105.87, 105.87, 195.87], 105.64), ([], 0.64), ([105.42], 0.64), ([105.87, 106.87], 0.64)],
)
def test_board_uses_only_elevations_consistent_with_scale(texts, value):
    ocr_values = [OcrValue(along=WATERLINE_PX - 92, value=text, score=1) for text in texts]
    result = solve(make_gauge_observation(make_staff(0.64, "cn_e_board", written=ocr_values)))
    assert (result.value, result.modulo) == (value, 1 if value < 1 else None)


@pytest.mark.parametrize(
    ("level", "water", "status"),
    [(0.002, 0.86, "unsure"), (0.995, 0.86, "unsure"), (0.002, 0.99, "measured"), (0.05, 0.86, "measured")],
)
def test_plate_end_requires_higher_water_probability(level, water, status):
    assert solve(make_gauge_observation(make_staff(level, foot=make_waterline(water=water)))).status == status


def test_staff_in_water_is_selected_over_dry_staff():
    assert (
        solve(
            make_gauge_observation(
                make_staff(0.05, foot=make_waterline(water=0.1, ground=0.9)), make_staff(0.495, x=300)
            )
        ).value
        == 0.495
    )


@pytest.mark.parametrize(
    ("staffs", "expected_reason"),
    [
        ([], "No staff gauge"),
        ([make_staff(foot=make_waterline(water=0.05, ground=0.9))], "does not stand in water"),
        ([make_staff(foot=make_waterline(water=0.05))], "outside the photo"),
        ([make_staff(numerals=[])], "can't be read"),
        ([make_staff(misread=[(n, 7) for n in range(8)])], "can't be read"),
        ([make_staff(misread=[(0, 1), (1, 2), (2, 3)])], "can't be read"),
        ([make_staff(agreement=0.3)], "can't be read"),
        ([make_staff(foot=make_waterline(above=150))], "can't be told from dirt"),
    ],
)
def test_refusal_has_reason_and_advice(staffs, expected_reason):
    result = solve(make_gauge_observation(*staffs))
    assert (result.status, result.value) == ("refused", None)
    assert expected_reason in result.reason
    assert result.advice


@pytest.mark.parametrize(
    ("uncertain_staff", "expected_reason"),
    [
        (make_staff(foot=make_waterline(above=60)), "waterline is unclear"),
        (make_staff(foot=make_waterline(water=0.7)), "not certain"),
        (make_staff(style="cn_e_alternating"), "not confirmed"),
    ],
)
def test_unsure_result_has_value_and_reason(uncertain_staff, expected_reason):
    result = solve(make_gauge_observation(uncertain_staff))
    assert (result.status, result.value) == ("unsure", 0.43)
    assert expected_reason in result.reason


@pytest.mark.parametrize(
    ("staffs", "value", "elevation"),
    [
        ([{"base_elevation": 26.5, "highest": 1}], 0.43, 26.93),
        ([{"base_elevation": -10, "lowest": 2, "highest": 3}], 2.43, -7.57),
        ([{"lowest": -1, "highest": 0}], -0.57, None),
        ([STEPPED_STAFFS[0], {"name": "P2", "base_elevation": 20.9, "lowest": 0.5, "highest": 1}], 0.43, 20.43),
        ([STEPPED_STAFFS[0], {"name": "beside it", "base_elevation": 20, "highest": 1}], 0.43, 20.43),
    ],
)
def test_unambiguous_site_gives_reading_and_elevation(staffs, value, elevation):
    result = solve(make_gauge_observation(make_staff()), GaugeSite(staffs=staffs))
    assert (result.status, result.value, result.modulo) == ("measured", value, None)
    assert result.details["elevation"] == elevation


@pytest.mark.parametrize(
    ("staffs", "elevations"),
    [
        (STEPPED_STAFFS, [20.43, 21.43]),
        ([{"name": "P2", "base_elevation": 21, "highest": 2}], [21.43, 22.43]),
        ([{"name": "P2", "base_elevation": 21}], []),
    ],
)
def test_ambiguous_integer_part_is_unsure_until_reviewer_chooses(staffs, elevations):
    site = GaugeSite(staffs=staffs)
    ambiguous = solve(make_gauge_observation(make_staff()), site)
    assert (ambiguous.status, ambiguous.value, ambiguous.modulo, ambiguous.details["elevation"]) == (
        "unsure",
        0.43,
        1,
        None,
    )
    assert [choice["elevation"] for choice in ambiguous.details["choices"]] == elevations
    resolved = solve(make_gauge_observation(make_staff(), answer=StaffChoice(staff="P2", whole=0)), site)
    assert (resolved.status, resolved.modulo, resolved.details["elevation"]) == ("measured", None, 21.43)


@pytest.mark.parametrize("site", [GaugeSite(unit="ft"), GaugeSite(staffs=[{"base_elevation": 5, "highest": 0.2}])])
def test_reading_incompatible_with_site_has_no_elevation(site):
    result = solve(make_gauge_observation(make_staff()), site)
    assert (result.status, result.details["elevation"]) == ("unsure", None)


def make_fixed_camera_site(top_value, base_elevation):
    """Return a site with two marks one meter apart, the upper one at `top_value`."""
    marks = [{"x": 10, "y": 100, "value": top_value}, {"x": 10, "y": 600, "value": top_value - 1}]
    return GaugeSite(reference="reference.jpg", marks=marks, staffs=[{"base_elevation": base_elevation}])


def test_stored_observation_is_recomputed_for_new_datum():
    marked = MarkedStaff(name="", axis=Axis((10, 100), (10, 600), 40, 40), foot=make_waterline(), bend=0)
    camera = CameraAlignment(from_reference=[[1, 0, 5], [0, 1, -20], [0, 0, 1]], shift_px=20.6)
    stored = GaugeObservation.model_validate_json(
        make_gauge_observation(marked=[marked], camera=camera).model_dump_json()
    )
    before, after = solve(stored, make_fixed_camera_site(2, 100)), solve(stored, make_fixed_camera_site(3, 100.5))
    assert (before.value, before.details["elevation"], before.details["waterline"]) == (1.2, 101.2, [15, 480])
    assert (after.value, after.details["elevation"]) == (2.2, 102.7)


def test_camera_moved_is_set_with_or_without_legible_numerals():
    failed_alignment, site = CameraAlignment(from_reference=None), make_fixed_camera_site(2, 100)
    results = [
        solve(make_gauge_observation(camera=failed_alignment), site),
        solve(make_gauge_observation(make_staff(), camera=failed_alignment), site),
    ]
    assert [result.status for result in results] == ["refused", "unsure"]
    assert all("has moved" in result.reason and result.details["camera_moved"] for result in results)
