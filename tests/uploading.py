"""The tus protocol by hand, for what a well-behaved client never does."""

import socket
from contextlib import contextmanager

TUS = {"Tus-Resumable": "1.0.0"}
CHUNK = TUS | {"Content-Type": "application/offset+octet-stream"}


def create(api, length, **headers):
    created = api.http.post("/v1/uploads", headers=TUS | {"Upload-Length": str(length)} | headers)
    return created.raise_for_status().headers["location"]


def patch(api, path, offset, content):
    return api.http.patch(path, headers=CHUNK | {"Upload-Offset": str(offset)}, content=content)


def offset_of(api, path):
    return int(api.http.head(path, headers=TUS).raise_for_status().headers["upload-offset"])


def upload(api, content):
    patch(api, path := create(api, len(content)), 0, content).raise_for_status()
    return path


@contextmanager
def open_request(api, line, headers):
    """A connection on which only a request's head has been sent."""
    headers = {"Host": "localhost", "Authorization": api.http.headers.get("authorization", "")} | headers
    with socket.create_connection(("127.0.0.1", api.port), 60) as connection:
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection.sendall(f"{line} HTTP/1.1\r\n{head}\r\n".encode())
        yield connection


def open_patch(api, path, offset, size):
    return open_request(api, f"PATCH {path}", CHUNK | {"Upload-Offset": offset, "Content-Length": size})


def status_of(connection):
    return int(connection.recv(4096).split()[1])
