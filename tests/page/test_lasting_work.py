"""Nothing that the user has chosen or made is lost."""

import json
import os

from playwright.sync_api import expect

from tests.page.user import HAZY, SHARP
from tests.pictures import encode

CHUNK_BYTES = 8 << 20


def statuses(idle, key):
    jobs = idle.http.get("/v1/jobs", headers={"Authorization": f"Bearer {key}"}).json()["jobs"]
    return [job["status"] for job in jobs]


def test_a_result_outlives_reload_back_another_task_and_the_next_file(visit, service):
    user = visit(service)
    user.is_on("Enhance")
    user.pick("Dehaze")
    user.drop({"first.png": HAZY})
    user.sees("#drafts", "Ready")
    user.page.reload()  # The file is kept before it is a job, too.
    user.run()
    job_id, pictures = user.job_id, user["photo-viewer img"]
    user.page.reload()
    expect(pictures).to_have_count(2)
    user.pick("Fuse")
    user.drop({"next.png": HAZY})
    user.sees("#title", "next.png")
    user.page.go_back()
    assert user.job_id == job_id
    user.is_on("Fuse")
    expect(pictures).to_have_count(2)
    user.sees("#drafts", "next.png")
    assert user.download() == ("first.dehazed.png", service.http.get(f"/v1/jobs/{job_id}/result").content)

    elsewhere = visit(service)
    row = elsewhere[f"#jobs a[href='#job={job_id}']"]
    expect(row.locator("img")).to_be_visible()
    row.click()
    elsewhere.button("Delete this job").click()
    elsewhere.button("Delete").click()
    expect(row).to_have_count(0)
    user.page.reload()
    user.sees("#stage", "This job is no longer here")


def test_each_kind_of_request_may_fail_once_and_there_is_still_one_job(visit, service):
    user, failed = visit(service), set()
    user.pick("Dehaze")

    def lose_the_first_answer(route):
        kind = route.request.method, route.request.url.partition("?")[0]
        if kind in failed:
            return route.continue_()
        failed.add(kind)
        if route.request.url.endswith("/v1/dehaze"):
            route.fetch()  # The service makes the job, but the page does not hear of it.
        return route.abort()

    user.page.route("**/v1/**", lose_the_first_answer)
    user.drop({"a.png": HAZY})
    user.run()
    expect(user["photo-viewer img"]).to_have_count(2)
    assert {method for method, _ in failed} >= {"GET", "POST", "PATCH"}
    source = service.job(user.job_id)["metadata"]["page.source"]
    assert len(service.http.get("/v1/jobs", params={"metadata.page.source": source}).json()["jobs"]) == 1
    user.page.unroute_all(behavior="ignoreErrors")


def test_options_stay_and_a_result_tells_its_own_and_can_be_compared(visit, service):
    user = visit(service)
    user.pick("Dehaze")
    user["#field-strength"].fill("0,5")
    user.drop({"a.png": HAZY})
    user.sees("#drafts", "Ready")
    user.page.reload()
    expect(user.page.get_by_role("slider", name="Strength")).to_have_value("0.5")
    user.run()
    gentle = user.job_id
    user.sees("#made-with", "Strength0.5")
    user.sees("#made-with", f"Modeldehaze {service.job(gentle)['model']['version']}")
    expect(user["#changed"]).to_have_count(0)
    expect(user["#run"]).to_be_disabled()

    user.page.get_by_role("slider", name="Strength").fill("0.9")
    user.sees("#changed", "Changed since this was made: Strength.")
    expect(user[".divider"]).to_be_visible()
    user.button("Zoom in").click()
    zoom = user["#zoom"].inner_text()
    user.run()
    expect(user["#zoom"]).to_have_text(zoom)
    with user.page.expect_request(f"**/picture?file=%2Fv1%2Fjobs%2F{gentle}%2Fresult*"):
        user["#compare"].select_option(gentle)
    user.page.reload()
    expect(user[".tags .tag"]).to_have_text(["Dehaze · Strength: 0.5", "Dehaze · Strength: 0.9"])
    user["#runs a"].click()
    user.button("Use its settings").click()
    expect(user["#field-strength"]).to_have_value("0.5")

    user.button("Go on from this result").click()
    user.run()
    assert user.download()[0] == "a.dehazed.dehazed.png"
    results = (
        service.http.get(f"/v1/jobs/{x}") for x in (f"{gentle}/result", f"{user.job_id}/inputs/image/0")
    )
    assert len({answer.content for answer in results}) == 1


