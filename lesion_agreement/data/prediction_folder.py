"""The folder that `predict` writes. It replaces only its own files, and holds one model's at a time."""

import hashlib
import json
import logging
import re
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from lesion_agreement.atomic import replacing
from lesion_agreement.data.layouts.listing import PREDICTION_LEDGER, match_key
from lesion_agreement.errors import UserError, some_of

log = logging.getLogger(__name__)

Kind = Literal["mask", "probability", "overlay"]

TABLE = "measurements.csv"
_NAMES: dict[Kind, str] = {
    "mask": "{}_segmentation.png",
    "probability": "probabilities/{}_probability.png",
    "overlay": "overlays/{}_overlay.jpg",
}
_EXTRA = re.compile(r"[\\/](probabilities[\\/][^\\/]+_probability\.png|overlays[\\/][^\\/]+_overlay\.jpg)$")


def file_of(kind: Kind, image_id: str) -> str:
    """A file's name within the folder."""
    return _NAMES[kind].format(image_id)


def is_extra(path: str) -> bool:
    """Whether a picture is a probability map or an overlay, in any folder of predictions."""
    return bool(_EXTRA.search(path))


class PredictionFolder:
    """`model` identifies all that decides the masks. `write` may be called from several threads."""

    def __init__(self, path: Path, model: str) -> None:
        self.path, self.model = path, model
        self._ledger = path / PREDICTION_LEDGER
        self._lock = threading.Lock()

    def make_room(self, image_ids: Collection[str]) -> None:
        """Remove the earlier predictions for these images, so that none outlasts a failure.

        Nothing is removed if a user's file is in the way, or another model's masks would remain.
        """
        if unfit := [image_id for image_id in image_ids if re.search(r"[\\/]", image_id)]:
            raise UserError(f"These ids cannot name a file: {some_of(unfit)}. Remove their slashes.")
        coming = {match_key(file_of(kind, id)) for id in image_ids for kind in _NAMES} | {TABLE}
        entries = self._entries()
        listed = {name: (digest, model) for name, digest, model in entries}
        present = [
            file.relative_to(self.path).as_posix()
            for pattern in ("*", "probabilities/*", "overlays/*")
            for file in self.path.glob(pattern)
        ]
        replaced = [name for name in present if match_key(name) in coming]
        masks = [name for name in present if re.fullmatch(r"[^.].*_segmentation\.png", name, re.I)]
        unknown = {*replaced, *masks} - listed.keys()
        changed = {
            name
            for name in {*replaced} - unknown
            if _digest((self.path / name).read_bytes()) != listed[name][0]
        }
        if foreign := unknown | changed:
            raise UserError(
                f"output_dir={self.path} holds files that predict did not write, or that were changed since: "
                f"{some_of(sorted(foreign))}. Move them, or choose another output_dir."
            )
        if stale := [name for name in {*masks} - {*replaced} if listed[name][1] != self.model]:
            raise UserError(
                f"output_dir={self.path} holds masks of other images, made with another checkpoint or other "
                f"options: {some_of(sorted(stale))}. Delete them, or choose another output_dir."
            )
        if replaced:
            log.info("Replacing %d files of an earlier prediction in %s.", len(replaced), self.path)
        for name in replaced:
            (self.path / name).unlink()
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
