"""Runs PostgreSQL, Redis and an S3 server on free loopback ports, each in a separate directory."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from tests.harness.server import find_free_port, wait_until


def find_executable(name: str) -> str:
    """Return the path of the executable `name`, or raise FileNotFoundError.

    Besides PATH, this searches Debian's PostgreSQL directories and those where `.ci/run` installs tools.
    """
    directories = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin")),
        Path(sys.executable).parent,
        Path(sys.prefix, "tools/bin"),
    ]
    if executable_path := shutil.which(name, path=os.pathsep.join([*map(str, directories), os.environ["PATH"]])):
        return executable_path
    raise FileNotFoundError(f"Executable {name!r} was not found. .ci/run shows how to install it.")


class Service:
    """A subprocess that can be stopped, killed and restarted. Its output is appended to a log file."""

    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str], user: str | None = None
    ) -> None:
        self.command, self.log_path, self._environment, self._user = command, log, environment, user
        self.start()

    def start(self) -> None:
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                self.command, env=self._environment, stdout=log, stderr=log, user=self._user, cwd=self.log_path.parent
            )

    def stop(self, stop_signal: signal.Signals = signal.SIGTERM) -> None:
        """Send `stop_signal`, and wait up to 60 seconds for the process to exit."""
        self.process.send_signal(stop_signal)
        self.process.wait(60)

    def list_process_tree(self) -> list[psutil.Process]:
        """Return the process and all of its descendants."""
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self) -> None:
        """Kill the process and all of its descendants, as when a container is killed."""
        for process in self.list_process_tree():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


def is_listening(port: int) -> bool:
    """Return whether the loopback `port` accepts TCP connections."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def create_postgres_service(
    directory: Path, port: int, command: Sequence[str], environment: Mapping[str, str]
) -> Service:
    """Initialize and start PostgreSQL from its Docker image's POSTGRES_* variables in `environment`. Return the
    service.

    PostgreSQL refuses to run as root, so under root it runs as the user `postgres`.
    """
    user = "postgres" if os.geteuid() == 0 else None
    name = environment["POSTGRES_USER"]
    service_directory = directory / "postgres"
    service_directory.mkdir()
    (service_directory / "password").write_text(environment["POSTGRES_PASSWORD"])
    if user:
        directory.chmod(0o711)
        shutil.chown(service_directory, user)
    postgres_environment = {
        "PGDATA": str(service_directory / "data"),
        "PGHOST": "127.0.0.1",
        "PGPORT": str(port),
        "PGUSER": name,
    }
    postgres_environment["PGPASSWORD"] = environment["POSTGRES_PASSWORD"]
    initdb_command = [
        find_executable("initdb"),
        f"--username={name}",
        "--pwfile=password",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
    ]
    subprocess.run(
        [*initdb_command, "--no-sync"],
        env=postgres_environment,
        user=user,
        cwd=service_directory,
        check=True,
        capture_output=True,
    )
    loopback_options = ["-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="]
    service = Service(
        [find_executable(command[0]), *command[1:], *loopback_options],
        service_directory / "log",
        postgres_environment,
        user,
    )
    wait_until(
        lambda: (
            subprocess.run(
                [find_executable("createdb"), name], env=postgres_environment, capture_output=True
            ).returncode
            == 0
        ),
        60,
    )
    return service


def create_s3_service(directory: Path) -> tuple[Service, dict[str, str]]:
    """Start SeaweedFS and create a bucket. Return the service and the environment variables that select the bucket."""
    import boto3

    (service_directory := directory / "s3").mkdir()
    aws_variables = {
        "AWS_ACCESS_KEY_ID": "waterline",
        "AWS_SECRET_ACCESS_KEY": os.urandom(16).hex(),
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    ports = {
        f"{component}.port{suffix}": find_free_port()
        for component in ("master", "volume", "filer", "s3")
        for suffix in ("", ".grpc")
    }
    command = [
        find_executable("weed"),
        "server",
        "-s3",
        f"-dir={service_directory}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-volume.max=20",
    ]
    command += ["-master.volumeSizeLimitMB=64", "-master.telemetry=false", "-s3.port.iceberg=0"]
    service = Service(
        [*command, *(f"-{name}={port}" for name, port in ports.items())], service_directory / "log", aws_variables
    )
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    wait_until(lambda: is_listening(ports["s3.port"]), 60)
    credentials = {name.lower(): value for name, value in aws_variables.items() if "KEY" in name}
    boto3.client("s3", "us-east-1", endpoint_url=endpoint, **credentials).create_bucket(Bucket="waterline")
    return service, aws_variables | {"WATERLINE_S3_BUCKET": "waterline", "WATERLINE_S3_ENDPOINT": endpoint}
