"""Clients share a TLS context, and still check certificates."""

import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from restora import Client
from restora.errors import UnavailableError
from tests.running import program


@contextmanager
def answering(status, headers, context=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            for header in (*headers.items(), ("Content-Length", "2")):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"ok")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_certificate_is_checked_against_the_current_authorities_also_after_a_redirect(
    tmp_path, monkeypatch
):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *options.split(), "-keyout", key, "-out", certificate], check=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    monkeypatch.setenv("no_proxy", "*")

    def read(url, **options):
        with Client(url, retries=0, follow_redirects=True, **options) as client:
            return client.read("job")

    with answering(200, {}, context) as secure, answering(302, {"Location": secure}) as plain:
        for url in (secure, plain):
            with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
                read(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert read(secure) == read(plain) == b"ok"
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            read(secure, trust_env=False)


def test_a_further_client_loads_no_certificates(monkeypatch):
    Client("http://127.0.0.1", trust_env=False).close()
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", None)
    Client("http://127.0.0.1", trust_env=False).close()
