"""Validation of gauge site files."""

import json

import pytest

from ml.errors import BadInputError
from ml.site_loader import read_site_file


def make_marked_settings(*rows):
    """Return site settings with a reference photo and one mark per (x, y, value) row."""
    return {"reference": "reference.jpg", "marks": [dict(zip(("x", "y", "value"), row, strict=True)) for row in rows]}


VALID_SETTINGS = make_marked_settings((300, 250, 0.9), (306, 450, 0.4))


@pytest.fixture
def load_site(tmp_path):
    """Return a function that writes settings to a site file and reads it back."""
    (tmp_path / "reference.jpg").touch()

    def write_and_read(settings, kind=None):
        (tmp_path / "site.json").write_text(json.dumps({"kind": "gauge"} | settings))
        return read_site_file(tmp_path / "site.json", kind)

    return write_and_read


def test_reference_path_is_relative_to_site_file(load_site, tmp_path):
    assert load_site(VALID_SETTINGS).reference == tmp_path / "reference.jpg"


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        (make_marked_settings((300, 250, 0.9)), "two marks or more"),
        (make_marked_settings((300, 250, 0.9), (300, 450, 0.9)), "same value"),
        (make_marked_settings((300, 250, 0.9), (300, 252, 0.4)), "10 pixels apart"),
        (make_marked_settings((300, 250, 0.4), (300, 450, 0.9)), "highest value on top"),
        (make_marked_settings((300, 250, 0.9), (300, 350, 6.5), (300, 450, 0.4)), "one straight scale"),
        (make_marked_settings((300, 250, 0.9), (300, 450, float("nan"))), "marks.1.value"),
        (VALID_SETTINGS | {"reference": None}, "both a reference photo and marks"),
        (VALID_SETTINGS | {"reference": "gone.jpg"}, "gone.jpg is not there"),
        (VALID_SETTINGS | {"staffs": [{"name": "a"}, {"name": "b"}]}, "must name one"),
        ({"staffs": [{"name": "a"}, {"name": "a"}]}, "a name of its own"),
        ({"staffs": [{"lowest": 2, "highest": 1}]}, "above its lowest"),
        ({"staffs": [{"base": 2}]}, "staffs.0.base"),
        ({"unit": "cm"}, "'m' or 'ft'"),
    ],
)
def test_invalid_site_raises_specific_error(load_site, settings, expected_message):
    with pytest.raises(BadInputError, match=expected_message):
        load_site(settings)


def test_site_of_another_kind_raises_error(load_site):
    with pytest.raises(BadInputError, match="can't serve a flood"):
        load_site(VALID_SETTINGS, "flood")
