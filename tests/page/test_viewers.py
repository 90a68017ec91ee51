"""Looking at photos and videos, with a mouse, a keyboard and a phone."""

import io

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.clips import write_video
from tests.page.user import HAZY, PHONE, SHARP
from tests.pictures import decode, encode

VIDEOS = "[...document.querySelectorAll('video')]"


def is_in_window(user, selector):
    """Whether all of it is in sight, with nothing over it."""
    expect(user[selector]).to_be_in_viewport(ratio=0.99)
    return user[selector].evaluate(
        """node => {
            const { x, y, width, height } = node.getBoundingClientRect();
            return node.contains(document.elementFromPoint(x + width / 4, y + height - 4));
        }"""
    )


def test_dragging_looks_round_until_drawing_is_entered_and_a_stroke_can_be_undone(visit, idle):
    user, asked = visit(idle, "ann"), []
    user.page.on("request", lambda sent: asked.append(sent.url))
    user.pick("Deblur")
    user.drop({"wide.jpg": encode(SHARP[:48].repeat(24, 0).repeat(24, 1), "JPEG")})
    # The picture on the screen is smaller than the photo, and a stroke is still in the photo's pixels.
    expect(user["photo-viewer img"]).to_have_js_property("naturalWidth", 2560)
    shift = user["[aria-label^='Shift ']"]
    user["#draw"].click()
    scale = 3072 / user[".canvas"].bounding_box()["width"]
    user.drag(30, -12)
    fitted = [float(x.input_value()) for x in shift.all()]
    assert fitted == pytest.approx([30 * scale, -12 * scale], abs=0.2)
    user["#zoom"].click()
    expect(user["photo-viewer img"]).to_have_js_property("naturalWidth", 3072)
    user.drag(20, 10)
    assert [float(x.input_value()) for x in shift.all()] == [20, 10]
    user.button("Undo").click()
    user.page.keyboard.press("Escape")

    before = user[".viewport"].evaluate("node => node.scrollLeft")
    user.drag(-50, 0)
    assert user[".viewport"].evaluate("node => node.scrollLeft") == before + 50
    assert [float(x.input_value()) for x in shift.all()] == fitted
    user.drop({"next.png": HAZY})
    expect(shift.first).to_have_value("")  # The motion was that of the other photo.
    assert not any("65500" in url for url in asked)


@pytest.mark.parametrize(("codec", "pixels"), [("libx265", "yuv420p10le"), ("prores_ks", "yuv422p10le")])
def test_a_video_that_the_browser_cannot_play_is_played_from_a_copy(visit, idle, tmp_path, codec, pixels):
    frames = [np.full((48, 64, 3), 40 * second, np.uint8) for second in range(7) for _ in range(5)]
    options = {"x265-params": "log-level=none"} if codec == "libx265" else {"profile": "0"}
    clip = write_video(tmp_path / "a.mov", frames, range(0, 210, 6), None, codec, options, 90, pix_fmt=pixels)
    user = visit(idle, "ann")
    user.drop({"a.mov": clip.read_bytes()})
    user.sees("#copy-note", "copy")
    expect(user["video"]).to_have_js_property("videoHeight", 64)
    user.page.get_by_role("slider", name="Position").fill("4.7")
    user.button("Play").click()
    # It plays on into the copy's second window.
    user.until("document.querySelector('[aria-label=Position]').value > 5.1")
    user.button("Pause").click()
    user.page.get_by_role("slider", name="Position").fill("6.5")
    expect(user[".timeline"]).to_have_attribute("aria-busy", "false")
    shown = decode(user["video"].screenshot())
    assert shown[len(shown) // 2, shown.shape[1] // 2, :3] == pytest.approx([240] * 3, abs=6)


def test_a_clip_is_trimmed_previewed_and_then_run_and_plays_in_step_on_a_phone(visit, service, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [decode(HAZY)[:144]] * 24, range(0, 240, 10))
    user = visit(service, "any", **PHONE)  # With a key, the page must fetch videos and downloads itself.
    user.pick("Dehaze")
    user.drop({"a.mp4": clip.read_bytes()})
    user.page.get_by_role("slider", name="Start of the part").fill("1")
    user.page.get_by_role("slider", name="End of the part").fill("7")
    expect(user["#trim"]).to_have_text("0:01.0 – 0:07.0")  # noqa: RUF001
    user.run("#preview")
    user.sees("#stage", "This is a quick preview")
    assert service.job(user.job_id)["output"]["frames"] == 9
    user.page.get_by_role("slider", name="End of the part").fill("6")
    user.button("Use its settings").click()
    expect(user["#trim"]).to_contain_text("0:07.0")
    expect(user["#run"]).to_have_text("Dehaze in full")
    user.run()
    expect(user["#drafts"]).to_have_count(0)
    name, content = user.download()
    with av.open(io.BytesIO(content)) as result:
        assert (name, result.streams.video[0].frames) == ("a.dehazed.mp4", 18)

    expect(user["video"]).to_have_count(2)
    assert [video.bounding_box()["width"] for video in user["video"].all()] == [336, 336]
    user.button("Play").click()
    user.until(f"(([a, b]) => b > 0.5 && Math.abs(a - 1 - b) < 0.05)({VIDEOS}.map(x => x.currentTime))")
    user.button("After").click()
    user["#enlarge"].click()
    user.page.set_viewport_size({"width": 740, "height": 360})
    assert user["figure:not([hidden]) video"].bounding_box()["width"] > 700


def test_on_a_phone_the_photo_and_the_run_button_are_above_the_fold(visit, service):
    user = visit(service, **PHONE)
    user.pick("Dehaze")
    user["details.group"].last.scroll_into_view_if_needed()
    user.drop({f"{'a very long name ' * 9}.png": HAZY})
    assert is_in_window(user, ".canvas")
    assert is_in_window(user, "#run")
    user.run()
    assert is_in_window(user, ".canvas")
    assert is_in_window(user, "#download")
    user["#command summary"].tap()
    assert user.page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_keyboard_alone_runs_a_job_in_the_dark_and_all_of_it_fits_1366_by_650(visit, service):
    user = visit(service, color_scheme="dark")
    user.drop({"a.png": HAZY})

    def tab_to(selector):
        for _ in range(80):
            user.page.keyboard.press("Tab")
            if user.page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab never reaches {selector}.")

    tab_to("#tasks input")
    for _ in range(3):
        user.page.keyboard.press("ArrowRight")
    user.is_on("Dehaze")
    tab_to("#run")
    user.page.keyboard.press("Enter")
    expect(user["photo-viewer img"]).to_have_count(2)
    assert all(is_in_window(user, selector) for selector in ("#download", ".canvas", "#zoom", "#run"))
    user["#download"].focus()
    tab_to(".divider")
    for key, share in (("Home", 0), ("End", 1), ("PageDown", 0.9)):
        user.page.keyboard.press(key)
        canvas, divider = user[".canvas"].bounding_box(), user[".divider"].bounding_box()
        assert (divider["x"] + 16 - canvas["x"]) / canvas["width"] == pytest.approx(share, abs=0.01)
    assert decode(user.page.screenshot())[:40].mean() < 60
