"""Tests for the `measure` and `evaluate` commands."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command
from PIL import Image

from tests.factories.common import ROOT, SAMPLE, SAMPLES, TRUE_CM, encode_image, make_exif
from tests.factories.gauge import E_TYPE, E_TYPE_MARKS, GAUGE_SAMPLES, TRUE_LEVELS
from tests.factories.meter import DRUMS, DRUMS_TEXT, METER_SAMPLES
from tests.harness.server import build_clean_environment

REQUIRED_FIELDS = (
    "file kind status reason value unit low high modulo width height taken_at latitude longitude seconds details"
)


@pytest.mark.models
def test_measure_prints_one_line_per_file_and_continues_after_errors(tmp_path):
    (tmp_path / "scan.jpg").write_bytes(b"%PDF-1.7")
    (tmp_path / "wall.jpg").write_bytes(encode_image(exif=make_exif({0x9003: "2024:05:01 12:00:00", 0x9011: "+02:00"})))
    shutil.copy(SAMPLE, tmp_path)
    files = [str(SAMPLE), "scan.jpg", "missing.jpg", "wall.jpg", SAMPLE.name]
    command = [sys.executable, ROOT / "manage.py", "measure", "--json", "--overlay", "out", *files]
    process = subprocess.run(command, cwd=tmp_path, env=build_clean_environment(), capture_output=True, text=True)
    lines = [json.loads(line) for line in process.stdout.splitlines()]
    assert process.returncode == 1
    assert [line["file"] for line in lines] == files
    assert [line["status"] for line in lines] == ["measured", "error", "error", "refused", "measured"]
    assert all(set(REQUIRED_FIELDS.split()) <= set(line) for line in lines)
    flood, scan, _, wall, _ = lines
    assert flood["low"] < flood["value"] == flood["details"]["vehicles"][0]["depth_cm"] < flood["high"]
    assert "PDF" in scan["reason"]
    assert wall["taken_at"] == "2024-05-01T12:00:00+02:00"
    overlays = {path.name: Image.open(path).format for path in (tmp_path / "out").iterdir()}
    assert overlays == dict.fromkeys(["doors.overlay.jpg", "doors-2.overlay.jpg", "wall.overlay.jpg"], "JPEG")


@pytest.mark.models
def test_evaluate_accepts_labels_with_only_files_and_values(capsys):
    call_command("evaluate", "flood", str(SAMPLES), "--json")
    scores = json.loads(capsys.readouterr().out)
    errors = [abs(row["value"] - true_cm) for row, true_cm in zip(scores["results"], TRUE_CM.values(), strict=True)]
    assert (scores["photos"], scores["answered"]) == (4, 1)
    assert scores["mean_error_cm"] == pytest.approx(sum(errors) / 4)


@pytest.mark.models
def test_measure_reads_kind_and_scale_from_site_file(tmp_path, capsys):
    site = {"kind": "gauge", "reference": str(E_TYPE), "marks": E_TYPE_MARKS, "staffs": [{"base_elevation": 50}]}
    (tmp_path / "site.json").write_text(json.dumps(site))
    call_command("measure", str(E_TYPE), "--json", f"--site={tmp_path / 'site.json'}", f"--overlay={tmp_path}")
    line = json.loads(capsys.readouterr().out)
    assert (line["kind"], line["unit"], line["modulo"]) == ("gauge", "m", None)
    assert line["details"]["elevation"] == pytest.approx(50 + TRUE_LEVELS[E_TYPE.name], abs=0.01)
    assert Image.open(tmp_path / "e-type.overlay.jpg").size == (1000, 750)


def test_out_of_bounds_tap_error_includes_image_size(capsys):
    with pytest.raises(CommandError):
        call_command("measure", str(E_TYPE), "--kind=gauge", "--tap=2000,5")
    assert "outside the photo, which is 960 x 720" in capsys.readouterr().out


@pytest.mark.models
def test_evaluate_scores_gauges_in_both_units(capsys):
    call_command("evaluate", "gauge", str(GAUGE_SAMPLES), "--json")
    scores = json.loads(capsys.readouterr().out)
    assert (scores["photos"], scores["right"]) == (2, 1)


@pytest.mark.models
def test_measure_and_evaluate_support_meters(tmp_path, capsys):
    (tmp_path / "site.json").write_text('{"kind": "meter", "digits": 5, "decimals": 3, "unit": "m³"}')
    call_command("measure", str(DRUMS), f"--site={tmp_path / 'site.json'}")
    assert re.search(rf": {DRUMS_TEXT[:-1]}\d m3 .*serial number 623811217, measured", capsys.readouterr().out)
    call_command("evaluate", "meter", str(METER_SAMPLES), "--json")
    scores = json.loads(capsys.readouterr().out)
    assert (scores["whole_reading_right"], scores["needles_right"], scores["dials_right"]) == (1, 1, 1)
