import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

from restora import errors
from restora.errors import InputError
from restora.tasks.registry import TASKS
from restora_api.multipart import Form
from tests.clips import write_video
from tests.pictures import blurred_pair, encode
from tests.running import WAIT, Service

PHOTO = blurred_pair()[0]


@pytest.mark.parametrize("task", TASKS)
def test_the_example_works(service, tmp_path, task):
    operation = service.http.get("/openapi.json").json()["paths"][f"/v1/{task}"]["post"]
    properties = operation["requestBody"]["content"]["multipart/form-data"]["schema"]["properties"]
    examples = {name: field.get("example", "") for name, field in properties.items()}
    fields = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in examples.items()
        if value != []
    }
    headers = {parameter["name"]: parameter["example"] for parameter in operation["parameters"]}
    files = {
        "image": encode(PHOTO),
        "images": [encode(PHOTO)] * 2,
        "video": write_video(tmp_path / "a.mp4", [PHOTO] * 5).read_bytes(),
    }
    first = TASKS[task].files[0].name
    assert service.post(task, headers, **fields | {first: files[first]}).json()["status"] == "succeeded"


def test_outputs_error_codes_and_the_metadata_filter_are_typed(service):
    document = service.http.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    assert schemas["Job"]["discriminator"]["mapping"].keys() == TASKS.keys()
    assert schemas["DehazeJob"]["properties"]["output"]["anyOf"][0]["$ref"].endswith("/DehazeOutput")
    assert schemas["DehazeOutput"]["required"] == ["haze_found", "strength"]
    codes = {kind.code for kind in vars(errors).values() if hasattr(kind, "retryable")}
    assert codes <= set(schemas["JobError"]["properties"]["code"]["enum"])
    assert "metadata.NAME" in [x["name"] for x in document["paths"]["/v1/jobs"]["get"]["parameters"]]


def test_an_error_has_its_field_as_data_whether_it_is_found_at_once_or_later(service):
    assert service.post("deblur", image=encode(PHOTO), motion='{"shift": [1]}').json()["field"] == "motion"
    assert service.post("dehaze", WAIT, image=encode(PHOTO)[:-2000]).json()["error"]["field"] == "image"


def test_schemathesis_finds_no_server_error(tmp_path, redis_url):
    with Service(tmp_path, redis_url=redis_url, max_wait_s=1) as api:
        api.start("api")
        api.await_ready("/healthz")
        document = api.http.get("/openapi.json").json()
        del document["paths"]["/readyz"]  # With no worker it is 503, as it should be.
        del document["paths"]["/v1/jobs/{id}/events"]  # With no worker, a stream never ends.
        for task in TASKS:  # A made-up webhook would have the service look up a stranger's host.
            del document["paths"][f"/v1/{task}"]["post"]["requestBody"]["content"]["multipart/form-data"][
                "schema"
            ]["properties"]["webhook"]
        (tmp_path / "openapi.json").write_text(json.dumps(document))
        options = (
            f"--url {api.url} --checks not_a_server_error --phases examples,fuzzing --max-examples 8 --seed 1"
        )
        command = [
            sys.executable,
            "-c",
            "from schemathesis import cli, serializer\n"
            "serializer.alias('application/offset+octet-stream', 'application/octet-stream')\n"
            "cli.schemathesis()",
            "run",
            "openapi.json",
        ]
        subprocess.run([*command, *options.split()], cwd=tmp_path, check=True)


def part(name, body, filename=None):
    named = b"" if filename is None else b'; filename="%s"' % filename
    return b'--x\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n' % (name, named, body)


def parsed(folder, body, step):
    form = Form("multipart/form-data; boundary=x", folder, {"images": lambda count: None})
    try:
        for start in range(0, len(body), step):
            form.write(body[start : start + step])
    finally:
        form.close()
    return form


@given(st.lists(st.binary(min_size=1, max_size=40), min_size=1, max_size=3), st.integers(1, 50))
def test_a_form_gives_its_files_whole_however_it_is_cut_up(tmp_path_factory, contents, step):
    body = (
        b"".join(part(b"images", content, b"../a b.png") for content in contents)
        + part(b"align", b"no")
        + b"--x--\r\n"
    )
    folder = tmp_path_factory.mktemp("form")
    form = parsed(folder, body, step)
    assert (form.complete, form.values) == (True, {"align": "no"})
    assert [(x.path.parent, x.name, x.path.read_bytes()) for x in form.uploads["images"]] == [
        (folder, "../a b.png", x) for x in contents
    ]


@settings(max_examples=200)
@given(st.integers(0, 150), st.integers(0, 9), st.binary(max_size=6))
def test_a_damaged_form_is_refused_or_writes_only_its_own_files(tmp_path_factory, at, removed, junk):
    body = part(b"images", b"abc", b"a.png") + part(b"align", b"no") + b"--x--\r\n"
    folder = tmp_path_factory.mktemp("form")
    with suppress(HTTPException, InputError):
        parsed(folder, body[:at] + junk + body[at + removed :], 16)
    assert {path.name for path in folder.iterdir()} <= {"images.0"}
