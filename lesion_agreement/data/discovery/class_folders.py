"""Diagnoses from the names of folders, where there is a folder per class."""

import re
from collections.abc import Sequence

from lesion_agreement.data.diagnoses import challenge_class, name_key
from lesion_agreement.data.discovery.listing import File, file_name, match_key
from lesion_agreement.data.discovery.names import annotator_in, split_in
from lesion_agreement.errors import UserError, some_of

_NO_CLASS = re.compile(r"(?<![a-z])(part|batch|fold|patient|subject|case|lesion|IMD)[-_ ]?\d+", re.I)
_NO_LABEL = {"unknown", "unlabeled", "unlabelled", "unsorted"}


def classes_by_folder(images: Sequence[File], optional: bool) -> dict[str, str]:
    """The class of each of one root's images that has one, by its path."""
    places = {file.path: _telling_folders(file) for file in images}
    depth = max(map(len, places.values()))
    levels = [{place[level] for place in places.values() if level < len(place)} for level in range(depth)]
    varying = [level for level, names in enumerate(levels) if len(set(map(name_key, names))) > 1]
    if len(varying) > 1:
        known = [level for level in varying if any(map(challenge_class, levels[level]))]
        if len(known) != 1 and optional:
            return {}
        if len(known) != 1:
            raise UserError(
                f"The classes in {images[0].root} could be the folders "
                f"{some_of(sorted(levels[varying[0]]), 3)} "
                f"or the folders {some_of(sorted(levels[varying[1]]), 3)}. Give a table with the columns "
                "image and label, and lesion_id or patient_id if folders stand for those."
            )
        varying = known
    if not levels:
        name = file_name(images[0].root)
        return dict.fromkeys(places, name) if challenge_class(name) else {}
    level = varying[0] if varying else depth - 1
    return {
        path: place[level]
        for path, place in places.items()
        if level < len(place) and place[level].lower() not in _NO_LABEL
    }


def _telling_folders(file: File) -> list[str]:
    """Without those named for a split, for what they hold, for the image itself, or for a numbered batch."""
    names = (annotator_in(folder) for folder in file.folders if not _NO_CLASS.search(folder))
    return [
        name
        for name in names
        if name and not split_in(name) and (name.isdigit() or match_key(name) != match_key(file.stem))
    ]
