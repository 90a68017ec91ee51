import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.running import program

ROOT = Path(__file__).parent.parent


def resolved(folder):
    command = [program("docker-compose"), "--profile", "gpu", "config", "--format", "json"]
    return subprocess.run(
        command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True
    )


def test_compose_needs_its_secrets_and_builds_the_dockerfiles_targets(tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    for partial in ("RESTORA_API_KEYS=a", "REDIS_PASSWORD=b"):
        (tmp_path / ".env").write_text(partial)
        assert "set it in .env" in resolved(tmp_path).stderr
    (tmp_path / ".env").write_text("RESTORA_API_KEYS=a\nREDIS_PASSWORD=b\nRESTORA_RETENTION_S=60\n")
    services = json.loads(resolved(tmp_path).stdout)["services"]
    stages = re.findall(r"^FROM \S+ AS (\S+)", (ROOT / "docker/Dockerfile").read_text(), re.MULTILINE)
    for part in (service for name, service in services.items() if name != "redis"):
        assert part["build"]["target"] in stages
        assert (part["environment"]["RESTORA_RETENTION_S"], part["environment"]["RESTORA_REDIS_URL"]) == (
            "60",
            "redis://:b@redis:6379/0",
        )
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == [
        "127.0.0.1"
    ]
