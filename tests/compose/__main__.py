"""Runs pytest with the given arguments against temporary PostgreSQL and Redis servers."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness.compose_stack import BackingServices

with tempfile.TemporaryDirectory() as directory:
    backing_services = BackingServices(Path(directory))
    try:
        environment = os.environ | {"CITY_FOR_TESTS": json.dumps(backing_services.urls)}
        exit_code = subprocess.run([sys.executable, "-m", "pytest", *sys.argv[1:]], env=environment).returncode
    finally:
        backing_services.stop()
sys.exit(exit_code)
