"""Stored formats and results match their snapshots. Numbers have tolerances, because CPUs round differently."""

import re

import numpy as np
import pytest

from tests.compatibility.snapshots import (
    describe_files,
    describe_interfaces,
    describe_networks,
    describe_stored_models,
    generate_scene,
    load_snapshot,
    measure_samples,
)

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


@pytest.mark.parametrize("model", load_snapshot("stored_models"))
def test_a_stored_model_keeps_its_fields_and_adds_only_optional_ones(model):
    expected, actual = load_snapshot("stored_models")[model], describe_stored_models()[model]
    for path, field in expected.items():
        assert path in actual
        assert set(field["accepts"]) <= set(actual[path]["accepts"]), path
        assert field.get("required") or not actual[path].get("required"), path
        assert "default" not in field or field["default"] == actual[path]["default"], path
    added = (path for path in actual.keys() - expected.keys() if path.rpartition(".")[0] in expected)
    assert [path for path in added if actual[path].get("required")] == []


def test_api_fields_urls_and_command_flags_are_only_ever_added():
    actual = describe_interfaces()
    for interface, entries in load_snapshot("interfaces").items():
        for name, expected in entries.items():
            assert set(expected) - set(actual[interface][name]) == set(), name


@pytest.mark.models
def test_trainable_networks_keep_their_tensor_names_shapes_and_order():
    assert describe_networks() == load_snapshot("networks")


def test_probe_and_track_files_keep_their_keys():
    assert describe_files() == load_snapshot("files")


@pytest.mark.models
@pytest.mark.parametrize("kind", load_snapshot("samples"))
def test_the_samples_measure_the_same(kind):
    results = measure_samples(kind)
    for name, expected in load_snapshot("samples")[kind].items():
        actual = results[name]
        tolerance = (expected["high"] - expected["low"]) / 4
        for field in ("value", "low", "high"):
            assert actual[field] == pytest.approx(expected.pop(field), abs=tolerance), (name, field)
        for field in ("details", "models"):
            assert set(expected.pop(field)) <= set(actual[field]), (name, field)
        assert {field: actual[field] for field in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize("kind", load_snapshot("scenes"))
def test_a_seed_generates_the_same_scene(kind):
    expected, actual = load_snapshot("scenes")[kind], generate_scene(kind)
    assert actual["size"] == expected["size"]
    for actual_row, expected_row in zip(actual["labels"], expected["labels"], strict=True):
        for column, text in expected_row.items():
            assert NUMBER.sub("0", actual_row[column]) == NUMBER.sub("0", text), column
            assert parse_numbers(actual_row[column]) == pytest.approx(parse_numbers(text), rel=0.005, abs=0.02), column
    thumbnails = [np.array(list(bytes.fromhex(scene["thumbnail"]))) for scene in (actual, expected)]
    np.testing.assert_allclose(*thumbnails, atol=3)


def parse_numbers(text):
    return [float(number) for number in NUMBER.findall(text)]
