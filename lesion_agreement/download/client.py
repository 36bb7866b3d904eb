"""HTTP transfers that retry, resume and verify."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import requests
from urllib3.util import Retry

from lesion_agreement.errors import UserError
from lesion_agreement.progress import Progress

Check = Callable[[Path], str]  # what is wrong with a file, or nothing

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 16
_BUSY = (429, 500, 502, 503, 504)


class NotOffered(UserError):
    """The server has no such file, or withholds it. Asking again will not help."""


class Client(requests.Session):
    """Gives up after `retries` failures in a row, pausing `backoff` seconds and then ever longer."""

    def __init__(self, scratch: Path, retries: int, backoff: float) -> None:
        super().__init__()
        self.scratch, self._retry = scratch, Retry(retries, backoff_factor=backoff)
        self.headers["User-Agent"] = f"lesion_agreement/{version('lesion_agreement')}"
        self.headers["Accept-Encoding"] = "identity"  # ranges count the bytes as they are sent

    def fetch(self, url: str, path: Path, check: Check | None = None, quiet: bool = False) -> Path:
        """Download to `path`, which appears only once it is whole and checked. A finished file is kept."""
        if path.exists():
            return path
        partial = self.scratch / f"{path.name}.partial"
        partial.touch()
        retry, furthest = self._retry, partial.stat().st_size
        while True:
            try:
                self._complete(url, partial, quiet)
                break
            except requests.RequestException as error:
                if partial.stat().st_size > furthest:
                    retry, furthest = self._retry, partial.stat().st_size
                answer, cause = error.response, getattr(error.args[0], "reason", error)
                if answer is not None and (answer.status_code not in _BUSY or not retry.total):
                    kind = NotOffered if answer.status_code in (403, 404, 410) else UserError
                    raise _failure(url, f"the server answered {answer.status_code}", kind) from None
                if not retry.total:
                    raise _failure(url, f"no answer, or the connection keeps breaking ({cause})") from None
                retry = retry.increment("GET", url)
                retry.sleep(getattr(answer, "raw", None))  # for as long as the server asks
        if check and (fault := check(partial)):
            partial.unlink()
            raise _failure(url, f"it arrived with {fault}, and was not kept")
        path.parent.mkdir(parents=True, exist_ok=True)
        return partial.replace(path)

    def _complete(self, url: str, partial: Path, quiet: bool) -> None:
        """Continue the partial file, or begin anew if the source has changed."""
        validator = partial.with_suffix(".validator")
        known_version = validator.read_text() if validator.exists() else ""
        # Asking for the last stored byte again keeps the range valid when the file is already whole.
        start = max(partial.stat().st_size - 1, 0)
        headers = {"Range": f"bytes={start}-", "If-Range": known_version} if start and known_version else {}
        response = self.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
        with response, partial.open("ab") as file:
            response.raise_for_status()
            if response.status_code != requests.codes.partial_content:
                start = 0
            file.truncate(start)
            etag = response.headers.get("ETag", "")
            is_strong = etag.startswith('"')  # If-Range takes no weak ETag
            validator.write_text(etag if is_strong else response.headers.get("Last-Modified", ""))
            total = start + int(response.headers.get("Content-Length", 0))
            with Progress(None, partial.stem, total, initial=start, unit_scale=True, disable=quiet) as bar:
                for chunk in response.iter_content(_CHUNK_BYTES):  # raises if short of Content-Length
                    bar.update(file.write(chunk))
        validator.unlink()


def has_md5(expected: str) -> Check:
    def fault(path: Path) -> str:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        return "" if found == expected else f"MD5 {found} instead of {expected}"

    return fault


@contextmanager
def opened_zip(archive: Path) -> Iterator[ZipFile]:
    """Open a downloaded archive. If it proves damaged, delete it, so that it is fetched again."""
    try:
        with ZipFile(archive) as zipped:
            yield zipped
    except (BadZipFile, zlib.error, EOFError) as error:
        archive.unlink()
        raise UserError(
            f"{archive.name} is damaged ({error}) and was deleted. Run the command again to fetch it anew."
        ) from error


def _failure(url: str, cause: str, kind: type[UserError] = UserError) -> UserError:
    shown = url.partition("?")[0]  # the query of a signed address is long, and is a credential
    return kind(f"Cannot fetch {shown}: {cause}. Run the same command again to continue, or check `urls.*`.")
