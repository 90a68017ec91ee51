"""The page, in a real browser."""

import base64
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter
from playwright.sync_api import expect

from restora.tasks.registry import TASKS
from tests.clips import write_video
from tests.pictures import blurred_pair, decode, encode, hazy
from tests.running import Service, eventually

SAMPLES = Path(__file__).parents[2] / "samples"
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def choose(page, task):
    page.locator("#tasks label", has_text=task).click()


def give(page, name, content):
    expect(page.locator("#tasks input")).to_have_count(len(TASKS))
    page.set_input_files("#files", {"name": name, "mimeType": "", "buffer": content})


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return download.value.suggested_filename, Path(download.value.path()).read_bytes()


@pytest.mark.parametrize(
    ("task", "shown", "artifacts"),
    [
        ("Enhance", "Applied deblur and dehaze", 4),
        ("Analyze", "Advised: deblur", 0),
        ("Deblur", "PSNR", 1),
        ("Dehaze", "Done", 2),
        ("Fuse", "Edges kept", 1),
        ("Stabilize", "Jitter", 1),
        ("Classify", "Most like: 3", 0),
    ],
)
def test_each_sample_gives_a_result_and_its_curl_command_works(visit, tmp_path, task, shown, artifacts):
    page = visit()
    choose(page, task)
    page.click("#sample")
    expect(page.locator("#result")).to_contain_text(shown)
    expect(page.locator("#artifacts img")).to_have_count(artifacts)
    name, content = downloaded(page)
    page.click("#command summary")
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    script = f"export no_proxy='*'; {page.inner_text('#curl')}"
    printed = subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True, capture_output=True).stdout
    if task in ("Analyze", "Classify"):
        assert json.loads(printed)["output"] == json.loads(content)
    else:
        assert (tmp_path / f"result{Path(name).suffix}").stat().st_size == pytest.approx(
            len(content), rel=0.05
        )


def test_a_photo_with_no_motion_data_shows_its_defocus(visit):
    page, sharp = visit(), Image.open(SAMPLES / "reference.png").convert("RGB")
    choose(page, "Deblur")
    give(page, "soft.png", encode(np.array(sharp.filter(ImageFilter.GaussianBlur(2.5)))))
    page.click("#run")
    expect(page.locator("#metrics")).to_contain_text("Defocus")
    expect(page.locator("#artifacts")).to_contain_text("The estimated blur")


def test_a_drag_gives_the_motion_in_the_photos_pixels_at_any_zoom(visit):
    page = visit()
    choose(page, "Deblur")
    give(page, "wide.png", encode(blurred_pair(200, 400)[0].repeat(6, 0).repeat(6, 1)))
    for _ in range(2):
        expect(page.locator("#draw-hint")).to_be_visible()
        box, scale = (
            page.locator("#viewport").bounding_box(),
            2400 / page.locator("#picture").bounding_box()["width"],
        )
        page.mouse.move(x := box["x"] + 200, y := box["y"] + 100)
        page.mouse.down()
        page.mouse.move(x + 30, y - 12, steps=3)
        page.mouse.up()
        assert json.loads(page.input_value("#field-motion"))["shift"] == pytest.approx(
            [30 * scale, -12 * scale], abs=0.2
        )
        assert page.input_value("#field-motion") in page.text_content("#curl")
        page.click("#zoom")
    assert scale == 1


def test_the_keyboard_alone_runs_a_sample_and_moves_the_divider_in_the_dark(visit):
    page = visit(color_scheme="dark")
    expect(page.locator("#tasks input")).to_have_count(len(TASKS))
    for key in ("Tab", "Tab", *["ArrowRight"] * 3, "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#split")).to_be_focused()
    edges = []
    for key in ("Home", "End", "PageDown"):
        page.keyboard.press(key)
        edges.append(
            page.evaluate(
                "parseFloat(after.style.clipPath.split(' ').at(-1).replace('inset(', '')) / after.width"
            )
        )
    assert edges == pytest.approx([0, 1, 0.9], abs=0.01)
    assert decode(page.screenshot())[:40].mean() < 60


