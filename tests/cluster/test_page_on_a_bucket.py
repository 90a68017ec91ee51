"""The page's routes read uploads, inputs and results where they lie in the bucket."""

import io
from zipfile import ZipFile

from tests.clips import write_video
from tests.pictures import blurred_pair, decode, encode
from tests.running import WAIT, tus_append, tus_create

PIXELS = blurred_pair(48, 64)[1]


def test_files_in_a_bucket_are_shown_run_again_and_zipped(cluster, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [PIXELS] * 5).read_bytes()
    tus_append(cluster, upload := tus_create(cluster, len(clip)), 0, clip)
    assert cluster.http.get("/v1/page/facts", params={"file": upload}).json()["codec"] == "h264"
    assert cluster.http.get("/v1/page/clip", params={"file": upload, "window": 0}).content[4:8] == b"ftyp"

    photo = f"/v1/jobs/{cluster.post('analyze', image=encode(PIXELS)).json()['id']}/inputs/image/0"
    picture = cluster.http.get("/v1/page/picture", params={"file": photo, "side": 32})
    assert decode(picture.content).shape == (24, 32, 3)
    job = cluster.post("dehaze", WAIT, image_url=photo, metadata='{"page.batch": "one"}').json()
    with ZipFile(io.BytesIO(cluster.http.get("/v1/page/batches/one/download").content)) as archive:
        assert archive.read("upload0.dehazed.png") == cluster.http.get(job["result_url"]).content