def test_a_large_file_goes_on_from_where_it_broke_off_and_its_job_then_starts(visit, idle, tmp_path):
    (path := tmp_path / "large.jpg").write_bytes(encode(SHARP, "JPEG") + os.urandom(CHUNK_BYTES + 1000))
    user, offsets = visit(idle, "ann"), []
    user.page.on("request", lambda x: x.method == "PATCH" and offsets.append(int(x.headers["upload-offset"])))
    # The connection breaks once the first chunk has arrived.
    user.page.evaluate(
        """() => {
            const { setRequestHeader } = XMLHttpRequest.prototype;
            XMLHttpRequest.prototype.setRequestHeader = function (name, value) {
                if (name === "Upload-Offset" && value) this.send = () => (window.broken = true);
                setRequestHeader.call(this, name, value);
            };
        }"""
    )
    user["#files"].set_input_files(path)
    user["#run"].click()
    user.sees("#run-hint", "It starts after the upload")
    user.until("window.broken")
    user.page.reload()
    user.sees("#stage", "The upload stopped for large.jpg")
    user["#stage input[type=file]"].set_input_files(path)
    user.sees("#running", "Cancel")
    assert offsets == [0, CHUNK_BYTES]
    sent = idle.http.get(f"/v1/jobs/{user.job_id}/inputs/image/0", headers={"Authorization": "Bearer ann"})
    assert sent.content == path.read_bytes()


def test_a_file_that_the_service_has_dropped_is_asked_for_again(visit, idle, tmp_path):
    (path := tmp_path / "a.png").write_bytes(HAZY)
    user = visit(idle, "ann")
    with user.page.expect_request(lambda sent: sent.method == "PATCH") as chunk:
        user["#files"].set_input_files(path)
    user.sees("#drafts", "Ready")
    idle.http.delete(chunk.value.url, headers={"Authorization": "Bearer ann", "Tus-Resumable": "1.0.0"})
    user.page.reload()
    user.sees("#stage", "The service no longer has a.png.")
    user["#stage input[type=file]"].set_input_files(path)
    expect(user["photo-viewer img"]).to_be_visible()
    expect(user["#drafts li"]).to_have_count(1)


def test_enter_twice_starts_one_job_and_only_a_confirmed_cancel_ends_it(visit, idle):
    user = visit(idle, "bob")
    user.drop({"a.png": HAZY})
    user["#run"].focus()
    for _ in range(2):
        user.page.keyboard.press("Enter")
    user.sees("#running", "Cancel")
    user.page.keyboard.press("Enter")
    job = user.page.url
    user.pick("Deblur")
    user.drop({"b.png": HAZY})
    user.page.goto(job)
    user.page.reload()
    user.sees("#running", "Cancel")
    assert statuses(idle, "bob") == ["queued"]

    user.page.route("**/v1/jobs/*/cancel", lambda route: route.abort())
    user.button("Cancel").click()
    user.sees("#notices", "The service does not answer")
    user.page.reload()
    user.sees("#running", "The job may go on until the service confirms this")
    assert statuses(idle, "bob") == ["queued"]
    user.page.unroute_all()
    user.sees("#stage", "This job was cancelled")
    expect(user["#notices"]).to_be_empty()
    assert statuses(idle, "bob") == ["cancelled"]


def test_a_key_can_be_put_off_corrected_changed_and_forgotten(visit, idle):
    user = visit(idle)

    def enter(key):
        with user.page.expect_navigation():
            user["#key-dialog [type=password]"].fill(key)
            user.page.keyboard.press("Enter")

    expect(user["#key-dialog"]).to_be_visible()
    user.page.keyboard.press("Escape")
    user.button("Enter a key").click()
    enter("wrong")
    user.sees("#key-dialog", "That key was not accepted")
    enter("cy")
    user.drop({"private.png": HAZY})
    expect(user["photo-viewer img"]).to_be_visible()
    user.start()
    user.drop({"private too.png": HAZY})
    user.sees("#drafts", "Ready")

    user.button("Key").click()
    enter("dee")
    user.sees("#list", "Your jobs will be listed here")
    expect(user["#app"]).not_to_contain_text("private")
    user.button("Key").click()
    with user.page.expect_navigation():
        user.button("Forget the key").click()
    user.sees("main", "This service needs a key")
    assert "restora.key" not in json.dumps(user.page.evaluate("[{...localStorage}, {...sessionStorage}]"))
    assert statuses(idle, "cy") == ["queued"]
