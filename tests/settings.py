"""Django settings for tests."""

import gc
import json
import os
import tempfile

gc.set_threshold(100_000)  # the default collects so often that it slows down imports and migrations

# Remove exported settings, so that tests never use the developer's data, database or broker.
for name in [name for name in os.environ if name.startswith("WATERLINE_")]:
    del os.environ[name]
_data_directory = tempfile.TemporaryDirectory(prefix="waterline-tests-")
os.environ |= {"WATERLINE_DATA": _data_directory.name, "WATERLINE_SECRET_KEY": "for tests"}
os.environ |= json.loads(os.getenv("CITY_FOR_TESTS", "{}"))  # from `python -m tests.compose`

from webapp.settings import *  # noqa: E402, F403

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):  # noqa: F405
    DATABASES["default"]["TEST"] = {"NAME": DATA / "tests.sqlite3"}  # noqa: F405 (threads can't share one in memory)
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Look up static files on request. Otherwise each test client indexes all of them when it loads the middleware.
WHITENOISE_AUTOREFRESH = True
