"""HTTP transfers that retry, resume and verify."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import MaxRetryError
from urllib3.util import Retry

from lesion_agreement.errors import UserError
from lesion_agreement.progress import Progress

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Check = Callable[[Path], str]  # what is wrong with a file, or nothing

CONNECTIONS = 8
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 16
_BUSY = (429, 500, 502, 503, 504)
_BROKEN = (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)


class NotOffered(UserError):
    """The server has no such file, or withholds it. Asking again will not help."""


class _AnnouncedRetry(Retry):
    def sleep_for_retry(self, response: BaseHTTPResponse) -> bool:
        if seconds := self.get_retry_after(response):
            log.info("The server is busy (%d), and asks for a pause of %.0f s.", response.status, seconds)
        return super().sleep_for_retry(response)


class Client:
    """Gives up after `retries` failures in a row, pausing `backoff` seconds and then ever longer."""

    def __init__(self, scratch: Path, retries: int, backoff: float) -> None:
        self._scratch = scratch
        self._retry = _AnnouncedRetry(
            retries, backoff_factor=backoff, status_forcelist=_BUSY, raise_on_status=False
        )
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"lesion_agreement/{version('lesion_agreement')}"
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=self._retry, pool_maxsize=CONNECTIONS))

    def close(self) -> None:
        self._session.close()

    def json(self, url: str) -> Any:
        def read() -> Any:
            with self._get(url, {}) as response:
                return response.json()

        return self._until_whole(url, read, progress=lambda: 0)

    def fetch(
        self, url: str, path: Path, *, md5: str | None = None, check: Check | None = None, quiet: bool = False
    ) -> Path:
        """Download to `path`, which appears only once it is whole and verified. A finished file is kept."""
        if path.exists():
            return path
        partial = self._scratch / f"{path.name}.partial"
        validator = self._scratch / f"{path.name}.validator"
        for _ in range(2):  # once more from the start, in case it was the stored part that was bad
            with Progress(None, path.name, unit="B", unit_scale=True, disable=quiet) as bar:
                self._until_whole(
                    url,
                    lambda: self._append(url, partial, validator, bar, has_checksum=md5 is not None),
                    progress=lambda: _size(partial),
                )
            validator.unlink()
            if not (fault := _mismatch(partial, md5) or (check and check(partial))):
                path.parent.mkdir(parents=True, exist_ok=True)
                return partial.replace(path)
            partial.unlink()
        raise UserError(
            f"{_shown(url)} arrived twice with {fault}, and was not kept. The file was changed at its "
            "source, or a proxy alters it; the `urls.*` keys can name another source."
        )

    def _append(self, url: str, partial: Path, validator: Path, bar: Progress, has_checksum: bool) -> None:
        """Continue the partial file, or begin it again if the server's file may be another by now."""
        headers = {"Accept-Encoding": "identity"}  # ranges count the bytes as they are sent
        known_version = validator.read_text() if validator.exists() else ""
        # Asking for the last stored byte again keeps the range valid when the file is already whole.
        start = max(_size(partial) - 1, 0)
        if start and (known_version or has_checksum):
            headers |= {"Range": f"bytes={start}-"} | ({"If-Range": known_version} if known_version else {})
        with self._get(url, headers) as response, partial.open("ab") as file:
            if response.status_code != requests.codes.partial_content:
                start = 0
            file.truncate(start)
            etag = response.headers.get("ETag", "")
            is_strong = etag.startswith('"')  # If-Range takes no weak ETag
            validator.write_text(etag if is_strong else response.headers.get("Last-Modified", ""))
            length = response.headers.get("Content-Length")
            bar.initial = start
            bar.reset(total=start + int(length) if length else None)
            bar.n = bar.last_print_n = start
            for chunk in response.iter_content(_CHUNK_BYTES):  # raises if short of Content-Length
                bar.update(file.write(chunk))

    def _until_whole(self, url: str, read: Callable[[], Result], progress: Callable[[], int]) -> Result:
        """The session retries until an answer begins; this retries an answer that breaks off."""
        retry, furthest = self._retry, progress()
        while True:
            try:
                return read()
            except _BROKEN as error:
                if progress() > furthest:
                    retry, furthest = self._retry, progress()
                try:
                    retry = retry.increment("GET", url)
                except MaxRetryError:
                    raise _failure(url, "the connection keeps breaking") from error
                log.debug("Continuing %s after %s", _shown(url), error)
                retry.sleep()
            except requests.JSONDecodeError as error:
                raise _failure(url, "the answer is not JSON; a proxy may want a login") from error

    @contextmanager
    def _get(self, url: str, headers: dict[str, str]) -> Iterator[requests.Response]:
        try:
            response = self._session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
        except requests.RequestException as error:
            cause = getattr(error.args[0], "reason", error) if error.args else error
            raise _failure(url, f"no answer ({cause})") from error
        with response:
            status = f"the server answered {response.status_code} {response.reason}"
            if response.status_code in (403, 404, 410):
                raise NotOffered(f"Cannot fetch {_shown(url)}: {status}. Check the `urls.*` keys.")
            if not response.ok:
                raise _failure(url, status)
            yield response


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _mismatch(path: Path, md5: str | None) -> str:
    if md5 is not None:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if found != md5:
            return f"MD5 {found} instead of {md5}"
    return ""


def _shown(url: str) -> str:
    return url.partition("?")[0]  # the query of a signed address is long, and is a credential


def _failure(url: str, cause: str) -> UserError:
    return UserError(f"Cannot fetch {_shown(url)}: {cause}. Run the same command again to continue.")
