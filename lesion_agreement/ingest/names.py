"""What the names of files and folders say, in the public data sets and by common habit."""

import re
from collections.abc import Container, Mapping
from functools import lru_cache
from statistics import median
from typing import Literal

from lesion_agreement.ingest.listing import Folders, file_name
from lesion_agreement.ingest.rows import Link

Role = Literal["image", "mask", ""]

ATTRIBUTES = ("pigment_network", "negative_network", "streaks", "milia_like_cyst", "globules")
SUPERPIXELS = "superpixels"

UNKNOWN = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"})
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_IMAGE_WORDS = {"image", "img", "input", "photo", "picture", "original", "jpegimage"}
_MASK_WORDS = {"mask", "target", "groundtruth", "truth", "gt", "label", "annotation", "segmentation", "seg"}
_DERIVED_WORDS = {"prediction", "pred", "overlay", "preview", "thumbnail", "visualization", "consensus"}
_NO_PERSON_WORDS = _DERIVED_WORDS | {
    *("predicted", "staple", "majority", "hair", "artifact", "artefact"),
    *("result", "output", "inference", "submission"),
    *("copy", "backup", "bak", "old", "resized"),
}
_COPY_MARK = re.compile(r"^\(\d+\)$|\d\dx\d\d")
_SPLIT_ENDING = re.compile(r"(?:set|data|x|y)$")
_HELD_OUT = re.compile(r"(?<![a-z])(?i:h[eo]ld[-_ ]?out(?:set|data)?)(?![a-z])")
CHALLENGE_FOLDER = re.compile(r"(?:ISIC-?|ISBI)(201[678])_[\w-]*(?:Training|Validation|Test)", re.I)
ARCHIVE_ID = re.compile(r"ISIC_\d{7}", re.I)

_OTHER_FOLDER = re.compile(r"IMD\d+_roi|SegmentationObject")  # PH2's colour regions, and CVAT's instances
_CASE = re.compile(
    r"(?<![a-z])(?:(?P<patient>patient|subject|participant|pat|subj?)|(?P<lesion>lesion)|(?P<group>case))"
    r"[-_ ]?(?:id|no)?[-_ ]?[a-z]{0,3}[-_]?\d+(?:[a-z]\b)?",
    re.I,
)
_IDENTIFIER = re.compile(r"[\w.#-]*\d[\w.#-]*|[^\W\d]+ \d+")
_DATE = re.compile(
    r"(?:19|20)\d\d(?:[-_./]?[01]\d(?:[-_./]?[0-3]\d)?)?(?:[T_ ].*)?|\d\d?[-_./]\d\d?[-_./]\d+"
)
# What describes an image, a patient or a batch of files, and never is a case, a split or the truth.
_CIRCUMSTANCES = {
    *("site", "location", "localization", "anatom", "region", "sex", "gender", "male", "female", "age"),
    *("date", "time", "year", "month", "week", "day", "hospital", "clinic", "center", "centre", "source"),
    *("institution", "camera", "device", "scanner", "modality", "type", "size", "stage", "grade", "score"),
    *("fitzpatrick", "skin", "class", "category", "label", "diagnosis", "icd", "license", "attribution"),
    *("ajcc", "tnm", "breslow", "clark"),
    *("part", "batch", "annotator", "rater", "reader", "user", "doctor", "note", "url"),
}
_HASH_WORDS = {"md", "hash", "sha"}
CASE_WORDS = {
    *("patient", "patienten", "paciente", "pat", "pid", "mrn", "subject", "subj", "participant", "person"),
    *("individual", "case"),
}
_MOST_IMAGES_OF_A_CASE = 50  # typically; more are a class, a clinic or a batch


def frame_of(mask_name: str) -> str:
    """The ISIC Archive's masks follow the stored pixels, whatever an image's EXIF tag says."""
    return "stored" if ARCHIVE_ID.match(mask_name) else ""


@lru_cache(maxsize=1024)
def holds_other_pictures(folder: str) -> bool:
    """Whether a folder is named for what is neither an image nor an annotator's lesion mask."""
    return bool(_OTHER_FOLDER.fullmatch(folder) or has_word(folder, _DERIVED_WORDS))


def case_in(name: str) -> Link | None:
    """`patient_3_images` names ("patient", "patient_3")."""
    match = _CASE.search(name)
    return (str(match.lastgroup), match[0]) if match else None


def is_circumstance(name: str) -> bool:
    is_file_hash = has_word(name, _HASH_WORDS) and not has_word(name, CASE_WORDS)
    return is_file_hash or has_word(name, _CIRCUMSTANCES)


def look_like_cases(sizes: Mapping[str, int], numbered: bool = False) -> bool:
    """Whether values, each with its number of images, could be patients or lesions.

    They must look like codes, unless something else says that they are `numbered`.
    """
    if len(sizes) < 3 or max(sizes.values()) < 2 or median(sizes.values()) > _MOST_IMAGES_OF_A_CASE:
        return False
    codes = (_IDENTIFIER.fullmatch(name) and not is_circumstance(name) for name in sizes)
    return not all(map(_DATE.fullmatch, sizes)) and (numbered or 2 * sum(map(bool, codes)) > len(sizes))


@lru_cache(maxsize=1024)
def words(name: str) -> tuple[str, ...]:
    """`originalMasks_v2` has original, masks, v and 2."""
    return tuple(map(str.lower, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)))


def has_word(name: str, wanted: Container[str]) -> bool:
    """Also in the plural."""
    return any(word in wanted or word.removesuffix("s") in wanted for word in words(name))


@lru_cache(maxsize=1024)
def role_of(folders: Folders) -> Role:
    """What the innermost folder with a telling name says that it holds."""
    for folder in reversed(folders):
        if has_word(folder, _MASK_WORDS):
            return "mask"
        if has_word(folder, _IMAGE_WORDS):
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
    return has_word(annotator, _NO_PERSON_WORDS) or bool(_COPY_MARK.search(annotator))


def _without(name: str, unwanted: Container[str]) -> str:
    parts = re.split(r"([-_ ]+)", name)
    return "".join(part for part in parts if part.lower().removesuffix("s") not in unwanted).strip("-_ ")


@lru_cache(maxsize=1024)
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
