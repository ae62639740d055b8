"""Snapshots of formats and results that must not change.

`python -m tests.compatibility.snapshots [NAME...]` rewrites them.
They hold no Python class or module names, so refactoring leaves them unchanged.
"""

import argparse
import csv
import io
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import django
import numpy as np
from django.core.management import call_command, get_commands, load_command_class
from django.urls import URLResolver, get_resolver
from PIL import Image

from ml.kinds import KINDS
from ml.measurement import Measurement
from ml.networks.box_detector_metadata import BoxDetectorMetadata
from ml.optics.lens import Lens
from ml.settings import ModelSettings
from ml.tank.track_io import RecordingTracks
from ml.tank.tracks import Tracks
from tests.factories.common import ROOT

SNAPSHOT_DIRECTORY = ROOT / "tests" / "compatibility" / "expected"
SAMPLE_DIRECTORY = ROOT / "static" / "samples"
THUMBNAIL_SIZE_PX = (8, 6)


def load_snapshot(name):
    return json.loads((SNAPSHOT_DIRECTORY / f"{name}.json").read_text())


def describe_stored_models():
    """Return {model: {field path: description}} for every pydantic model that is stored as JSON."""
    models = {"measurement": Measurement, "lens": Lens, "detector metadata": BoxDetectorMetadata}
    for name, kind in KINDS.items():
        models |= {f"{name} observation": kind.observation_class, f"{name} site": kind.site_class}
    return {name: _flatten_schema(model.model_json_schema()) for name, model in models.items()}


