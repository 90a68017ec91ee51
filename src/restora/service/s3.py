"""Objects in S3-compatible storage. boto3's errors are translated into Restora's."""

import io
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from http import HTTPStatus
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, Literal
from urllib.parse import urlsplit

from restora.errors import ExistsError, GoneError, RefusedError, StorageError
from restora.heartbeat import heartbeat, waiting_for_storage
from restora.service.settings import Settings

PART_BYTES, MAX_PARTS, MAX_CONCURRENT_PARTS = 16 << 20, 10_000, 4
READ_BYTES = 4 << 20
READ_ATTEMPTS = 3
# It holds the job's id, so that a retry can recognise a result that the job already wrote.
WRITER_METADATA_KEY = "restora-job"


@dataclass(frozen=True)
class Address:
    bucket: str
    key: str
    etag: str | None = None  # If it is set, reads fail once the object has changed.

    @classmethod
    def of(cls, url: str, etag: str | None = None) -> "Address":
        """Parse an s3:// URL. As in the AWS command line, the key is not percent-decoded."""
        bucket, _, key = url[len("s3://") :].partition("/")
        return cls(bucket, key, etag)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, key: str) -> "Address":
        return Address(self.bucket, f"{self.key.rstrip('/')}/{key}".lstrip("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def request_args(self) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self.key}

    @property
    def conditional_args(self) -> dict[str, str]:
        return self.request_args | ({"IfMatch": self.etag} if self.etag else {})


@dataclass(frozen=True)
class Object:
    s3: "S3"
    address: Address
    size: int
    writer: str | None

    def open(self, mode: Literal["rb"] = "rb") -> BinaryIO:
        """A file that fetches only the parts that are read."""
        return Joined([self]).open()

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else stop
        for at in range(start, stop, READ_BYTES):
            heartbeat()
            yield self.s3.read(self.address, at, min(at + READ_BYTES, stop))


@dataclass(frozen=True)
class Joined:
    """Objects that are read as one file, as the pieces of an upload are."""

    pieces: Sequence[Object]

    def open(self, mode: Literal["rb"] = "rb") -> BinaryIO:
        return io.BufferedReader(_RangeReader(self.pieces), READ_BYTES)


class S3:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def client(self) -> Any:
        return self._client(self.settings.s3_endpoint)

    def find(self, address: Address) -> Object | None:
        """The object, or None if it does not exist or no longer has the address's `etag`."""
        with suppress(GoneError), translate_errors(address):
            head = self.client.head_object(**address.conditional_args)
            writer = {name.lower(): text for name, text in head["Metadata"].items()}.get(WRITER_METADATA_KEY)
            return Object(self, replace(address, etag=head["ETag"]), head["ContentLength"], writer)
        return None

    def get(self, address: Address) -> Object:
        if found := self.find(address):
            return found
        raise GoneError(f"{address} has been removed or changed.")

    def read(self, address: Address, start: int, stop: int) -> bytes:
        def attempt() -> bytes:
            with translate_errors(address):
                answer = self.client.get_object(**address.conditional_args, Range=f"bytes={start}-{stop - 1}")
                return bytes(answer["Body"].read())

        for _ in range(READ_ATTEMPTS - 1):  # boto3 retries a failed request, but not a truncated body.
            with suppress(StorageError):
                return attempt()
        return attempt()

    def put(
        self,
        path: Path,
        address: Address,
        overwrite: bool = True,
        check: Callable[[], None] = heartbeat,
        **extra: Any,
    ) -> str:
        """Upload a file, and return its ETag. `check` is called between parts, and may raise."""
        size = path.stat().st_size
        with translate_errors(address, precondition=ExistsError(str(address))):
            if size <= PART_BYTES:
                check()
                write = partial(
                    self.client.put_object, **address.request_args, Body=path.read_bytes(), **extra
                )
                return self._commit(write, address, overwrite)
            # boto3's own transfers cannot be made conditional.
            with self.multipart_upload(address, **extra) as upload:
                step = max(PART_BYTES, -(-size // MAX_PARTS))

                def send(start: int) -> dict[str, Any]:
                    check()
                    with path.open("rb") as file:
                        file.seek(start)
                        number = start // step + 1
                        answer = self.client.upload_part(**upload, PartNumber=number, Body=file.read(step))
                    return {"PartNumber": number, "ETag": answer["ETag"]}

                with ThreadPoolExecutor(MAX_CONCURRENT_PARTS) as pool:
                    parts = {"Parts": list(pool.map(send, range(0, size, step)))}
                check()
                write = partial(self.client.complete_multipart_upload, **upload, MultipartUpload=parts)
                return self._commit(write, address, overwrite)

    @contextmanager
    def multipart_upload(self, address: Address, **extra: Any) -> Iterator[dict[str, str]]:
        """Start a multipart upload, and yield the arguments that name it. It is aborted if the block raises."""
        created = self.client.create_multipart_upload(**address.request_args, **extra)
        upload = address.request_args | {"UploadId": created["UploadId"]}
        try:
            yield upload
        except BaseException:
            with suppress(Exception):
                self.client.abort_multipart_upload(**upload)
            raise

    def _commit(self, write: Callable[..., Any], address: Address, overwrite: bool) -> str:
        """Send the request that makes an object appear, and return its ETag."""
        from botocore.exceptions import ClientError

        if not overwrite:
            try:
                return str(write(IfNoneMatch="*")["ETag"])
            except ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] != HTTPStatus.NOT_IMPLEMENTED:
                    raise
            # The server has no conditional writes, so looking first is the best that can be done.
            if self.find(address):
                raise ExistsError(str(address))
        return str(write()["ETag"])

    def check_access(self, folder: Address) -> None:
        with translate_errors(folder):
            self.client.list_objects_v2(Bucket=folder.bucket, Prefix=folder.key, MaxKeys=1)

    def copy(self, source: Address, target: Address) -> None:
        with translate_errors(source):
            self.client.copy(source.request_args, **target.request_args)

    def remove(self, folder: Address) -> None:
        """Delete every object in a folder. One that is refused does not keep the others."""
        refused = None
        for key in [found["Key"] for page in self._pages(folder) for found in page.get("Contents", [])]:
            try:
                self.delete(Address(folder.bucket, key))
            except RefusedError as error:
                refused = error
        if refused:
            raise refused

    def names_in(self, folder: Address) -> Iterator[str]:
        """The names of the objects and folders that lie directly in a folder."""
        for page in self._pages(folder, Delimiter="/"):
            for found in (*page.get("Contents", []), *page.get("CommonPrefixes", [])):
                yield (found.get("Key") or found["Prefix"]).rstrip("/").rpartition("/")[2]

    def _pages(self, folder: Address, **options: str) -> Iterator[dict[str, Any]]:
        with translate_errors(folder):
            paginator = self.client.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=folder.bucket, Prefix=f"{folder.key}/", **options)

    def delete(self, address: Address) -> None:
        with translate_errors(address):
            self.client.delete_object(**address.request_args)

    def link(self, address: Address, seconds: int, media_type: str) -> str:
        with translate_errors(address):
            wanted = address.request_args | {"ResponseContentType": media_type}
            return str(self._signer.generate_presigned_url("get_object", wanted, seconds))

    @cached_property
    def _signer(self) -> Any:
        endpoint = self.settings.s3_public_endpoint or self.settings.s3_endpoint
        signer = self._client(endpoint)
        # Unless it is asked for virtual hosts, botocore signs links for s3.amazonaws.com, which does not serve
        # the regions that opened after March 2019. Other servers need the bucket in the path.
        if not endpoint and urlsplit(signer.meta.endpoint_url).netloc.endswith(".amazonaws.com"):
            return self._client(None, {"addressing_style": "virtual"})
        return signer

    def _client(self, endpoint: str | None, options: dict[str, str] | None = None) -> Any:
        import boto3  # boto3 is slow to import, and a service with folder storage never needs it.
        from botocore.config import Config

        secret = self.settings.s3_secret_access_key
        return boto3.Session().client(
            "s3",
            endpoint_url=endpoint,
            # botocore reads only AWS_DEFAULT_REGION, but AWS's other tools prefer AWS_REGION.
            region_name=self.settings.s3_region or os.environ.get("AWS_REGION") or None,
            aws_access_key_id=self.settings.s3_access_key_id,
            aws_secret_access_key=secret and secret.get_secret_value(),
            config=Config(
                signature_version="s3v4",
                s3=options,
                connect_timeout=5,
                read_timeout=30,
                retries={"mode": "standard", "total_max_attempts": 3},
                max_pool_connections=64,
                # Many compatible servers do not know the newer checksums.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )


class _RangeReader(io.RawIOBase):
    def __init__(self, pieces: Sequence[Object]) -> None:
        self.pieces, self.at = pieces, 0
        self.starts = list(accumulate((piece.size for piece in pieces), initial=0))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.at = offset + (0, self.at, self.starts[-1])[whence]
        return self.at

    def readinto(self, buffer: Any) -> int:
        if not 0 <= self.at < self.starts[-1]:
            return 0
        index = bisect_right(self.starts, self.at) - 1
        piece, start = self.pieces[index], self.at - self.starts[index]
        content = piece.s3.read(piece.address, start, min(start + len(buffer), piece.size))
        buffer[: len(content)] = content
        self.at += len(content)
        return len(content)


@contextmanager
def translate_errors(address: Address, precondition: Exception | None = None) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

    try:
        with waiting_for_storage():  # boto3's own timeouts end the wait.
            yield
    except ClientError as error:
        status, code = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"]["Code"]
        if status == 412 and precondition:
            raise precondition from error
        if status in (404, 412) and not precondition:
            raise GoneError(f"{address} has been removed or changed.") from error
        passing = status in (200, 408, 409, 429) or status >= 500 or code == "RequestTimeout"
        if passing and status != HTTPStatus.NOT_IMPLEMENTED:
            raise StorageError from error
        raise RefusedError(str(address), code) from error
    except (NoCredentialsError, ParamValidationError) as error:
        raise RefusedError(str(address), type(error).__name__) from error
    except BotoCoreError as error:
        raise StorageError from error
