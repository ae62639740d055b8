"""Each kind's registry entry provides its text output, derived details and fiducial test."""

import subprocess
import sys

import pytest

from ml.file_measurement import FileMeasurement
from ml.gauge.site import GaugeSite
from ml.kind_selection import UNKNOWN_KIND_REASON, select_best_result
from ml.kinds import KINDS, apply_site
from ml.measurement import Measurement
from ml.tank.site import TankSite

PLANE_OBJECT = {"number": 1, "name": None, "x_cm": 1.5, "y_cm": 2.0, "length_cm": 4.0, "breadth_cm": 3.0}


def make_measurement(kind, unit, **fields):
    defaults = {"status": "measured", "value": 2.0, "low": 2.0, "high": 2.0, "models": {}}
    return Measurement(kind=kind, unit=unit, **defaults | fields)


@pytest.mark.parametrize(
    ("kind", "unit", "fields", "expected"),
    [
        ("flood", "cm", {"status": "unsure", "reason": "Dark."}, "2 cm (90% interval 2 to 2), unsure. Dark."),
        (
            "gauge",
            "m",
            {"details": {"elevation": 0.0, "discharge": 3.5, "discharge_unit": "m3/s"}},
            "2 m (90% interval 2 to 2), elevation 0 m, 3.5 m3/s, measured.",
        ),
        (
            "gauge",
            "m",
            {"modulo": 1, "details": {"discharge": None, "discharge_flag": "Too high."}},
            "2 m (90% interval 2 to 2) above a whole one that the staff does not show, measured. Too high.",
        ),
        (
            "meter",
            "",
            {"details": {"text": "002", "serial": "A1"}},
            "002 (90% interval 2 to 2), serial number A1, measured.",
        ),
        (
            "plane",
            "objects",
            {"details": {"objects": [PLANE_OBJECT]}},
            "2 objects, measured.\n  1 object at 1.5, 2 cm; 4 x 3 cm",
        ),
        (
            "tank",
            "%",
            {"low": 1.0, "details": {"level_cm": 0.8, "litres": 1.2}},
            "2 % (90% interval 1 to 2), 0.8 cm, 1.2 litres, measured.",
        ),
        ("tank", "fish", {"details": {"alarm": {"state": "quiet"}}}, "2 fish, alarm quiet, measured."),
    ],
)
def test_text_output_includes_the_details_of_the_kind(kind, unit, fields, expected):
    result = FileMeasurement("a.jpg", kind, 0, measurement=make_measurement(kind, unit, **fields))
    assert str(result) == f"a.jpg: {expected}"


@pytest.mark.parametrize(
    ("site", "unit", "derived_key", "expected", "retained"),
    [
        (
            GaugeSite(
                unit="m",
                staffs=[{"name": "A", "base_elevation": 10}],
                rating={"unit": "m3/s", "table": [(9, 1), (13, 5)], "stage": "elevation"},
            ),
            "m",
            "elevation",
            12,
            {"staff": "A"},
        ),
        (TankSite(height_cm=50), "%", "level_cm", 1, {"fish": 3}),
    ],
)
def test_removing_a_site_removes_every_detail_that_it_derived(site, unit, derived_key, expected, retained):
    with_site = apply_site(make_measurement(site.kind, unit, details=retained), site)
    assert with_site.details[derived_key] == expected
    assert apply_site(with_site, None).details == retained


@pytest.mark.parametrize(("kind", "marked"), [("plane", True), ("plane", False), ("gauge", ["staff"]), ("gauge", [])])
def test_fiducials_confirm_the_kind_of_a_refused_photo(kind, marked):
    refusal = make_measurement(kind, "", status="refused", value=None, reason="No size.")
    result = KINDS[kind].observation_class.model_construct(marked=marked), refusal
    assert select_best_result({kind: 0.1, "unknown": 0.9}, lambda _: result) is (result if marked else None)


def test_the_unknown_kind_refusal_lists_every_kind():
    assert UNKNOWN_KIND_REASON == (
        "The photo does not seem to show a flood, a staff gauge, a meter, a tank or a marked flat area."
    )


def test_importing_the_registry_loads_no_pytorch():
    subprocess.run([sys.executable, "-c", "import sys, ml.kinds; assert 'torch' not in sys.modules"], check=True)
