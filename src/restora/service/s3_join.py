"""Joins objects within the object storage, so that their bytes do not pass through the service."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from restora.service.s3 import S3, Address, Object, translate_errors

MIN_PART_BYTES = 5 << 20  # S3 allows a shorter part only at the end, and no range of an object this small.
PART_BYTES = 256 << 20  # A part must be copied within the client's read timeout.
MAX_CONCURRENT_COPIES = 16


def join_objects(s3: S3, sources: Sequence[Object], target: Address) -> None:
    """Write the sources, in order, to `target`. Each but the last must have at least `MIN_PART_BYTES`."""
    with translate_errors(target), s3.multipart_upload(target) as upload:

        def copy(numbered: tuple[int, dict[str, Any]]) -> dict[str, Any]:
            number, part = numbered
            answer = s3.client.upload_part_copy(**upload, **part, PartNumber=number)
            return {"PartNumber": number, "ETag": answer["CopyPartResult"]["ETag"]}

        with ThreadPoolExecutor(MAX_CONCURRENT_COPIES) as pool:
            copied = list(pool.map(copy, enumerate((x for source in sources for x in _parts(source)), 1)))
        s3.client.complete_multipart_upload(**upload, MultipartUpload={"Parts": copied})


def _parts(source: Object) -> Iterator[dict[str, Any]]:
    """The arguments of UploadPartCopy for each part. The parts are nearly equal, so that none is too short."""
    whole: dict[str, Any] = {"CopySource": source.address.request_args}
    if source.address.etag:
        whole["CopySourceIfMatch"] = source.address.etag
    if source.size <= MIN_PART_BYTES:
        yield whole
        return
    count = -(-source.size // PART_BYTES)
    step = -(-source.size // count)
    for start in range(0, source.size, step):
        yield whole | {"CopySourceRange": f"bytes={start}-{min(start + step, source.size) - 1}"}
