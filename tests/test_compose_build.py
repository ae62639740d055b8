"""Tests the image build configuration in docker-compose.yml."""

from collections import Counter

import yaml

from tests.factories.common import ROOT


def test_each_image_is_built_by_one_service_and_never_pulled():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"].values()
    build_counts = Counter(service["image"] for service in services if "build" in service)
    assert build_counts == {"waterline": 1, "waterline-gpu": 1}
    assert {service["pull_policy"] for service in services if service["image"] in build_counts} == {"never"}
