"""Tests the commands and settings of docker-compose.yml with real PostgreSQL, Redis and S3 servers."""

import tempfile
from pathlib import Path

import pytest

from tests.factories.gauge import E_TYPE, E_TYPE_MARKS, TRUE_LEVELS
from tests.harness import services
from tests.harness.archives import serve_archive, unpack_archive
from tests.harness.compose_stack import ComposeStack, load_compose_services
from tests.harness.server import Installation, build_clean_environment, wait_until


def test_compose_file_has_no_default_secret_and_publishes_ports_only_on_loopback():
    with pytest.raises(ValueError, match="put one into"):
        load_compose_services()
    service_configs = load_compose_services(POSTGRES_PASSWORD="a", REDIS_PASSWORD="b")
    assert sorted(service_configs) == ["gpu-worker", "postgres", "redis", "scheduler", "web", "worker"]
    assert all(service["healthcheck"] for service in service_configs.values())
    host_ips = [port["host_ip"] for service in service_configs.values() for port in service.get("ports", [])]
    assert host_ips == ["127.0.0.1"]
    assert service_configs["gpu-worker"]["profiles"] == ["gpu"]


@pytest.fixture(scope="module")
def compose_stack():
    """Yield a Compose stack restored from a backup of the archived SQLite installation, by the documented procedure."""
    with tempfile.TemporaryDirectory() as directory_name:  # unlike tmp_path, the postgres user can access this
        directory = Path(directory_name)
        archived = unpack_archive(directory / "old")
        archived.run_command("backup", str(directory / "backup"))
        s3_service, settings = services.create_s3_service(directory)
        try:
            stack = ComposeStack(directory, 1, directory / "backup", **settings)
            stack.password, stack.archived, stack.directory = archived.password, archived, directory
            yield stack
            stack.stop()
        finally:
            s3_service.kill()


def wait_until_finished(api, url):
    """Poll `url` until its state is done or failed, and return the JSON."""
    return wait_until(lambda: (state := api.get(url).json())["state"] in ("done", "failed") and state)


def test_sqlite_backup_restores_intact_to_postgresql_and_s3(compose_stack):
    compose_stack.archived.assert_contents_intact(compose_stack.sign_in())
    assert not list(compose_stack.data_directory.glob("media/**/*.*"))


def test_frame_is_measured_against_its_reference_and_all_services_are_healthy(compose_stack):
    api = compose_stack.create_api_client()
    reference_id = api.post("api/photos", files={"photo": E_TYPE.read_bytes() + b"reference"}).json()["id"]
    payload = {"name": "Fixed", "kind": "gauge", "reference_photo": reference_id, "settings": {"marks": E_TYPE_MARKS}}
    site_id = api.post("api/sites", json=payload).raise_for_status().json()["id"]
    files = {"photo": E_TYPE.read_bytes() + b"frame"}
    photo_id = api.post("api/photos", data={"site": site_id}, files=files).json()["id"]
    assert wait_until_finished(api, f"api/photos/{photo_id}")["reading"]["value"] == pytest.approx(
        TRUE_LEVELS[E_TYPE.name], abs=0.01
    )
    assert api.get(f"api/photos/{photo_id}/overlay.jpg").is_success
    assert all(map(compose_stack.is_healthy, ("web", "worker", "scheduler", "postgres", "redis")))


def test_clip_is_stored_in_s3_and_its_preview_supports_range_requests(compose_stack, stereo_videos):
    api, content = compose_stack.create_api_client(), stereo_videos.top.read_bytes()
    upload_id = api.post("api/uploads", json={"name": "top.mp4", "size": len(content)}).json()["id"]
    api.patch(f"api/uploads/{upload_id}", content=content, headers={"Upload-Offset": "0"})
    recording = wait_until_finished(
        api, f"api/recordings/{api.post('api/recordings', json={'clip': upload_id}).json()['id']}"
    )
    assert recording["state"] == "done"
    range_response = compose_stack.sign_in().get(f"{recording['page']}preview.mp4", headers={"Range": "bytes=4-7"})
    assert (range_response.status_code, range_response.content) == (206, b"ftyp")
    assert not [path for path in compose_stack.data_directory.glob("media/**") if path.is_file()]


def test_backup_of_running_compose_stack_restores_to_sqlite(compose_stack, tmp_path):
    compose_stack.run_command("backup", str(tmp_path / "backup"))
    sqlite_installation = Installation()
    sqlite_installation.environment = build_clean_environment(WATERLINE_DATA=tmp_path / "data")
    sqlite_installation.run_command("restore", str(tmp_path / "backup"))
    with serve_archive(tmp_path) as client:
        compose_stack.archived.assert_contents_intact(client)
