"""One owner takes all that it can, and another is still served."""

import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import pyvips
from hypothesis import given
from hypothesis import strategies as st

from restora.service import decoding
from restora.service.fairness import FairSemaphore, Seats
from restora.service.settings import Settings
from restora_api.webhooks import MAX_CONCURRENT_DELIVERIES
from tests.pictures import blurred_pair, encode
from tests.running import eventually
from tests.uploading import create, open_patch, open_request, patch

IMAGE = encode(blurred_pair(32, 32)[0])


def events_status(api, url, headers=None):
    with api.http.stream("GET", f"{url}/events", headers=headers) as reply:
        return reply.status_code


@pytest.mark.parametrize("suffix", ["", "/events"])
def test_one_owner_gets_half_the_waiting_seats_and_frees_them_by_hanging_up(idle_api, suffix):
    api = idle_api
    anns, bobs = (api.post("dehaze", key, image=IMAGE).headers["location"] for key in (None, api.bob))
    with ExitStack() as waits:

        def wait_once_more():
            waits.enter_context(open_request(api, f"GET {anns}{suffix}", {"Prefer": "wait=300"}))
            return events_status(api, anns) == 429

        eventually(wait_once_more)
        eventually(lambda: events_status(api, bobs, api.bob) == 200)
    eventually(lambda: events_status(api, anns) == 200)


def test_one_owner_gets_half_the_queue_and_can_still_repeat_a_request(idle_api):
    api = idle_api
    replies = [api.post("dehaze", {"Idempotency-Key": f"full {n}"}, image=IMAGE) for n in (0, 1, 2, 3, 4, 0)]
    assert [reply.status_code for reply in replies] == [202] * 4 + [429, 202]
    assert replies[0].json()["id"] == replies[-1].json()["id"]
    assert api.post("dehaze", api.bob, image=IMAGE).status_code == 202


def test_forms_and_chunks_share_the_owners_half_of_the_open_uploads(idle_api):
    api, form = idle_api, {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": 99}
    first, second = create(api, 9), create(api, 9)
    with open_request(api, "POST /v1/dehaze", form | {"Expect": "100-continue"}) as posting:
        assert b" 100 " in posting.recv(100)
        with open_patch(api, first, 0, 9) as patching:
            patching.sendall(b"a")
            eventually(
                lambda: (
                    api.http.head(first, headers={"Tus-Resumable": "1.0.0"}).headers["upload-offset"] == "1"
                )
            )
            refusals = [
                api.post("dehaze", image=IMAGE),
                api.post("preview", image=IMAGE),
                patch(api, second, 0, b"a"),
            ]
            assert [(x.status_code, x.json()["code"]) for x in refusals] == [(429, "too_busy")] * 3
            assert api.post("dehaze", api.bob, image=IMAGE).status_code == 202
    eventually(lambda: api.post("dehaze", image=IMAGE).status_code == 202)


def test_a_webhook_that_never_answers_does_not_delay_another_owners(idle_api):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()

    def ended_with_webhook(port, headers=None):
        url = idle_api.post("dehaze", headers, image=IMAGE, webhook=f"http://127.0.0.1:{port}/").headers[
            "location"
        ]
        idle_api.http.post(f"{url}/cancel", headers=headers)
        return url.rpartition("/")[2]

    with (
        socket.create_server(("127.0.0.1", 0), backlog=500) as dead,
        HTTPServer(("127.0.0.1", 0), Handler) as alive,
    ):
        threading.Thread(target=alive.handle_request, daemon=True).start()
        anns = [ended_with_webhook(dead.getsockname()[1]) for _ in range(MAX_CONCURRENT_DELIVERIES + 8)]
        bobs = ended_with_webhook(alive.server_port, idle_api.bob)
        eventually(lambda: idle_api.job(bobs, idle_api.bob)["webhook"]["delivered"])
        assert idle_api.job(anns[-1])["webhook"]["attempts"] == 0  # It was due earlier, and is still in line.
    eventually(lambda: idle_api.job(anns[-1])["webhook"]["attempts"])
    for job_id in anns:
        idle_api.http.delete(f"/v1/jobs/{job_id}")


def test_a_small_file_that_would_decode_to_gigabytes_is_refused_wherever_the_api_decodes(two_owners):
    tiff = bytearray(pyvips.Image.black(16, 16, bands=64).tiffsave_buffer(tile=True, compression="deflate"))
    for tag in (256, 257):  # The width and the height. Only the header is read, so the tiles may be missing.
        at = tiff.rindex(struct.pack("<HHIH", tag, 3, 1, 16))
        struct.pack_into("<H", tiff, at + 8, 14_000)
    gallery = two_owners.http.put("/v1/galleries/heavy", files={"images": ("a.tif", bytes(tiff))})
    replies = [gallery, *(two_owners.post(route, image=bytes(tiff)) for route in ("preview", "dehaze"))]
    assert ["RESTORA_MAX_DECODED_BYTES" in reply.json()["detail"] for reply in replies] == [True] * 3


@given(st.integers(8, 100), st.lists(st.sampled_from("ab"), min_size=50, max_size=300))
def test_two_greedy_owners_leave_a_seat_for_a_third(limit, arrivals):
    seats = Seats(limit, shared=True)
    for owner in arrivals:
        if seats.has_room(owner):
            seats.take(owner)
    assert seats.has_room("c")
    assert max(seats.held.values()) <= (limit + 1) // 2


def test_a_turn_goes_to_the_owner_who_has_waited_for_one_the_longest():
    turns, order = FairSemaphore(1, shared=True), []

    def work(owner):
        with turns.turn(owner):
            order.append(owner)

    with ThreadPoolExecutor(5) as pool, turns.turn("ann"):
        for count, owner in enumerate(["ann", "ann", "ann", "bob", "bob"], 1):
            pool.submit(work, owner)
            eventually(lambda: sum(map(len, turns._waiting.values())) == count)  # noqa: B023
    assert order == ["bob", "ann", "bob", "ann", "ann"]


def test_large_pictures_are_decoded_one_at_a_time_and_hold_up_no_small_one(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "LARGE_PIXELS", 32 * 32)
    (small := tmp_path / "small").write_bytes(IMAGE)
    (large := tmp_path / "large").write_bytes(encode(blurred_pair(40, 40)[0]))
    turns = decoding.DecodingTurns(Settings(api_keys=["a", "b"]))

    def decode(path):
        with turns.picture("bob", path, "image"):
            pass

    with ThreadPoolExecutor(2) as pool, turns.picture("ann", large, "image"):
        second_large = pool.submit(decode, large)
        pool.submit(decode, small).result(60)
        eventually(lambda: turns._large._waiting)
        assert not second_large.done()
    second_large.result()
