"""What the page makes of the files that are dropped on it."""

import io
import json
import re
from zipfile import ZipFile

import cv2
import numpy as np
from playwright.sync_api import expect

from tests.clips import film, gyro_csv, tremor, write_video
from tests.page.user import HAZY, SHARP, payloads
from tests.pictures import encode, scene, spun, to_bytes

MARKUP = "<img src=x onerror=alert(1)>"


def test_ten_photos_become_ten_jobs_of_the_chosen_task_with_one_download(visit, service):
    user = visit(service)
    user.pick("Dehaze")
    names = [*(f"{number}.png" for number in range(7)), "same.png", "SAME.png", f"{MARKUP}.png"]
    user.drop(dict.fromkeys(names, encode(SHARP)) | {"notes.jpg": b"Not a photo.", ".DS_Store": b"x"})
    user.is_on("Dehaze")
    expect(user["#run"]).to_have_text("Dehaze 10 photos")
    user.start()
    expect(user["#download"]).to_have_text("Download all")
    user.page.reload()
    expect(user["#batch li"]).to_have_count(10)
    user.sees("#batch", MARKUP)
    name, content = user.download()
    with ZipFile(io.BytesIO(content)) as archive:
        assert (name, archive.testzip()) == ("restora-dehaze.zip", None)
        held = {name.lower(): archive.read(name) for name in archive.namelist()}
    assert len(held) == 10
    assert {"0.dehazed.png", "same.dehazed-2.png", "_img src=x onerror=alert(1)_.dehazed.png"} < held.keys()
    assert all(content.startswith(b"\x89PNG") for content in held.values())

    user.page.get_by_role("link", name="See why").click()
    user.sees("#stage [role=alert]", "This is not an image")
    expect(user["#stage"]).not_to_contain_text("can still read")
    expect(user["#run"]).to_be_disabled()


def test_a_dropped_folder_gives_its_files_in_order(visit, idle, tmp_path):
    for name in ("10.png", "2.png", "deeper/3.png", ".hidden/4.png", "2.xmp"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encode(SHARP[:32, :32]))
    user = visit(idle, "bob")
    user["#tasks"].wait_for()
    session = user.page.context.new_cdp_session(user.page)
    data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": data})
    expect(user["#strip .name"]).to_have_text(["2.png", "3.png", "10.png"])


def test_a_batch_may_have_more_files_than_the_service_keeps_uploads(visit, idle):
    user, count = visit(idle, "eve"), idle.settings["max_kept_uploads"] + 2
    user.drop({f"{number}.png": encode(SHARP[:32, :32]) for number in range(count)})
    user.start()
    expect(user["#batch li"]).to_have_count(count)
    user.button("Cancel the rest").click()
    user.sees("#details", f"0 of {count} done, {count} cancelled")


