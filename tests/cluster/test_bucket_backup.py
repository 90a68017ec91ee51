from tests.pictures import blurred_pair, encode
from tests.running import WAIT, Service, restora, tus_append, tus_create

PHOTO = encode(blurred_pair(32, 32)[0])


def test_a_backup_of_a_bucket_restores_into_a_bucket_or_a_folder(cluster, tmp_path, redis_url):
    job, upload = cluster.post("dehaze", WAIT, image=PHOTO).json(), tus_create(cluster, len(PHOTO))
    for start in (0, 50):
        tus_append(cluster, upload, start, PHOTO[start : start + 50])
    saved = restora("backup", tmp_path / "a.zip", **cluster.settings | {"data_dir": tmp_path})
    assert saved.returncode == 0, saved.stderr
    for database, storage in enumerate(("s3://restora/restored", tmp_path / "files")):
        own = {"redis_url": f"{redis_url[:-1]}{database}", "storage_url": storage}
        shared = {name: value for name, value in cluster.settings.items() if name not in ("port", "data_dir")}
        with Service(tmp_path, **shared | own) as new:
            assert restora("restore", tmp_path / "a.zip", **new.settings).returncode == 0
            new.start("api")
            new.await_ready("/healthz")
            new.http.headers.update(cluster.http.headers)
            assert new.http.get(job["result_url"]).content == cluster.http.get(job["result_url"]).content
            tus_append(new, upload, 100, PHOTO[100:])
            again = new.post("dehaze", image_url=upload).json()["id"]
        key = f"jobs/{again}/input/image.0"
        if database:
            assert (storage / key).read_bytes() == PHOTO
        else:
            assert (
                cluster.s3.client.get_object(Bucket="restora", Key=f"restored/{key}")["Body"].read() == PHOTO
            )
