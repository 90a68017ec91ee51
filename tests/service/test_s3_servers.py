"""Servers that differ from the one that the cluster's tests run. A mock on loopback stands in for them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from restora.errors import ExistsError, RefusedError
from restora.service import s3
from restora.service.settings import Settings

KEYS = {"s3_access_key_id": "tester", "s3_secret_access_key": "a-secret-for-tests"}


class WithoutConditions(BaseHTTPRequestHandler):
    """It answers 501 to If-None-Match, and refuses to delete an object whose name has "locked" in it."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        objects, (_, _, path, query, _) = self.server.objects, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, text = 200, '<Result><UploadId>1</UploadId><ETag>"1"</ETag></Result>'
        if "If-None-Match" in self.headers:
            status, text = 501, "<Error><Code>NotImplemented</Code></Error>"
        elif self.command == "HEAD":
            status, text = 200 if path in objects else 404, ""
        elif self.command == "GET":
            keys = (f"<Contents><Key>{key.removeprefix('/b/')}</Key></Contents>" for key in objects)
            text = f"<ListBucketResult>{''.join(keys)}</ListBucketResult>"
        elif self.command == "DELETE" and "locked" in path:
            status, text = 403, "<Error><Code>AccessDenied</Code></Error>"
        elif self.command == "DELETE" and not query:
            del objects[path]
        elif "partNumber" in query:
            self.server.parts[query] = body
        elif self.command == "POST" and "uploadId" in query:
            objects[path] = b"".join(part for _, part in sorted(self.server.parts.items()))
        elif not query:
            objects[path] = body
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = answer


@pytest.fixture(autouse=True)
def no_aws_settings(monkeypatch, tmp_path):
    for name in (
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
        "AWS_PROFILE",
        "AWS_ENDPOINT_URL",
        "AWS_ENDPOINT_URL_S3",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), WithoutConditions) as server:
        server.objects, server.parts = {}, {}
        server.client = s3.S3(Settings(s3_endpoint=f"http://127.0.0.1:{server.server_port}", **KEYS))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("content", [b"small", b"in several parts"])
def test_a_server_without_conditional_writes_gets_the_object_once(mock, tmp_path, monkeypatch, content):
    monkeypatch.setattr(s3, "PART_BYTES", 8)
    (tmp_path / "first").write_bytes(content)
    (tmp_path / "second").write_bytes(content.upper())
    mock.client.put(tmp_path / "first", s3.Address("b", "out"), overwrite=False)
    with pytest.raises(ExistsError):
        mock.client.put(tmp_path / "second", s3.Address("b", "out"), overwrite=False)
    assert mock.objects == {"/b/out": content}


def test_an_undeletable_object_does_not_keep_the_rest_of_its_folder(mock):
    mock.objects |= {"/b/job/locked": b"", "/b/job/other": b""}
    with pytest.raises(RefusedError):
        mock.client.remove(s3.Address("b", "job"))
    assert list(mock.objects) == ["/b/job/locked"]


@pytest.mark.parametrize(
    ("variables", "bucket", "start", "region"),
    [
        (
            {"AWS_REGION": "il-central-1"},
            "media",
            "https://media.s3.il-central-1.amazonaws.com/a?",
            "il-central-1",
        ),
        (
            {"AWS_DEFAULT_REGION": "eu-south-2"},
            "a.b",
            "https://s3.eu-south-2.amazonaws.com/a.b/a?",
            "eu-south-2",
        ),
        ({"AWS_ENDPOINT_URL": "http://localhost:1"}, "media", "http://localhost:1/media/a?", "us-east-1"),
    ],
)
def test_a_link_is_signed_for_its_regions_own_host(monkeypatch, variables, bucket, start, region):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    link = s3.S3(Settings(**KEYS)).link(s3.Address(bucket, "a"), 60, "image/png")  # Signing sends nothing.
    assert link.startswith(start)
    assert parse_qs(urlsplit(link).query)["X-Amz-Credential"][0].split("/")[2] == region
