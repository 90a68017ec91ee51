"""What the page says about results and errors."""

import io
import json
from pathlib import Path

import numpy as np
import pillow_heif
from playwright.sync_api import expect

from restora.tasks.registry import TASKS
from tests.page.user import HAZY, SHARP, payloads
from tests.parts import frame_of, gear
from tests.pictures import decode, encode

SAMPLES = Path(__file__).parents[2] / "samples"
SHOWN = {
    "enhance": "Applied deblur and dehaze",
    "analyze": "Motion of",
    "deblur": "PSNR",
    "dehaze": "Transmission",
    "fuse": "Edges kept",
    "stabilize": "Jitter",
    "classify": "Most like: 3",
}


def test_each_task_runs_its_sample_and_shows_what_it_declares(visit, service):
    user = visit(service)
    for name, task in TASKS.items():
        user[".brand"].click()
        user.pick(name.title())
        user["#sample"].click()
        user.sees("#stage", SHOWN[name])
        job = service.job(user.job_id)
        assert job["task"] == name
        expect(user["#artifacts button"]).to_have_count(len(job["artifacts"]))
        expect(user["#artifacts figure"]).to_have_count(
            len(job["artifacts"].keys() & task.page.captions.keys())
        )
        expect(user["#changed"]).to_have_count(0)
        if name in ("enhance", "analyze"):
            expect(user[".scores .label"]).to_have_text(["Blur", "Haze"])


def test_a_gallerys_verdicts_are_shown(visit, service):
    references = [("images", (f"gear{teeth}.png", encode(frame_of(gear(teeth))))) for teeth in (12, 18)]
    service.http.put("/v1/galleries/page-gears", files=references).raise_for_status()
    user = visit(service)
    user.pick("Classify")
    user["#field-gallery"].select_option("page-gears")
    frames = frame_of(gear(12, holes=(120, 240)), 0.2), frame_of(gear(12), np.pi / 3), SHARP
    user.drop({f"{index}.png": encode(frame) for index, frame in enumerate(frames)})
    user.start()
    expect(user["#batch .status"]).to_contain_text(["but it differs", "Either gear1", "None of these"])
    user["#batch a"].first.click()
    user.sees("#verdict", "does not fit its reference")
    user["#artifacts"].scroll_into_view_if_needed()
    expect(user["#artifacts img"]).to_have_count(2)
    service.http.delete("/v1/galleries/page-gears")


def test_an_unchanged_photo_is_not_compared_and_has_a_next_step(visit, service):
    user = visit(service)
    user.drop({"fine.png": (SAMPLES / "reference.png").read_bytes()})
    user.run()
    user.sees("#verdict", f"Left unchanged {service.job(user.job_id)['output']['unchanged']['reason']}")
    expect(user["photo-viewer img"]).to_have_count(1)
    expect(user[".divider"]).to_have_count(0)
    user.button("Draw the blur in Deblur").click()
    user.is_on("Deblur")
    user.sees("photo-viewer", "Drag along a streak")


def test_errors_name_the_pages_own_controls(visit, idle):
    user = visit(idle, "ann")
    user.drop({"a.png": HAZY})
    user["#options label:has-text('Choose')"].first.click()
    strength = user["[id='field-steps.dehaze.strength']"]
    for typed, advice in (("3", "enter a number from 0 to 1."), ("half", "enter a number.")):
        strength.fill(typed)
        user["#run"].click()
        expect(strength).to_be_focused()
        user.sees("#options", f"Strength: {advice}")
    strength.fill("")
    user["summary:has-text('Other files')"].click()
    user["#field-mask"].set_input_files(payloads({"mask.png": encode(SHARP)}))
    user["#run"].click()
    user.sees("#stage [role=alert]", "Mask: it is 128 wide and 96 high")
    expect(user["#field-mask"]).to_have_attribute("aria-invalid", "true")

    def call(module, function, *arguments):
        script = f"async (x) => {{ try {{ return (await import('./page/model/{module}.js')).{function}(...x) }} catch (error) {{ return error.message }} }}"  # noqa: E501
        return user.page.evaluate(script, arguments)

    whole, any_number = {"type": "integer", "min": 16}, {"type": "number"}
    assert [call("values", "parseNumber", whole, x) for x in ("1,024", "1.024", "1 024", " 1024 ")] == [
        1024
    ] * 4
    assert [call("values", "parseNumber", any_number, x) for x in ("-0,5", ",5", "1e-3")] == [
        -0.5,
        0.5,
        0.001,
    ]
    assert (
        call("values", "parseNumber", any_number, "2,900")
        == "This could mean two numbers. Enter 2900 or 2.9."
    )
    tasks = idle.http.get("/v1/page/setup", headers={"Authorization": "Bearer ann"}).json()["tasks"]
    for task, message, expected in (
        ("fuse", "images: a stack needs 2 or more frames. Repeat the field for each, or send a multi-page TIFF.",
         "A stack needs 2 or more frames. Add more frames, or choose a multi-page TIFF."),
        ("fuse", 'images[1] "send end_s.jpg": it does not show the same scene as images[0]. Send frames of one view.',
         "send end_s.jpg: it does not show the same scene as a.jpg. Use frames of one view."),
        ("deblur", "gyro: the log does not give its unit. Send gyro_units=rad/s or gyro_units=deg/s.",
         "Gyro log: the log does not give its unit. Set rad/s under “Gyro units” or deg/s under “Gyro units”."),
        ("stabilize", "end_s: this must be later than start_s.", "End: this must be later than “Start”."),
    ):  # fmt: skip
        variant = next(iter(tasks[task]["variants"].values()))
        error = {"message": message, "field": "any"}
        assert call("messages", "explain", error, variant, ["a.jpg", "b.jpg"]) == expected


def test_the_curl_command_gives_the_same_file_and_its_metrics_and_never_spoils_it(visit, service, tmp_path):
    name, deep = "a <b>'$(x)\";b,.heic", np.uint16(decode(HAZY)) * 257
    pillow_heif.from_bytes("RGB;16", deep.shape[1::-1], deep.tobytes()).save(heic := io.BytesIO(), quality=80)
    (tmp_path / name).write_bytes(heic.getvalue())
    (tmp_path / "clear.png").write_bytes(HAZY)
    user = visit(service)
    user.pick("Dehaze")
    user.drop({name: heic.getvalue()})
    user["#field-strength"].fill("0.7")
    user["#field-reference"].set_input_files(tmp_path / "clear.png")
    user.run()
    expect(user["#title"]).to_have_text(name)
    saved, content = user.download()
    finished = user.curl(tmp_path)
    assert json.loads(finished.stdout)["metrics"] == service.job(user.job_id)["metrics"] != {}
    assert (tmp_path / saved).read_bytes() == content

    for spoiled in (b"Refused at once.", HAZY[: len(HAZY) // 2]):  # The second fails only in the worker.
        (tmp_path / name).write_bytes(spoiled)
        failed = user.curl(tmp_path)
        assert failed.returncode
        assert "invalid_input" in failed.stdout + failed.stderr
        assert (tmp_path / saved).read_bytes() == content
