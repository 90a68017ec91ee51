"""A task that is registered once has a route, a command and a client call."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from restora import ApiError, Client
from restora.tasks.registry import TASKS
from tests.pictures import blurred_pair, decode, encode
from tests.running import Service, clean_environment
from tests.tasks import toy_task

RESTORA = [sys.executable, "-P", toy_task.__file__]
PHOTO = blurred_pair(24, 32)[0]


def test_the_toy_task_is_short():
    assert len(Path(toy_task.__file__).read_text().splitlines()) < 60


def test_it_has_a_command(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(PHOTO))
    subprocess.run(
        [*RESTORA, "dim", tmp_path / "a.png", "--divisor", "3"], env=clean_environment(), check=True
    )
    np.testing.assert_array_equal(decode((tmp_path / "a.dimmed.png").read_bytes()), PHOTO // 3)


def test_it_has_a_route_a_schema_and_a_client_call(tmp_path, redis_url, monkeypatch):
    monkeypatch.setitem(TASKS, "dim", toy_task.DIM)
    with Service(tmp_path, redis_url=redis_url) as service, Client(service.url, trust_env=False) as client:
        for part in (["api"], ["worker", "--tasks", "dim"]):
            service.processes.append(
                psutil.Popen([*RESTORA, *part], env=clean_environment(**service.settings))
            )
        service.await_ready()
        job = client.run("dim", encode(PHOTO))
        assert job.output == {"brightest": PHOTO.max()}
        np.testing.assert_array_equal(decode(client.read(job)), PHOTO // 2)
        with pytest.raises(ApiError) as refused:
            client.submit("dim", encode(PHOTO), divisor=0)
        assert (refused.value.code, refused.value.field) == ("invalid_input", "divisor")

        document = service.http.get("/openapi.json").json()
        for_page = service.http.get("/v1/page/setup").json()["tasks"]["dim"]
        assert for_page["takes"] == "A bright photo"
        assert "divisor" in [field["name"] for field in for_page["variants"]["photo"]["fields"]]
        assert document["components"]["schemas"]["DimOutput"]["required"] == ["brightest"]


def test_every_choice_among_words_is_taken_in_any_letter_case():
    checked = set()
    for task in (variant for each in TASKS.values() for variant in each.variants):
        for name, schema in task.params.model_json_schema()["properties"].items():
            for word in schema.get("anyOf", [schema])[0].get("enum", ()):
                assert getattr(task.params.model_validate({name: word.upper()}), name) == word, (
                    task.name,
                    name,
                )
                checked.add(name)
    assert checked >= {"format", "codec", "borders", "framing"}
