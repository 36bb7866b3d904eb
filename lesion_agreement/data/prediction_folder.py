"""The folder that `predict` writes. It replaces only its own files, and holds one model's at a time."""

import hashlib
import io
import json
import logging
import re
import threading
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import cv2
from numpy.typing import NDArray
from PIL import ExifTags, Image

from lesion_agreement.data.discovery.listing import PREDICTION_LEDGER, match_key
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.atomic import leftovers, replacing

log = logging.getLogger(__name__)

_EXTRA = re.compile(r"[\\/](probabilities[\\/][^\\/]+_probability\.png|overlays[\\/][^\\/]+_overlay\.jpg)$")


def is_extra(path: str) -> bool:
    """Whether a picture is a probability map or an overlay, in any folder of predictions."""
    return bool(_EXTRA.search(path))


def png_bytes(levels: NDArray, orientation: int) -> bytes:
    """Stored pixels, for the scorer, with the image's EXIF orientation, for viewers."""
    if orientation == 1:
        return cv2.imencode(".png", levels)[1].tobytes()  # three times as fast as Pillow
    tags, file = Image.Exif(), io.BytesIO()
    tags[ExifTags.Base.Orientation] = orientation
    Image.fromarray(levels).save(file, "PNG", exif=tags, compress_level=1)
    return file.getvalue()


class PredictionFolder:
    """`model` identifies all that decides the predictions. `write` may be called from several threads.

    `per_image` and `tables` name every file that the task may write. In the first, `{}` stands for the
    image's id; those that lie in no subfolder are the submission, which only one model may fill.
    """

    def __init__(
        self,
        path: Path,
        model: str,
        per_image: Sequence[str] = (),
        tables: Sequence[str] = (),
        command: str = "predict",
    ) -> None:
        self.path, self.model, self._per_image, self._tables = path, model, per_image, tables
        self._command = command
        self._ledger = path / PREDICTION_LEDGER
        self._lock = threading.Lock()

    def make_room(self, image_ids: Collection[str]) -> None:
        """Remove the earlier predictions for these images, so that none outlasts a failure.

        Nothing is removed if a user's file is in the way, or another model's masks would remain.
        """
        if self._per_image and (unfit := [id for id in image_ids if re.search(r"[\\/]", id)]):
            raise UserError(f"These ids cannot name a file: {some_of(unfit)}. Remove their slashes.")
        coming = {match_key(name.format(id)) for id in image_ids for name in self._per_image} | {
            *self._tables
        }
        entries = self._entries()
        listed = {name: (digest, model) for name, digest, model in entries}
        present = [
            file.relative_to(self.path).as_posix()
            for pattern in ("*", "probabilities/*", "overlays/*")
            for file in self.path.glob(pattern)
        ]
        replaced = [name for name in present if match_key(name) in coming]
        submission = [name.format("[!.]*") for name in self._per_image if "/" not in name]
        masks = [name for name in present if any(fnmatchcase(name.lower(), form) for form in submission)]
        unknown = {*replaced, *masks} - listed.keys()
        changed = {
            name
            for name in {*replaced} - unknown
            if _digest((self.path / name).read_bytes()) != listed[name][0]
        }
        if foreign := unknown | changed:
            raise UserError(
                f"output_dir={self.path} holds files that {self._command} did not write, or that were "
                f"changed since: {some_of(sorted(foreign))}. Move them, or choose another output_dir."
            )
        if stale := [name for name in {*masks} - {*replaced} if listed[name][1] != self.model]:
            raise UserError(
                f"output_dir={self.path} holds masks of other images, made from other inputs or "
                f"options: {some_of(sorted(stale))}. Delete them, or choose another output_dir."
            )
        if replaced:
            log.info("Replacing %d files of an earlier %s in %s.", len(replaced), self._command, self.path)
        for name in replaced:
            (self.path / name).unlink()
        for partial, meant in leftovers(self.path).items():  # the official scorer would count them as masks
            if meant == self._ledger or match_key(meant.relative_to(self.path).as_posix()) in coming:
                partial.unlink()
        self.path.mkdir(parents=True, exist_ok=True)
        kept = {*present} - {*replaced}
        lines = [json.dumps(entry) + "\n" for entry in entries if entry[0] in kept]
        with replacing(self._ledger) as partial:
            partial.write_text("".join(lines), encoding="utf-8")

    def write(self, name: str, contents: bytes) -> None:
        # Entered first, so that a kill cannot leave a file that looks like a user's.
        with self._lock, self._ledger.open("a", encoding="utf-8") as ledger:
            ledger.write(json.dumps([name, _digest(contents), self.model]) + "\n")
        (self.path / name).parent.mkdir(exist_ok=True)
        with replacing(self.path / name) as partial:
            partial.write_bytes(contents)

    def _entries(self) -> list[list[str]]:
        lines = self._ledger.read_bytes().splitlines(keepends=True) if self._ledger.is_file() else []
        try:
            return [json.loads(line) for line in lines if line.endswith(b"\n")]  # a full disk cuts the last
        except ValueError as error:
            raise UserError(f"{self._ledger} is damaged. Choose another output_dir.") from error


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]