def test_a_stacks_frames_are_seen_added_and_removed_and_its_errors_name_them(visit, service, tmp_path):
    user, frames = visit(service), {"near.png": encode(SHARP), "far.png": encode(cv2.blur(SHARP, (3, 3)))}
    user.pick("Fuse")
    user.drop({"clip.mp4": write_video(tmp_path / "a.mp4", [SHARP] * 3).read_bytes()})
    user.sees("#stage", "Fuse takes only photos, and this is a video.Switch to EnhanceSwitch to Stabilize")
    user.is_on("Fuse")
    user.drop({"near.png": frames["near.png"]})
    user.sees("#run-hint", "Add at least one more frame.")
    user["#add"].set_input_files(payloads({"far.png": frames["far.png"], "small.png": encode(SHARP[:64])}))
    expect(user["#strip img"]).to_have_count(3)
    user["#run"].click()
    expect(user["#stage [role=alert]"]).to_have_text(
        "small.png: it is 128 wide and 64 high, but near.png is 128 wide and 96 high. Use frames of one size."
    )
    user.button("Remove small.png").click()
    user.run()
    assert len(service.job(user.job_id)["output"]["frames"]) == 2

    user["#add"].set_input_files(payloads({"unlit.png": encode(SHARP // 100)}))
    user["#field-keep_aligned"].check()
    user["#field-framing"].select_option("first")
    user.sees("#changed", "Frames")
    user.run()
    expect(user["#strip .name"]).to_have_text(["near.png", "far.png", "unlit.png"])
    expect(user["#verdict .warning .name"]).to_have_text(re.compile("^unlit.png was left out"))
    user.sees("#artifacts", "Depth map")
    expect(user.button("Download aligned")).to_be_visible()
    expect(user["#compare option"]).to_have_count(2)


def test_a_video_dropped_with_its_gyro_log_is_one_job_that_says_it_used_the_log(visit, service, tmp_path):
    angles = tremor(45, 2, 200)
    clip = write_video(tmp_path / "a.mp4", film(to_bytes(scene(260, 340)), angles, (256, 176), 200))
    user = visit(service)
    user.pick("Stabilize")
    camera = json.dumps({"fx": 200}).encode()
    user.drop(
        {"walk.mp4": clip.read_bytes(), "log.csv": gyro_csv(angles, 0, np.eye(3)), "camera.json": camera}
    )
    user.sees("#stage", "Gyro log: log.csv.")
    user.run()
    user.sees("#verdict", "The gyro log was used.")
    user.sees("#made-with", "Gyro loglog.csv")
    user.sees("#made-with", "focal length x 200 px")
    assert service.job(user.job_id)["output"]["gyro"]["used"]


def test_among_several_photos_each_log_and_camera_goes_with_its_own(visit, idle):
    user, log = visit(idle, "ann"), gyro_csv(tremor(3, 2, 200), 0, np.eye(3))
    files = {
        "a.png": HAZY,
        "a_2.png": HAZY,
        "a_2.gyro.csv": log,
        "b.csv": log,
        "a_2.camera.json": b'{"fx": 300}',
    }
    user.drop(files)
    user.sees("#stage", "Not used: b.csv.")
    user.start()
    user["#batch a"].first.click()
    user.sees("#made-with", "The defaults")
    user.button("Next job").click()
    user.sees("#made-with", "Gyro loga_2.gyro.csvCamerafocal length x 300 px")
    expect(user["#changed"]).to_have_count(0)


def test_a_live_photo_is_one_photo(visit, idle, tmp_path):
    user = visit(idle, "ann")
    user.drop({"IMG_1.JPG": HAZY, "IMG_1.MOV": write_video(tmp_path / "a.mov", [SHARP] * 3).read_bytes()})
    user.sees("#stage", "IMG_1.MOV is the clip of a Live Photo, and is left out.")
    user.start()
    expect(user["#title"]).to_have_text("IMG_1.JPG")
    expect(user["#drafts"]).to_have_count(0)
    user.drop({"IMG_2.JPG": HAZY, "IMG_2.MOV": (tmp_path / "a.mov").read_bytes()})
    user.button("Include the clip").click()
    expect(user["#run"]).to_have_text("Enhance 2 files")


def test_a_gallery_is_made_seen_used_changed_and_deleted(visit, service):
    things = [
        to_bytes(scene(400, 512)[top : top + 128, left : left + 128])
        for top, left in ((20, 160), (260, 40), (0, 380))
    ]
    user = visit(service)
    user.pick("Classify")
    user.button("Galleries").click()
    user.button("New gallery").click()
    user["#galleries [type=text]"].fill("page parts")
    user["#galleries [type=file]"].set_input_files(payloads({"bad.png": b"No."}))
    user.sees("#galleries [role=alert]", "bad.png: this is not an image")
    user["#galleries [type=file]"].set_input_files(
        payloads({f"{MARKUP}.png": encode(things[0]), "suit.png": encode(things[1])})
    )
    expect(user["#galleries img"]).to_have_count(2)
    user.page.keyboard.press("Escape")
    user.drop({"frame.png": encode(spun(things[0], 0.3))})
    expect(user["#field-model"]).to_have_value("")
    user.run()
    user.sees("#headline", MARKUP)
    user.sees("#made-with", "Gallerypage-parts")

    user.button("Manage").click()
    user["#galleries [type=file]"].set_input_files(payloads({"rocket #1.png": encode(things[2])}))
    expect(user["#galleries img"]).to_have_count(3)
    user.button("Remove rocket #1").click()
    user.button("Remove").click()
    expect(user["#galleries .tile"]).to_have_text([MARKUP, "suit"])
    user.sees("#stage", "The gallery page-parts has changed since.")
    user.button("Delete gallery").click()
    user.button("Delete").click()
    user.sees("#stage", "The gallery page-parts has been deleted since.")
    assert service.http.get("/v1/galleries/page-parts").status_code == 404
