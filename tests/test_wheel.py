"""Tests the contents of the built wheel."""

import subprocess
import sys
import zipfile

import pytest

from tests.factories.common import ROOT
from tests.harness.server import build_clean_environment

SMOKE_TEST_SCRIPT = """
import webapp.wsgi
from django.test import Client
client = Client(headers={"Host": "localhost"})
print(webapp.__file__, client.get("/sign-in/").status_code, client.get("/static/samples/flood/doors.jpg").status_code)
"""


@pytest.mark.slow
@pytest.mark.models
def test_wheel_includes_templates_and_weights_and_runs_outside_the_repository(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    weight_paths = list((tmp_path / "site" / "ml" / "weights").glob("*.safetensors"))
    assert len(weight_paths) == 12
    assert all(path.with_suffix(".md").exists() for path in weight_paths), "each needs a model card"
    assert sum(path.stat().st_size for path in weight_paths) < 40e6
    environment = build_clean_environment(PYTHONPATH=tmp_path / "site", WATERLINE_SECRET_KEY="for tests")
    output = subprocess.check_output(
        [sys.executable, "-c", SMOKE_TEST_SCRIPT], cwd=tmp_path, env=environment, text=True
    )
    assert output.split() == [str(tmp_path / "site" / "webapp" / "__init__.py"), "200", "200"]
