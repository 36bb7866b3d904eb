"""A local stand-in for the servers, which can drop connections and answer 429."""

import hashlib
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from types import SimpleNamespace
from urllib.parse import urlsplit
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from lesion_agreement.download.settings import DownloadSettings, Urls


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(
            SimpleNamespace(path=url.path, range=self.headers["Range"], at=time.monotonic())
        )
        fault = server.faults[url.path].pop(0) if server.faults[url.path] else None
        body = server.files.get(url.path)
        if fault == "silence":
            return None
        if isinstance(fault, int) or body is None:
            return self.answer(fault or 404, b"", {"Retry-After": server.retry_after})
        etag = f'"{hashlib.sha1(body).hexdigest()}"'
        status, headers = 200, {"ETag": etag} if server.sends_etag else {}
        if self.headers["Range"] and server.takes_ranges and self.headers["If-Range"] in (None, etag):
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206, body[start:]
        return self.answer(status, body[::-1] if fault == "garble" else body, headers, fault == "drop")

    def answer(self, status, body, headers, drop=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if drop else body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 32
    takes_ranges = sends_etag = True
    retry_after = 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.urls = {name: f"{self.url}/{name}" for name in Urls.model_fields}
        self.files, self.requests, self.faults = {}, [], defaultdict(list)

    def add_zip(self, path, files):
        content = BytesIO()
        with ZipFile(content, "w") as zipped:
            for name, data in files.items():
                zipped.writestr(name, data)
        self.files[path] = content.getvalue()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def settings(server, tmp_path):
    defaults = {"urls": server.urls, "output_dir": tmp_path / "data", "backoff": 0, "retries": 3}
    return lambda **values: DownloadSettings(**defaults | values)


@pytest.fixture
def picture():
    """The bytes of a file: a noisy JPEG, or a PNG mask, that differs with the seed."""

    def encode(kind, seed):
        pixels = np.random.default_rng(seed).integers(0, 256, (40, 48, 3), np.uint8)
        if kind == "PNG":
            pixels = np.zeros((40, 48), np.uint8)
            pixels[10:25, 10 : 20 + seed % 20] = 255
        content = BytesIO()
        Image.fromarray(pixels).save(content, kind)
        return content.getvalue()

    return encode
