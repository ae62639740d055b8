"""Creates an archive of a small data directory with one record of each type, and of its backup."""

import json
import re
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from PIL import Image

from tests.factories.common import SAMPLES, encode_image
from tests.factories.tank import render_stereo_videos
from tests.harness.archives import PASSWORD, export_contents
from tests.harness.server import Server, wait_until

_SET_PASSWORD_SCRIPT = """
from webapp.accounts.models import User
admin = User.objects.get(); admin.set_password({!r}); admin.save()
"""


def make_photo_upload(name):
    """Return the multipart `files` for the sample photo `name`, reduced to at most 640 px."""
    image = Image.open(SAMPLES.parent / name)
    image.thumbnail((640, 640))
    return {"photo": (Path(name).name, encode_image(image, quality=70))}


def populate_installation(server, directory):
    """Create one record of each type on `server`, wait for the jobs, and return the exported contents."""
    api, web_client = server.create_api_client(), server.sign_in()

    def post_api(url, **options):
        return api.post(f"api/{url}", **options).raise_for_status().json()

    settings = {
        "gauge": {"staffs": [{"base_elevation": 20, "highest": 1}], "rating": {"table": [[0, 0], [1, 9]]}},
        "meter": {"serial": "0007", "unit": "m3"},
        "plane": {"width_cm": 207, "height_cm": 171},
        "tank": {"width_cm": 40, "length_cm": 20, "height_cm": 25},
    }
    site_ids = {
        kind: post_api("sites", json={"name": f"Cañada {kind}", "kind": kind, "settings": site_settings})["id"]
        for kind, site_settings in settings.items()
    }
    post_api("rules", json={"name": "High", "watch": "above", "site_id": site_ids["gauge"], "threshold": 0.01})
    for name in ("gauge/e-type.jpg", "meter/drums.jpg", "plane/board.jpg", "tank/aquarium.jpg"):
        post_api(
            "photos",
            files=make_photo_upload(name),
            data={"site": site_ids[name.split("/")[0]], "taken_at": datetime.now(UTC).isoformat()},
        )
    post_api(
        f"batches/{post_api('batches', json={'name': 'May'})['id']}/files", files=make_photo_upload("meter/needle.jpg")
    )
    csv_import = post_api(
        "imports", data={"holds": "readings"}, files={"file": ("old.csv", b"serial,date,value\n0007,2024-05-01,400")}
    )
    post_api(f"imports/{csv_import['id']}/rows")
    clip = render_stereo_videos(directory).top.read_bytes()
    upload_id = post_api("uploads", json={"name": "top.mp4", "size": len(clip)})["id"]
    api.patch(f"api/uploads/{upload_id}", content=clip, headers={"Upload-Offset": "0"})
    post_api("recordings", json={"clip": upload_id})
    web_client.post(
        "report/", files=make_photo_upload("flood/doors.jpg"), data={"when": "now", "latitude": 40.4, "longitude": -3.7}
    )
    wait_until(lambda: not server.query_rows("SELECT id FROM jobs_job WHERE finished_at IS NULL"))
    selected = re.findall(r'name="chosen" value="([^"]+)', web_client.get("review/?source=citizens").text)
    web_client.post("review/", data={"action": "accept", "pictures": "on", "chosen": selected})
    return export_contents(web_client)


with tempfile.TemporaryDirectory() as directory_name:
    server = Server(directory := Path(directory_name))
    try:
        (directory / "holdings.json").write_text(json.dumps(populate_installation(server, directory), indent=1))
    finally:
        server.interrupt()
    server.run_python(_SET_PASSWORD_SCRIPT.format(PASSWORD))
    with closing(sqlite3.connect(server.data_directory / "waterline.sqlite3", autocommit=True)) as database:
        database.executescript(
            "UPDATE jobs_job SET worker = ''; DELETE FROM jobs_worker; DELETE FROM operations_scheduler; VACUUM"
        )
    server.run_command("backup", str(directory / "backup"))
    with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "x:xz") as archive:
        for member in ("holdings.json", "backup", "data/waterline.sqlite3", "data/secret_key", "data/media"):
            archive.add(directory / member, member)
