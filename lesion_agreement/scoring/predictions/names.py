"""Finding each image's prediction in a folder that any tool wrote."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import File, id_of, match_key, scan
from lesion_agreement.ingest.names import ARCHIVE_ID, ATTRIBUTES
from lesion_agreement.ingest.patterns import Pattern
from lesion_agreement.io.problems import Problem

log = logging.getLogger(__name__)

_ATTRIBUTE = "|".join(f"(?P<{name}>{name.replace('_', '[-_ ]?')})" for name in ATTRIBUTES)
_ATTRIBUTE_NAME = re.compile(rf"[-_. ]*(?:attribute[-_. ]*)?(?:{_ATTRIBUTE})s?", re.I)

_USUAL = (
    r"seg(?:mentation)?|mask|pred(?:iction|icted)?|prob(?:s|ability|abilities)?|map|out(?:put)?|result|binary"
    r"|label|lesion"
)
_USUAL_FORM = re.compile(rf"(?:[-_. ]|\{{id\}}|jpe?g|png|{_USUAL})*", re.I)
_AROUND_AN_ID = re.compile(rf"[-_. ]|(?={_USUAL})", re.I)
_TRUTH = re.compile(
    r"(?<![a-z])(?:gt|(?:ground)?truth|true|target|label|annotation|ref(?:erence)?|expert|manual)s?(?![a-z])",
    re.I,
)
_TO_LOOK_AT = re.compile("overlay|preview|thumbnail|superpixels", re.I)


class Candidate(NamedTuple):
    """A file that is named after an image."""

    image_id: str
    file: File
    form: str  # its stem, with `{id}` in place of the image's name

    @property
    def pattern(self) -> str:
        return str(Path(self.file.path).with_name(f"{self.form}.{self.file.extension}"))


def find_predictions(
    folder: Path, truth: pd.DataFrame, pattern: str = ""
) -> tuple[dict[str, str], list[Problem]]:
    """Return each prediction's path by image id, and a problem for each image that has none, or several.

    `pattern` is the user's, and starts at `folder`. Where `truth` has the column `attribute`, its ids are
    `<image>_attribute_<name>`.
    """
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder of predictions.")
    image_ids = truth["image_id"].unique().tolist()
    if not (candidates := find_candidates(folder, truth, pattern)):
        raise UserError(
            f"No file in {folder / pattern} is named after an image of the data, as {image_ids[0]}.png would "
            f"be. For other names, give a pattern such as '{folder / '{id}_gt.png'}'. "
            f"For attributes or diagnoses, set task= too. Found:\n{scan(folder).describe()}"
        )
    # Deeper folders hold extras, such as an earlier run. They never stand in for a missing file.
    depth = min(len(each.file.folders) for each in candidates)
    by_image = grouped((each for each in candidates if len(each.file.folders) == depth), lambda c: c.image_id)
    # A JPEG beside another file is the photograph.
    by_image = {key: [each for each in own if not each.file.is_jpeg] or own for key, own in by_image.items()}
    rivals = [own for own in by_image.values() if len(own) > 1]
    if len(rivals) > len(image_ids) / 2:
        raise UserError(f"{folder} holds several files for each image. {choice_of_patterns(rivals[0])}")

    paths, problems = {}, []
    for image_id in image_ids:
        files = [each.file.path for each in by_image.get(image_id, ())]
        if len(files) == 1:
            paths[image_id] = files[0]
        else:
            cause = (
                f"has several predictions: {some_of(files)}" if files else f"has no prediction in {folder}"
            )
            problems.append(Problem(image_id, cause))
    return paths, problems


def find_candidates(folder: Path, truth: pd.DataFrame, pattern: str = "") -> list[Candidate]:
    """List the files under `folder`, at any depth, that could be the prediction for an image of `truth`."""
    owners, listing = _owners(truth), scan(folder)
    files = listing.pictures + [file for file in listing.others if file.extension == "npy"]
    if pattern:
        compiled = Pattern(pattern.removesuffix(".npy"), "predictions")
        files = [file for file in files if file.extension == "npy" or not pattern.endswith(".npy")]
        matches = ((file, compiled.match(file)) for file in files)
        files = [file._replace(stem=fields["id"]) for file, fields in matches if fields]
    candidates = [each for file in files if (each := _read_name(file, owners, "attribute" in truth))]
    if others := len(files) - len(candidates):
        log.info("%s: %d files belong to no scored image.", folder, others)
    if pattern:
        return [each for each in candidates if each.form == "{id}"]
    # `a_b.png` may belong to another image than `a`, unless most images have a file that ends in `_b`.
    counts, most = Counter(each.form for each in candidates), truth["image_id"].nunique() / 2
    return [
        each
        for each in candidates
        if (_USUAL_FORM.fullmatch(each.form) or ARCHIVE_ID.match(each.image_id) or counts[each.form] > most)
        and not _is_named_as_something_else(each)
    ]


def choice_of_patterns(candidates: Iterable[Candidate]) -> str:
    patterns = "".join(f"\n  '{each.pattern}'" for each in candidates)
    return f"In place of the folder, give the pattern of the predictions:{patterns}"


def _owners(truth: pd.DataFrame) -> dict[str, str]:
    """Map each name that stands for one image alone to the image's id: the id itself, or a file's name."""
    other_names = {
        (name, image_id)
        for image_id, image, mask in truth[["image_id", "image", "mask"]].to_numpy().tolist()
        # A mask's name that holds the id is read as the id with further words.
        for path in (image, "" if image_id in id_of(mask) else mask)
        if (name := match_key(id_of(path))) and "attribute" not in truth
    }
    counts = Counter(name for name, _ in other_names)
    by_file = {name: image_id for name, image_id in other_names if counts[name] == 1}
    return by_file | {match_key(image_id): image_id for image_id in truth["image_id"]}


def _read_name(file: File, owners: Mapping[str, str], of_attributes: bool) -> Candidate | None:
    """Find the longest part of the file's name that names an image."""
    stem, ending = file.stem, ""
    if of_attributes:
        if not (found := list(_ATTRIBUTE_NAME.finditer(stem))):
            return None
        attribute = found[-1]  # the image's own name may hold one too
        stem = (stem[: attribute.start()] + stem[attribute.end() :]).strip("-_. ")
        ending = f"_attribute_{attribute.lastgroup}"
    gaps = list(_AROUND_AN_ID.finditer(stem))
    starts, ends = [0, *(gap.end() for gap in gaps)], [*(gap.start() for gap in gaps), len(stem)]
    spans = [
        (start, end) for start in starts for end in ends if match_key(stem[start:end] + ending) in owners
    ]
    if not spans:
        return None
    start, end = max(spans, key=lambda span: span[1] - span[0])
    return Candidate(owners[match_key(stem[start:end] + ending)], file, stem[:start] + "{id}" + stem[end:])


def _is_named_as_something_else(candidate: Candidate) -> bool:
    """Whether the file's name or folders say that it is a picture to look at, an attribute or the truth."""
    form = candidate.form
    if _TO_LOOK_AT.search(form) or _ATTRIBUTE_NAME.search(form):
        return True
    # Alone in a name, `label` is usual for a prediction. As a folder's name it stands for the truth.
    words = " ".join([*candidate.file.folders, "" if _USUAL_FORM.fullmatch(form) else form])
    return bool(_TRUTH.search(words)) and "pred" not in f"{words} {form}".lower()