def _flatten_schema(schema):
    """Return each field's accepted types and constants, and its default or that it is required, by dotted path."""
    fields = {}

    def visit_node(node, path):
        field = fields.setdefault(path, {"accepts": []})
        if "default" in node:
            field["default"] = node["default"]
        if "$ref" in node:
            visit_node(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        elif alternatives := node.get("anyOf") or node.get("oneOf"):
            for alternative in alternatives:
                visit_node(alternative, path)
        elif "const" in node or "enum" in node:
            field["accepts"] += [f"={value}" for value in node.get("enum") or [node["const"]]]
        elif node.get("type", "any") not in field["accepts"]:
            field["accepts"].append(node.get("type", "any"))
        for name, child in node.get("properties", {}).items():
            visit_node(child, f"{path}.{name}")
            fields[f"{path}.{name}"]["required"] = name in node.get("required", ())
        for index, child in enumerate(node.get("prefixItems", ())):
            visit_node(child, f"{path}.{index}")
        for keyword in ("items", "additionalProperties"):
            if isinstance(node.get(keyword), dict):
                visit_node(node[keyword], f"{path}.*")

    visit_node(schema, "$")
    return fields


def describe_networks():
    """Return the name and shape of each trainable network's tensors, in declaration order."""
    from ml.flood.head import Head
    from ml.gauge.detector_network import StaffDetectorNetwork as GaugeDetectorNetwork
    from ml.gauge.reader_network import ReaderNetwork
    from ml.meter.clock_network import ClockNetwork
    from ml.meter.counter_network import CounterNetwork
    from ml.meter.detector_network import MeterDetectorNetwork
    from ml.meter.needle_network import NeedleNetwork
    from ml.networks.box_detector import BoxDetectorNetwork
    from ml.runtime.model_loading import fetch_model
    from ml.tank.level_network import LevelNetwork

    networks = {
        "flood-embedder": Head(fetch_model(ModelSettings().backbone_model)),
        "gauge-finder": GaugeDetectorNetwork(),
        "gauge-reader": ReaderNetwork(),
        "meter-finder": MeterDetectorNetwork(),
        "meter-counter": CounterNetwork(),
        "meter-clock": ClockNetwork(),
        "meter-pointer": NeedleNetwork(),
        "tank-level": LevelNetwork(),
        "tank-fish": BoxDetectorNetwork(1),
        "plane-objects": BoxDetectorNetwork(3),
    }
    return {
        name: [f"{key} {list(tensor.shape)}" for key, tensor in network.state_dict().items()]
        for name, network in networks.items()
    }


def describe_probe_file():
    """Return the tensor names and metadata keys of the file that `train flood-probes` writes."""
    from safetensors import safe_open

    from ml.networks.linear_probes import LinearProbes

    with tempfile.NamedTemporaryFile() as file:
        LinearProbes(np.zeros(2), np.zeros(3)).save(Path(file.name), "fingerprint")
        with safe_open(file.name, "numpy") as stored:
            return {
                "tensors": {key: len(stored.get_tensor(key)) for key in stored.offset_keys()},
                "metadata": stored.metadata(),
            }


def describe_track_file():
    """Return the keys and shapes in the .npz file of a recording with two clips."""
    visibility = np.zeros((5, 4), np.uint8)
    tank_tracks = Tracks(np.arange(5.0), np.zeros((5, 4, 3)), 3.0, "xyz", visibility)
    clip_tracks = Tracks(np.arange(5.0), np.zeros((5, 4, 2)), 30.0, "xy", visibility)
    stored = np.load(io.BytesIO(RecordingTracks(tank_tracks, "cm", [clip_tracks, clip_tracks]).to_bytes()))
    return {key: list(stored[key].shape) for key in stored}


def describe_files():
    return {"probes": describe_probe_file(), "tracks": describe_track_file()}


def measure_samples(kind):
    """Return what `measure --json` prints for each sample of `kind`, with `details` reduced to its key paths."""
    directory, output = SAMPLE_DIRECTORY / kind, io.StringIO()
    options = [f"--site={site}" for site in directory.glob("site.json")]
    call_command("measure", *map(str, sorted(directory.glob("*.jpg"))), *options, "--json", stdout=output)
    return {
        Path(result["file"]).name: result
        | {"file": None, "seconds": None, "models": sorted(result["models"])}
        | {"details": sorted(set(_list_key_paths(result["details"])))}
        for result in map(json.loads, output.getvalue().splitlines())
    }


def _list_key_paths(value, prefix=""):
    if isinstance(value, dict):
        for key, child in value.items():
            yield prefix + key
            yield from _list_key_paths(child, f"{prefix}{key}.")
    elif isinstance(value, list):
        for child in value:
            yield from _list_key_paths(child, prefix)


def generate_scene(kind):
    """Return the labels, the size and a hexadecimal RGB thumbnail of the first scene that `synthesize` writes."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name, "scenes")
        call_command("synthesize", kind, f"--out={directory}", "--count=1", "--processes=1", stdout=io.StringIO())
        labels = list(csv.DictReader((directory / "labels.csv").read_text().splitlines()))
        with Image.open(directory / labels[0]["file"]) as image:
            thumbnail = image.convert("RGB").resize(THUMBNAIL_SIZE_PX, Image.Resampling.BOX)
            return {"labels": labels, "size": list(image.size), "thumbnail": thumbnail.tobytes().hex()}


def describe_api():
    """Return {"METHOD path": sorted key paths of its parameters, body and responses}, with references resolved."""
    from webapp.api.urls import api

    document = json.loads(json.dumps(api.get_openapi_schema()))

    def list_fields(node, path):
        if isinstance(node, list):
            for child in node:
                yield from list_fields(child, path)
        elif "$ref" in node:
            yield from list_fields(document["components"]["schemas"][node["$ref"].rpartition("/")[2]], path)
        else:
            yield path
            for name, child in node.get("properties", {}).items():
                yield from list_fields(child, f"{path}.{name}")
            for keyword in {"anyOf", "allOf", "oneOf", "items"} & node.keys():
                yield from list_fields(node[keyword], path)

    def list_operation_fields(operation):
        yield from (f"{parameter['in']}.{parameter['name']}" for parameter in operation.get("parameters", ()))
        successes = {status: response for status, response in operation["responses"].items() if status < "400"}
        for name, part in {"body": operation.get("requestBody", {}), **successes}.items():
            yield from list_fields([content.get("schema", {}) for content in part.get("content", {}).values()], name)

    return {
        f"{method.upper()} {path}": sorted(set(list_operation_fields(operation)))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def list_routes(resolver=None, prefix=""):
    """Yield every URL pattern outside the admin and the API, with its parameters' names removed."""
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + re.sub(r"<(\w+:)?\w+>", "<>", str(entry.pattern))
        if route.startswith(("admin/", "api/")):
            continue
        yield from list_routes(entry, route) if isinstance(entry, URLResolver) else [route]


def describe_commands():
    """Return the flags that `--help` lists for each command and subcommand."""

    def list_flags(name, parser):
        yield name, sorted(flag for action in parser._actions for flag in action.option_strings)
        for action in parser._actions:
            if isinstance(action.choices, dict) and action.nargs == argparse.PARSER:
                for choice, subparser in action.choices.items():
                    yield from list_flags(f"{name} {choice}", subparser)

    names = sorted(name for name, app in get_commands().items() if app == "tasks")
    parsers = {name: load_command_class("tasks", name).create_parser("waterline", name) for name in names}
    return dict(entry for name, parser in parsers.items() for entry in list_flags(name, parser))


def describe_interfaces():
    return {"api": describe_api(), "commands": describe_commands(), "pages": {"routes": sorted(set(list_routes()))}}


BUILDERS = {
    "interfaces": describe_interfaces,
    "stored_models": describe_stored_models,
    "networks": describe_networks,
    "files": describe_files,
    "samples": lambda: {kind: measure_samples(kind) for kind in KINDS},
    "scenes": lambda: {kind: generate_scene(kind) for kind in KINDS},
}


def write_snapshot(name):
    """Write one line for each second-level entry, so that a diff shows the field or tensor that changed."""
    groups = []
    for group, entries in BUILDERS[name]().items():
        if isinstance(entries, dict):
            lines, brackets = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()], "{}"
        else:
            lines, brackets = list(map(json.dumps, entries)), "[]"
        groups.append(f" {json.dumps(group)}: {brackets[0]}\n  " + ",\n  ".join(lines) + f"\n {brackets[1]}")
    (SNAPSHOT_DIRECTORY / f"{name}.json").write_text("{\n" + ",\n".join(groups) + "\n}\n")


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for snapshot_name in sys.argv[1:] or BUILDERS:
        write_snapshot(snapshot_name)
