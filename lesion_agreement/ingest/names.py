"""The few words that are standard in the names of files, folders and columns."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Literal

Folders = tuple[str, ...]
Link = tuple[str, str]  # such as ("lesion", "HAM_01"); images that share one are one case

ATTRIBUTES = ("pigment_network", "negative_network", "streaks", "milia_like_cyst", "globules")
SUPERPIXELS = "superpixels"
FILE_COLUMNS = (*ATTRIBUTES, SUPERPIXELS)
UNKNOWN = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"})
CASE_WORDS = {"patient", "subject", "subj", "case", "mrn", "fold"}  # what a split should not divide
CHALLENGE_FOLDER = re.compile(r"(?:ISIC-?|ISBI)(201[678])_[\w-]*(?:Training|Validation|Test)[^/\\]*", re.I)
ARCHIVE_ID = re.compile(r"ISIC_\d{7}", re.I)

UNREVIEWED = "unreviewed_draft"
# The origins of masks that are no one person's own opinion, the most trusted first.
DERIVED = ("consensus", "corrected_draft", "accepted_draft", UNREVIEWED)
ORIGINS = ("annotator", "drawn", *DERIVED)

ID_COLUMNS = ("image_id", "isic_id", "image_name", "img_id", "img_name", "name", "id")
IMAGE_COLUMNS = (
    *("image", "image_path", "image_file", "images", "img", "img_path", "img_filename", "image_filename"),
    *("file_name", "derm", "path", "file_path", "file"),
)
# The likeliest come first. A column `name` or `id` may as well name a person or number the rows.
NAME_COLUMNS = (*ID_COLUMNS[:-2], *IMAGE_COLUMNS, *ID_COLUMNS[-2:])

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NNUNET_SPLITS = {"imagesTr": "train", "labelsTr": "train", "imagesTs": "test", "labelsTs": "test"}
_SPLIT_ENDING = re.compile(r"(?:set|data|x|y)$")
_HELD_OUT = re.compile(r"(?<![a-z])(?i:h[eo]ld[-_ ]?out(?:set|data)?)(?![a-z])")

_IMAGE_WORDS = {"image", "img", "input", "photo", "picture", "original", "jpegimage", "originalimage"}
_MASK_WORDS = {"mask", "target", "groundtruth", "truth", "gt", "label", "annotation", "segmentation", "seg"}
_ROLE_WORDS = _IMAGE_WORDS | _MASK_WORDS | {"ground", "originalmask", "segmentationclass"}
_DERIVED_WORDS = {"prediction", "pred", "overlay", "preview", "thumbnail", "visualization", "consensus"}
_NO_PERSON_WORDS = _DERIVED_WORDS | {
    *("predicted", "staple", "majority", "hair", "artifact", "artefact"),
    *("result", "output", "inference", "submission"),
    *("copy", "backup", "bak", "old", "resized"),
}
_COPY_MARK = re.compile(r"^\(\d+\)$|\d\dx\d\d")
_OTHER_FOLDER = re.compile(r"IMD\d+_roi|SegmentationObject")  # PH2's colour regions, and CVAT's instances
_NUMBERED_CASE = re.compile(
    r"(?<![a-z])(?:(?P<patient>patient|subject|participant|pat|subj?)|(?P<group>case))"
    r"(?:[-_ ]?(?:id|no))?(?:[-_ ][a-z]{1,3})?[-_ ]?\d+(?:[a-z]\b)?",
    re.I,
)


def frame_of(mask_name: str) -> str:
    """The ISIC Archive's masks follow the stored pixels, whatever an image's EXIF tag says."""
    return "stored" if ARCHIVE_ID.match(mask_name) else ""


@lru_cache(maxsize=1024)
def words(name: str) -> tuple[str, ...]:
    """The words of a name in lower case: `originalMasks_v2` has original, masks, v and 2."""
    return tuple(map(str.lower, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)))


def has_word(name: str, wanted: Container[str]) -> bool:
    """Whether a name has one of the words, or its plural."""
    return any(word in wanted or word.removesuffix("s") in wanted for word in words(name))


@lru_cache(maxsize=1024)
def holds_other_pictures(folder: str) -> bool:
    """Whether a folder is named for what is neither an image nor an annotator's lesion mask."""
    return bool(_OTHER_FOLDER.fullmatch(folder) or has_word(folder, _DERIVED_WORDS))


@lru_cache(maxsize=1024)
def is_no_person(annotator: str) -> bool:
    """Whether what tells a mask from the others of its image marks a copy or a program's result."""
    return has_word(annotator, _NO_PERSON_WORDS) or bool(_COPY_MARK.search(annotator))


def case_in(name: str) -> Link | None:
    """The numbered patient or case in a name: `patient_3_images` gives ("patient", "patient_3")."""
    match = _NUMBERED_CASE.search(name)
    return (str(match.lastgroup), match[0]) if match else None


@lru_cache(maxsize=1024)
def role_of(folders: Folders) -> Literal["image", "mask", ""]:
    """What a folder holds, according to the innermost of its folders whose name says so."""
    for folder in reversed(folders):
        if has_word(folder, _MASK_WORDS):
            return "mask"
        if has_word(folder, _IMAGE_WORDS):
            return "image"
    return ""


@lru_cache(maxsize=1024)
def own_name(folder: str) -> str:
    """A folder's name without the words for what it holds: `masks_alice` gives `alice`."""
    is_standard = CHALLENGE_FOLDER.match(folder) or folder in _NNUNET_SPLITS
    return "" if is_standard else _without(folder, _ROLE_WORDS)


@lru_cache(maxsize=1024)
def telling_name(folder: str) -> str:
    """As `own_name`, and without the words for a split: `alice_train_masks` gives `alice`."""
    rest = _without(_HELD_OUT.sub("", own_name(folder)), _SPLITS)
    return "" if split_in(rest) else rest


def _without(name: str, unwanted: Container[str]) -> str:
    parts = re.split(r"([-_ ]+)", name)
    return "".join(part for part in parts if part.lower().removesuffix("s") not in unwanted).strip("-_ ")


@lru_cache(maxsize=1024)
def split_in(name: str) -> str:
    """The one of train, validation and test that a name speaks of, or ""."""
    bare = (_SPLIT_ENDING.sub("", word) for word in words(name))
    found = {_SPLITS[word] for word in bare if word in _SPLITS}
    if not found and _HELD_OUT.search(name):
        return "test"
    return found.pop() if len(found) == 1 else _NNUNET_SPLITS.get(name, "")


@lru_cache(maxsize=1024)
def split_of(folders: Folders) -> str:
    """The split of the innermost folder that names one, or ""."""
    return next(filter(None, map(split_in, reversed(folders))), "")
