"""What the names of files and folders say, in the public data sets and by common habit."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Literal, NamedTuple

from lesion_agreement.data.discovery.listing import Folders, file_name

Role = Literal["image", "mask", ""]

ATTRIBUTES = ("pigment_network", "negative_network", "streaks", "milia_like_cyst", "globules")
SUPERPIXELS = "superpixels"

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_IMAGE_WORDS = {"image", "img", "input", "photo", "picture", "original", "jpegimage"}
_MASK_WORDS = {"mask", "target", "groundtruth", "truth", "gt", "label", "annotation", "segmentation", "seg"}
_DERIVED_WORDS = {"prediction", "pred", "overlay", "preview", "thumbnail", "visualization", "consensu"}
_NO_PERSON_WORDS = _DERIVED_WORDS | {
    *("predicted", "staple", "majority", "hair", "artifact", "artefact"),
    *("copy", "backup", "bak", "old", "resized"),
}
_COPY_MARK = re.compile(r"^\(\d+\)$|\d\dx\d\d")
_SPLIT_ENDING = re.compile(r"(?:set|data|x|y)$")
_HELD_OUT = re.compile(r"(?<![a-z])(?i:h[eo]ld[-_ ]?out(?:set|data)?)(?![a-z])")
CHALLENGE_FOLDER = re.compile(r"(?:ISIC-?|ISBI)(201[678])_[\w-]*(?:Training|Validation|Test)", re.I)
ARCHIVE_ID = re.compile(r"ISIC_\d{7}", re.I)

_NOT_LESION = re.compile(
    r"_(?:(?P<superpixel_maps>superpixels)|(?P<attribute_masks>attribute_\w+)"
    r"|(?P<consensus_masks>ST_ST_ST_ST|MV_MV_MV_MV))$",
    re.I,
)
_NOT_LESION_FOLDER = re.compile(r"(?P<colour_regions>IMD\d+_roi)|(?P<instance_masks>SegmentationObject)")

# The first that fits names the layout.
_MASK_NAMES = {
    layout: re.compile(pattern, re.I)
    for layout, pattern in {
        "IMA++": r"(?P<id>.+)_(?P<annotator>A\d\d)_(?P<tool>T\d)_(?P<skill>S\d)_[0-9a-f]+",
        "Less is More": r"(?P<id>.+)_segmentation_\d+",
        "ISIC": r"(?P<id>ISIC_\d{7})_segmentation",
        "ISIC Archive dump": r"(?P<id>.+?)(?:_segmentation|_mask)?_(?P<skill>expert|novice)(?:_?\d+)?",
        "PH2": r"(?P<id>IMD\d+)_lesion",
        "Dermofit": r"(?P<id>[A-Z]\d+[a-z]?)mask",
        "suffixed names": r"(?P<id>.+?)(?:[-_. ]?(?:mask|segmentation)|[-_. ](?:seg|gt|label|lesion))"
        r"(?:[-_ ]?\d+)?",
        "suffixed names with annotators": r"(?P<id>.+)[-_. ](?:mask|segmentation)[-_ ](?P<annotator>.+)",
        "a folder per image": r"mask|segmentation",
        "prefixed names": r"(?:mask|segmentation|seg|gt)[-_ ](?P<id>.+)",
    }.items()
}


class MaskName(NamedTuple):
    layout: str
    id: str = "image"
    annotator: str = ""
    tool: str = ""
    skill: str = ""


def parse_mask_name(stem: str) -> MaskName | None:
    for layout, pattern in _MASK_NAMES.items():
        if match := pattern.fullmatch(stem):
            return MaskName(layout, **match.groupdict())
    return None


def frame_of(mask_name: str) -> str:
    """The ISIC Archive's masks follow the stored pixels, whatever an image's EXIF tag says."""
    return "stored" if ARCHIVE_ID.match(mask_name) else ""


def why_not_lesion(stem: str, folders: Folders = ()) -> str:
    """What a picture is, if it is neither an image nor an annotator's lesion mask."""
    match = _NOT_LESION.search(stem)
    return str(match.lastgroup).replace("_", " ") if match else _why_not_lesion_folder(folders)


@lru_cache(maxsize=1024)
def _why_not_lesion_folder(folders: Folders) -> str:
    for folder in folders:
        if match := _NOT_LESION_FOLDER.fullmatch(folder):
            return str(match.lastgroup).replace("_", " ")
        if _DERIVED_WORDS & _singular_words(folder):
            return f"pictures in {folder}"
    return ""


def words(name: str) -> list[str]:
    """`originalMasks_v2` has original, masks, v and 2."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _singular_words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in words(name)}


@lru_cache(maxsize=1024)
def role_of(folders: Folders) -> Role:
    """What the innermost folder with a telling name says that it holds."""
    for folder in reversed(folders):
        found = _singular_words(folder)
        if found & _MASK_WORDS:
            return "mask"
        if found & _IMAGE_WORDS:
            return "image"
    return ""


@lru_cache(maxsize=1024)
def own_name(folder: str) -> str:
    """A folder's name without the words for what it holds: `masks_alice` gives `alice`."""
    if CHALLENGE_FOLDER.match(folder) or folder == "SegmentationClass":
        return ""
    return _without(folder, _IMAGE_WORDS | _MASK_WORDS | {"ground", "originalimage", "originalmask"})


@lru_cache(maxsize=1024)
def annotator_in(folder: str) -> str:
    return _without(_HELD_OUT.sub("", own_name(folder)), SPLITS)


@lru_cache(maxsize=1024)
def is_no_person(annotator: str) -> bool:
    """What tells a mask from the others of its image may mark a copy, or a program's result."""
    return bool(_NO_PERSON_WORDS & _singular_words(annotator) or _COPY_MARK.search(annotator))


def _without(name: str, unwanted: Container[str]) -> str:
    parts = re.split(r"([-_ ]+)", name)
    return "".join(part for part in parts if part.lower().removesuffix("s") not in unwanted).strip("-_ ")


def split_in(name: str) -> str:
    bare = (_SPLIT_ENDING.sub("", word) for word in words(name))
    found = {SPLITS[word] for word in bare if word in SPLITS}
    if not found and _HELD_OUT.search(name):
        return "test"
    return found.pop() if len(found) == 1 else ""


@lru_cache(maxsize=1024)
def split_of(root: str, folders: Folders) -> str:
    """The root's own name counts only if it is a split's or a challenge's: `my_test_data` is just a name."""
    name = file_name(root)
    own = [name] if name.lower() in SPLITS or CHALLENGE_FOLDER.match(name) else []
    return next(filter(None, map(split_in, reversed([*own, *folders]))), "")


@lru_cache(maxsize=1024)
def challenge_of(root: str, folders: Folders) -> str:
    matches = filter(None, map(CHALLENGE_FOLDER.match, (file_name(root), *folders)))
    return next((f"ISIC {match[1]}" for match in matches), "")
