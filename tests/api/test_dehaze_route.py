import numpy as np
from skimage import data

from tests.pictures import decode, encode, hazy
from tests.running import WAIT

CLEAR = data.stereo_motorcycle()[0][::2, ::2]
HAZY = hazy(CLEAR)


def test_a_hazy_photo_comes_back_clearer_with_its_maps(service):
    job = service.post("dehaze", WAIT, image=encode(HAZY, "JPEG", quality=90), reference=encode(CLEAR)).json()
    assert job["metrics"]["psnr"] > job["metrics"]["input_psnr"] + 6
    assert job["output"] == {"haze_found": True, "strength": 1, "unchanged": None}
    assert service.http.get(job["result_url"]).headers["content-type"] == "image/jpeg"
    through, weights = (
        decode(service.http.get(job["artifacts"][name]).content) for name in ("transmission", "weights")
    )
    assert through.shape == CLEAR.shape[:2]
    assert through[-40:].mean() > through[:40].mean() + 30  # The haze is thinner below.
    assert weights.shape[2] == 3


def test_strength_zero_and_a_clear_photo_are_untouched(service):
    for photo, strength, found, code in ((HAZY, 0, True, "no_strength"), (CLEAR, 1, False, "clear")):
        job = service.post("dehaze", WAIT, image=encode(photo), strength=strength).json()
        assert job["output"].pop("unchanged")["code"] == code
        assert job["output"] == {"haze_found": found, "strength": 0}
        np.testing.assert_array_equal(decode(service.http.get(job["result_url"]).content), photo)


def test_a_strength_out_of_range_is_refused(service):
    reply = service.post("dehaze", image=encode(HAZY), strength=80)
    assert (reply.status_code, reply.json()["detail"]) == (
        422,
        "strength: input should be less than or equal to 1.",
    )