def test_a_phone_needs_no_sideways_scrolling(visit):
    page = visit(**PHONE)
    choose(page, "Deblur")
    page.click("#sample")
    expect(page.locator("#artifacts img")).to_have_count(1)
    for control in ("#zoom", "#more summary", "#command summary"):
        page.tap(control)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_videos_play_in_step(visit):
    page = visit()
    choose(page, "Stabilize")
    page.click("#sample")
    expect(page.locator("#artifacts img")).to_have_count(1)
    times = "[...document.querySelectorAll('video')].map(video => video.currentTime)"
    page.locator("#time").fill("250")
    assert page.evaluate(times) == pytest.approx([0.5, 0.5], abs=0.02)
    page.click("#play")
    eventually(lambda: min(both := page.evaluate(times)) > 1 and max(both) - min(both) < 0.04, 30)


def test_a_task_for_both_kinds_of_file_shows_the_fields_for_a_video(visit, tmp_path):
    page = visit()
    give(page, "a.mp4", write_video(tmp_path / "a.mp4", [hazy(blurred_pair(192, 256)[1])] * 6).read_bytes())
    expect(page.locator("#field-format option")).to_have_text(["Default", "mp4", "mov"])
    expect(page.locator("#field-kernel")).to_have_count(0)
    page.fill("#field-steps", "dehaze")
    page.click("#run")
    expect(page.locator("#headline")).to_have_text("Applied dehaze")
    assert downloaded(page)[0] == "a-enhance.mp4"
    assert "-F video=@a.mp4" in page.text_content("#curl")


def test_a_tiff_is_shown_and_its_name_stays_text(visit, tmp_path):
    page, name = visit(), "a <b>'$(x)\";b,.tif"
    Image.open(SAMPLES / "hazy.jpg").save(tmp_path / name)
    choose(page, "Dehaze")
    give(page, name, (tmp_path / name).read_bytes())
    page.click("#run")
    expect(page.locator("#artifacts img")).to_have_count(2)
    assert page.evaluate("[before.naturalWidth, after.naturalWidth]") == [560, 560]
    assert (page.inner_text("#chosen"), downloaded(page)[1][:2]) == (name, b"II")
    subprocess.run(
        ["bash", "-ec", f"export no_proxy='*'; {page.text_content('#curl')}"], cwd=tmp_path, check=True
    )
    assert Image.open(tmp_path / "result.tif").size == (560, 378)


def test_errors_come_in_plain_words_beside_their_field(visit):
    page = visit()
    choose(page, "Dehaze")
    page.click("#run")
    expect(page.locator("#error")).to_contain_text("A hazy photo is needed first")
    give(page, "notes.jpg", b"Not a photo.")
    expect(page.locator("#error")).to_contain_text("This is not an image")
    give(page, "hazy.jpg", (SAMPLES / "hazy.jpg").read_bytes())
    page.fill("#field-strength", "3")
    page.click("#run")
    expect(page.locator("#error")).to_contain_text("Strength: input should be less than or equal to 1")
    expect(page.locator("#field-strength")).to_have_attribute("aria-invalid", "true")


def test_a_dropped_video_picks_its_task_and_its_job_can_be_cancelled(visit, service, tmp_path):
    page = visit()
    expect(page.locator("#tasks input")).to_have_count(len(TASKS))
    choose(page, "Fuse")
    video = write_video(tmp_path / "long.mp4", [blurred_pair(96, 128)[0]] * 3000).read_bytes()
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(bytes), x => x.charCodeAt(0))], "long.mp4"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    page.evaluate(drop, base64.b64encode(video).decode())
    expect(page.locator("#run")).to_have_text("Stabilize")
    page.click("#run")
    eventually(lambda: page.evaluate("progress.value > 0 && stage.textContent === 'Working'"))
    page.click("#cancel")
    expect(page.locator("#run")).to_be_enabled()
    eventually(
        lambda: service.http.get("/v1/jobs?task=stabilize").json()["jobs"][0]["status"] == "cancelled", 20
    )


def test_the_key_is_asked_for_until_it_is_right(visit, tmp_path, redis_url):
    with Service(tmp_path, redis_url=redis_url, api_keys="right") as api:
        api.start("api")
        api.await_ready("/healthz")
        page = visit(api.url)
        for key, hint in (("wrong", "Its operator has one"), ("right", "not accepted")):
            expect(page.locator("#key-hint")).to_contain_text(hint)
            page.fill("#key", key)
            page.keyboard.press("Enter")
        page.click("#sample")
        expect(page.locator("#stage")).to_have_text("Waiting for a worker")
        assert "$RESTORA_API_KEY" in page.text_content("#curl")
        assert "right" not in page.text_content("#curl")
    expect(page.locator("#stage")).to_have_text("Waiting for the service to answer")
