import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from restora.tasks.registry import TASKS
from tests.clips import write_video
from tests.pictures import blurred_pair, decode, encode
from tests.running import clean_environment, eventually, free_port, restora

PIXELS = blurred_pair(48, 64)[0]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "photos/deep").mkdir(parents=True)
    for name, content in (
        ("a.png", encode(PIXELS)),
        ("bad\x1b.png", b"no"),
        ("deep/[b].avif", encode(PIXELS, "AVIF")),
    ):
        (tmp_path / "photos" / name).write_bytes(content)
    return tmp_path / "photos"


@pytest.mark.parametrize("remote", [False, True])
def test_a_bad_file_stops_no_batch_and_a_rerun_skips_what_is_done(photos, service, tmp_path, remote):
    (tmp_path / "motion.json").write_text('{"shift": [4, 0]}', "utf-16")
    command = [
        "deblur",
        "photos",
        "-o",
        "out",
        "--motion",
        "motion.json",
        "--no-refine",
        *["--url", service.url] * remote,
    ]
    first = restora(*command, "--json", "--artifacts")
    reports = {line["input"]: line for line in map(json.loads, first.stdout.splitlines())}
    assert (first.returncode, first.stderr) == (1, "")
    assert reports["photos/bad\x1b.png"]["error"]["code"] == "invalid_input"
    assert reports["photos/bad\x1b.png"]["error"]["field"] == "image"
    assert reports["photos/a.png"]["output"]["motion"]["shift"] == [4, 0]
    made = sorted(str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*.*"))
    assert made == ["a.png", "a.png.motion.png", "deep/[b].jpg", "deep/[b].jpg.motion.png"]

    (tmp_path / "out/a.png").write_bytes(b"edited")
    second = restora(*command)
    assert (second.stdout.count("skipped"), (tmp_path / "out/a.png").read_bytes()) == (2, b"edited")
    assert "photos/bad?.png failed. image: this is not an image" in second.stderr
    if remote:
        (photos / "bad\x1b.png").unlink()
        assert restora(*command, "--overwrite").returncode == 0
        assert decode((tmp_path / "out/a.png").read_bytes()).shape == PIXELS.shape


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("dehaze photos --strength 2", 2, "--strength: input should be less"),
        ("dehaze photos/a.png -o photos/a.png --overwrite", 2, "would replace the input"),
        ("dehaze photo.jpg", 2, "photo.jpg does not exist"),
        ("classify photos", 2, "--model objects"),
        ("dehaze photos --url localhost:8000", 2, "must start with http"),
        ("dehaze photos --url http://127.0.0.1:CLOSED", 3, "does not answer"),
    ],
)
def test_a_wrong_command_ends_with_its_cure(photos, arguments, status, message):
    ended = restora(*arguments.replace("CLOSED", str(free_port())).split())
    assert (ended.returncode, message in ended.stderr) == (status, True)


@pytest.mark.parametrize("task", TASKS)
def test_help_has_examples_and_every_field(task, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = restora(task, "--help").stdout
    assert f"restora {task} " in text.partition("Examples")[2]
    for name in TASKS[task].params.model_fields.keys() - {"webhook", "output_url"} | {
        x.name for x in TASKS[task].files[1:]
    }:
        assert f"--{name.replace('_', '-')}" in text


def test_a_terminal_gets_a_bar_and_ctrl_c_cancels_the_job(photos, service, tmp_path):
    write_video(tmp_path / "long.mp4", [PIXELS] * 4000)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "restora", "stabilize", "long.mp4", "--url", service.url]
    with subprocess.Popen(command, env=clean_environment() | {"TERM": "xterm"}, stderr=theirs) as process:
        try:
            shown = bytearray()
            eventually(lambda: shown.extend(os.read(ours, 4096)) or b"long.mp4: running" in shown)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()  # It would block for good once its unread terminal is full.
    assert service.http.get("/v1/jobs?task=stabilize").json()["jobs"][0]["status"] == "cancelled"
    assert {path.name for path in tmp_path.iterdir()} == {"photos", "long.mp4"}
