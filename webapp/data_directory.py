"""The data directory, which contains the database, the stored files and the secret key."""

import fcntl
import os
import secrets
from pathlib import Path


def get_data_directory() -> Path:
    """Return the absolute path of WATERLINE_DATA, which defaults to ./data."""
    return Path(os.getenv("WATERLINE_DATA") or "data").expanduser().resolve()


def prepare_data_directory() -> None:
    """Create the data directory and the secret key, if they do not exist."""
    get_data_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not read_secret("secret_key"):
        with (get_data_directory() / "secret_key.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # several processes may start at once
            write_secret("secret_key", read_secret("secret_key") or secrets.token_urlsafe(50))


def read_secret(name: str) -> str:
    """Return the secret `name` from the data directory, or an empty string if there is none."""
    path = get_data_directory() / name
    return path.read_text().strip() if path.exists() else ""


def write_secret(name: str, secret: str) -> None:
    """Write the secret `name` atomically, readable only by its owner."""
    path = get_data_directory() / f"{name}.new"
    path.touch(mode=0o600)
    path.write_text(secret)
    path.replace(get_data_directory() / name)
