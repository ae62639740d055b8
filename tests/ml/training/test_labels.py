"""Tests of labels.csv parsing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.errors import BadInputError
from ml.training.flood.metrics import get_true_depth_cm
from ml.training.labels import read_labels


@pytest.fixture(scope="module")
def parse_depths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("labels")
    (directory / "straße.jpg").touch()

    def parse_depths(text, encoding="utf-8"):
        (directory / "labels.csv").write_bytes(text.encode(encoding))
        return [get_true_depth_cm(label) for label in read_labels(directory)]

    return parse_depths


@pytest.mark.parametrize(
    "text",
    [
        "file,value\nstraße.jpg,42.5",
        "\ufeffFile , Value\r\n\r\nstraße.jpg , 42.5 cm\r\n,\r\n",
        "file;value\nstraße.jpg;42,5\n",
        "value\tunit\tfile\n0.425\tm\tstraße.jpg\n",
        'Flood of May\nfile,value,notes\n"straße.jpg","42,5","deep, brown"\n',
    ],
)
def test_csv_dialects_parse_to_the_same_value(parse_depths, text):
    assert parse_depths(text) == [pytest.approx(42.5)]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "header row"),
        ("file,value\n", "no rows"),
        ("file,value\nother.jpg,4", "line 2: there is no file"),
        ("file,value\nstraße.jpg,42,5", "more cells"),
        ("file;value\nstraße.jpg;1,200", "decimals or thousands"),
        ("file,value\nstraße.jpg,nan", "not a number"),
        ("file,value\nstraße.jpg,-4", "can't be -4"),
        ("file,value,unit\nstraße.jpg,4 ft,cm", "unit column"),
        ("file,value,box\nstraße.jpg,4,9 9 1 1", "four numbers"),
        ("file,value,value\nstraße.jpg,4,5", "two columns"),
    ],
)
def test_invalid_table_raises_a_specific_error(parse_depths, text, expected_error):
    with pytest.raises(BadInputError, match=expected_error):
        parse_depths(text)


def test_non_utf8_file_error_recommends_utf8(parse_depths):
    with pytest.raises(BadInputError, match="CSV UTF-8"):
        parse_depths("file,value\nstraße.jpg,4", "cp1252")


@given(st.floats(0, 1e6), st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n", "\r"]))
def test_float_values_round_trip(parse_depths, value, delimiter, newline):
    assert parse_depths(f"file{delimiter}value{newline}straße.jpg{delimiter}{value!r}{newline}") == [value]
