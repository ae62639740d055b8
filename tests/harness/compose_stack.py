"""Runs the Compose stack of docker-compose.yml as local processes. Only hosts, ports and directories differ."""

import json
import os
import re
import secrets
import signal
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg

from tests.harness import services
from tests.harness.server import Installation, build_clean_environment, find_free_port, wait_until
from tests.harness.services import Service, find_executable

COMPOSE_FILE = Path(__file__).parents[2] / "docker-compose.yml"


def load_compose_services(**variables: str) -> dict[str, Any]:
    """Return the services from `docker-compose config`, interpolated with `variables`. The operator's .env is not read.

    Raises ValueError with Compose's error output if the configuration is invalid.
    """
    command = [
        find_executable("docker-compose"),
        "--file=-",
        "--project-directory=/nonexistent",
        "--profile=gpu",
        "config",
        "--format=json",
    ]
    environment = {"PATH": os.environ["PATH"]} | variables
    process = subprocess.run(command, input=COMPOSE_FILE.read_text(), env=environment, capture_output=True, text=True)
    if process.returncode:
        raise ValueError(process.stderr)
    service_configs: dict[str, Any] = json.loads(process.stdout)["services"]
    return service_configs


class BackingServices:
    """PostgreSQL and Redis, started with the Compose file's commands on free loopback ports."""

    def __init__(self, directory: Path) -> None:
        self.ports = {default_port: find_free_port() for default_port in ("5432", "6379", "8000")}
        config_json = json.dumps(
            load_compose_services(POSTGRES_PASSWORD=secrets.token_hex(), REDIS_PASSWORD=secrets.token_hex())
        )
        config_json = re.sub(r"(?<=@)(postgres|redis)(?=:)|0\.0\.0\.0", "127.0.0.1", config_json)
        config_json = re.sub(r'(?<=[":])(5432|6379|8000)(?=["/])', lambda port: str(self.ports[port[0]]), config_json)
        self.service_configs = json.loads(config_json.replace('"/data"', json.dumps(str(directory / "data"))))
        database, redis = self.service_configs["postgres"], self.service_configs["redis"]
        self.postgres = services.create_postgres_service(
            directory, self.ports["5432"], database["command"], database["environment"]
        )
        self.redis = Service(
            [find_executable("redis-server"), *redis["command"][1:], "--bind", "127.0.0.1"], directory / "redis.log", {}
        )
        self.urls = {
            name: value for name, value in self.service_configs["web"]["environment"].items() if name.endswith("_URL")
        }

    def stop(self) -> None:
        self.redis.stop()
        self.postgres.stop(signal.SIGINT)


class ComposeStack(Installation):
    """An installation that runs the Compose stack's scheduler, web server and workers."""

    def __init__(
        self, directory: Path, workers: int = 1, restored_from: Path | None = None, **variables: object
    ) -> None:
        """Start all services and wait until they are healthy. `restored_from` is a backup to restore first."""
        self._directory, self.backing_services, self.data_directory = (
            directory,
            BackingServices(directory),
            directory / "data",
        )
        self.environment = build_clean_environment(
            **self.backing_services.service_configs["web"]["environment"], **variables
        )
        self.url = f"http://127.0.0.1:{self.backing_services.ports['8000']}/"
        self.services: dict[str, Service] = {}
        try:
            if restored_from:
                self.run_command("restore", str(restored_from))
            self._start_service("scheduler")
            wait_until(lambda: self.is_healthy("scheduler"))
            self.password = "".join(
                re.findall(r"with the password (\w+)", self.services["scheduler"].log_path.read_text())
            )
            for name in ("web", *(f"worker {index}" for index in range(workers))):
                self._start_service(name)
            wait_until(lambda: self.is_healthy("web"))
        except BaseException:
            self.stop()
            raise

    def is_healthy(self, name: str) -> bool:
        """Return whether the Compose health check of the service `name` passes."""
        service_config = self.backing_services.service_configs[name]
        _, executable, *arguments = service_config["healthcheck"]["test"]
        environment = self.environment | service_config["environment"]
        return (
            subprocess.run([find_executable(executable), *arguments], env=environment, capture_output=True).returncode
            == 0
        )

    def query_rows(self, query: str) -> list[Any]:
        with closing(psycopg.connect(self.environment["WATERLINE_DATABASE_URL"])) as database:
            return database.execute(query.encode()).fetchall()

    def stop(self) -> None:
        for service in self.services.values():
            service.stop()
        self.backing_services.stop()

    def _start_service(self, name: str) -> None:
        command = [find_executable("waterline"), *self.backing_services.service_configs[name.split()[0]]["command"]]
        self.services[name] = Service(command, self._directory / f"{name}.log", self.environment)
