"""Run Schemathesis against a real server, using the server's OpenAPI schema."""

import subprocess
import sys
from pathlib import Path

from tests.factories.gauge import E_TYPE

# 422 means that a request matches the schema but has unusable content, such as a file that is not an image.
SCHEMATHESIS_CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", 404, 409, 422]
"""


def test_api_conforms_to_openapi_schema(server, tmp_path):
    server.add_analyst("fuzzed")
    client = server.create_api_client("fuzzed")
    client.post("api/sites", json={"name": "Weir", "kind": "gauge"}).raise_for_status()
    client.post("api/photos", files={"photo": E_TYPE.read_bytes()}).raise_for_status()
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS_CONFIG)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}api/openapi.json", "--checks=all"]
    command += [f"--header=Authorization: {client.headers['Authorization']}", "--seed=1", "--max-examples=10"]
    # These operations would revoke the run's token and send a webhook to a generated URL.
    command += ["--exclude-operation-id=delete_token", "--exclude-operation-id=try_rule", "--no-color"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout[-20000:]
