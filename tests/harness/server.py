"""Runs a real `waterline serve` on a free loopback port with a separate data directory, for benchmarks and tests."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import httpx2
import psutil


def wait_until[Result](
    condition: Callable[[], Result | None], timeout_seconds: float = 180, poll_interval_seconds: float = 0.02
) -> Result:
    """Poll `condition` until it returns a truthy value, and return that value.

    Raises TimeoutError after `timeout_seconds`.
    """
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition!r} was still falsy after timeout_seconds={timeout_seconds}")
        time.sleep(poll_interval_seconds)
    return result


def find_free_port() -> int:
    """Return a loopback TCP port that is currently unused."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def build_clean_environment(**variables: object) -> dict[str, str]:
    """Return os.environ without WATERLINE_* and DJANGO_* variables, updated with `variables`.

    The removal prevents a developer's settings from selecting a real database or broker.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("WATERLINE_", "DJANGO_"))}
    return inherited | {name: str(value) for name, value in variables.items()}


class Installation:
    """The base class for controlling an installation through its command line, database and HTTP interface."""

    url: str
    password: str  # the admin's
    data_directory: Path
    environment: dict[str, str]

    def query_rows(self, query: str) -> list[Any]:
        """Run the SQL `query` on the installation's database, and return all rows."""
        raise NotImplementedError

    def run_command(self, *command: str) -> None:
        """Run a `waterline` subcommand. Raises CalledProcessError if it fails."""
        subprocess.run([sys.executable, "-m", "webapp", *command], env=self.environment, check=True)

    def create_api_client(self, name: str = "admin") -> httpx2.Client:
        """Create an API token for the user `name`, and return an HTTP client that sends it."""
        with closing(self.sign_in(name)) as client:
            secret = re.findall(r'id="secret">([^<]+)', client.post("tokens/", data={"name": "A program"}).text)[0]
        return httpx2.Client(
            base_url=self.url, timeout=60, trust_env=False, headers={"Authorization": f"Bearer {secret}"}
        )

    def run_python(self, code: str) -> None:
        """Run `code` in the installation's Django shell."""
        self.run_command("shell", "-v0", "-c", code)

    def add_analyst(self, name: str) -> None:
        """Create the analyst `name` in a new team, with the admin's password."""
        with closing(self.sign_in()) as admin_client:
            form = dict.fromkeys(("password1", "password2"), self.password) | {"username": name, "role": "analyst"}
            assert admin_client.post("admin/accounts/user/add/", data=form).is_redirect

    def sign_in(self, name: str = "admin") -> httpx2.Client:
        """Return an HTTP client with a session and a CSRF token for the user `name`."""
        client = httpx2.Client(base_url=self.url, timeout=60, trust_env=False)
        form = {"username": name, "password": self.password}
        client.post("sign-in/", data=form, headers={"X-CSRFToken": client.get("sign-in/").cookies["csrftoken"]})
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        return client

    def wait_for_worker(self) -> psutil.Process:
        """Wait until a worker has registered, and return its process, which holds the models."""

        def list_ready_pids() -> list[int]:
            pids = (
                int(name.rpartition(":")[2])
                for (name,) in self.query_rows("SELECT name FROM jobs_worker ORDER BY seen_at DESC")
            )
            return [pid for pid in pids if psutil.pid_exists(pid)]

        return psutil.Process(wait_until(list_ready_pids)[0])


class Server(Installation):
    """An installation that runs `waterline serve` on SQLite."""

    def __init__(self, directory: Path, port: int = 0, **variables: object) -> None:
        """Start the server, and wait until it logs its URL and admin password.

        `variables` are environment variables.
        """
        self.data_directory, self.log_path = directory / "data", directory / "serve.log"
        self.environment = build_clean_environment(
            WATERLINE_DATA=self.data_directory, WATERLINE_TILE_URL="/tiles/{z}/{x}/{y}", **variables
        )
        self._command = [sys.executable, "-m", "webapp", "serve", "--port", str(port)]
        self.start()
        startup_match = wait_until(lambda: re.search(r"(http://\S+)\n.*password (\w+)", self.log_path.read_text()))
        self.url, self.password = startup_match.groups()

    def start(self) -> None:
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(self._command, env=self.environment, stdout=log, stderr=log)

    def query_rows(self, query: str) -> list[Any]:
        with closing(sqlite3.connect(self.data_directory / "waterline.sqlite3", timeout=30)) as database:
            return database.execute(query).fetchall()

    def interrupt(self) -> int:
        """Send SIGINT, wait for the server to exit, and return its exit code."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)
