"""The container files, as far as they can be checked without a Docker engine."""

import yaml

from tests.conftest import ROOT


def test_compose_persists_snapshots_and_publishes_only_on_loopback():
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
    mounts = dict(volume.split(":") for volume in compose["services"]["qdrant"]["volumes"])
    assert set(mounts.values()) == {"/qdrant/storage", "/qdrant/snapshots"}
    assert mounts.keys() == compose["volumes"].keys()
    ports = [port for service in compose["services"].values() for port in service["ports"]]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
