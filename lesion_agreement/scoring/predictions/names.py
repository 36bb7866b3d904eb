"""Finding each image's prediction in a folder that any tool wrote."""

import logging
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path

import pandas as pd

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.layouts import OTHER_PICTURES
from lesion_agreement.ingest.listing import JPEG_EXTENSIONS, File, id_of, match_key, scan
from lesion_agreement.ingest.names import ARCHIVE_ID, ATTRIBUTES, words
from lesion_agreement.ingest.namesakes import are_copies
from lesion_agreement.io.problems import Problem

log = logging.getLogger(__name__)

_MAP_WORD = r"prob(?:s|ability|abilities)?(?:[-_ ]?map)?"
_WORD = (
    rf"{_MAP_WORD}|seg(?:mentation|mented)?|mask|pred(?:iction|icted|ict)?|out(?:put)?|result|label|lesion"
    "|binary"
)
_AFFIXES = re.compile(rf"(.+?)[-_. ]*(?:{_WORD})"), re.compile(rf"(?:{_WORD})[-_. ]+(.+)")
_ATTRIBUTE = "|".join(f"(?P<{name}>{name.replace('_', '[-_ ]?')})" for name in ATTRIBUTES)
ATTRIBUTE_NAME = re.compile(rf"[-_. ]*(?:attribute[-_. ]*)?(?:{_ATTRIBUTE})s?", re.I)
_TRUTH = re.compile(r"gts?|(?:ground)?truths?|true|(?:target|label|annotation|reference)s?|ref|expert|manual")
_ID_IN_NAME = re.compile(rf"{ARCHIVE_ID.pattern}(?!\d)", re.I)
_TO_LOOK_AT = re.compile("overlay|preview|thumbnail", re.I)


def find_predictions(folder: Path, truth: pd.DataFrame) -> tuple[dict[str, str], list[Problem]]:
    """The prediction's path by image id, and a problem for each image that has none, or several.

    Where `truth` has the column `attribute`, its ids are `<image>_attribute_<name>`.
    """
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder of predictions; unpack an archive first.")
    listing = scan(folder)
    of_attributes = "attribute" in truth
    owners = _owners(truth.assign(image="") if of_attributes else truth)
    name_in = _attribute_name if of_attributes else _lesion_name
    named, unused = [], []
    for file in listing.pictures + [file for file in listing.others if file.extension == "npy"]:
        if name := name_in(file.stem, owners):
            named.append((owners[name], file))
        else:
            unused.append(file)
    named = _without_truth(named, folder)
    by_depth: dict[int, dict[str, list[File]]] = defaultdict(lambda: defaultdict(list))
    for image_id, file in named:
        by_depth[len(file.folders)][image_id].append(file)
    if not by_depth:
        example = truth["image_id"].iloc[0]
        usual = "" if of_attributes else f"{example}_segmentation.png or "
        raise UserError(
            f"No file in {folder} is named after an image of the data, as {usual}{example}.png would be. "
            f"Found:\n{listing.describe()}"
        )
    # Deeper folders hold extras, such as overlays or an earlier run. They never stand in for a missing file.
    depth = min(by_depth)
    if others := [Path(file.path).name for file in unused if len(file.folders) == depth]:
        log.info("%s: %d files belong to no scored image: %s", folder, len(others), some_of(others, 3))

    paths, problems = {}, []
    masks = defaultdict(list)
    for image_id, mask in truth[["image_id", "mask"]].to_numpy().tolist():
        masks[image_id].append(mask)
    for image_id in masks:
        best = _best(by_depth[depth][image_id], masks[image_id])
        if len(best) == 1:
            paths[image_id] = best[0]
        else:
            cause = f"has several predictions: {some_of(best)}" if best else f"has no prediction in {folder}"
            problems.append(Problem(image_id, cause))
    return paths, problems


def _owners(truth: pd.DataFrame) -> dict[str, str]:
    """The image id by each name that stands for one image alone: its id, its file's or its mask's."""
    claims: dict[str, set[str]] = defaultdict(set)
    for image_id, image, mask, region in truth[["image_id", "image", "mask", "region"]].to_numpy().tolist():
        for path in filter(None, (image, "" if region else mask)):
            claims[match_key(id_of(path))].add(image_id)
    by_file = {name: ids.pop() for name, ids in claims.items() if len(ids) == 1}
    return by_file | {match_key(image_id): image_id for image_id in truth["image_id"]}


def _lesion_name(stem: str, names: Container[str]) -> str | None:
    if OTHER_PICTURES.fields_in(stem) is not None:
        return None
    name = next((name for name in _readings(match_key(stem)) if name in names), "")
    return name if name and not ATTRIBUTE_NAME.search(match_key(stem).replace(name, "")) else None


def _attribute_name(stem: str, names: Container[str]) -> str | None:
    if not (found := list(ATTRIBUTE_NAME.finditer(stem))):
        return None
    attribute = found[-1]  # the image's own name may hold one
    image = (stem[: attribute.start()] + stem[attribute.end() :]).strip("-_. ")
    readings = (f"{name}_attribute_{attribute.lastgroup}" for name in _readings(match_key(image)))
    return next((name for name in readings if name in names), None)


def _readings(stem: str) -> Iterator[str]:
    """The stem, then ever less of it. Only known words come off: `a_2` may be another image than `a`."""
    shorter = [stem]
    while shorter:
        yield from shorter
        yield from map(id_of, shorter)  # a.jpg.png
        matches = (affix.fullmatch(name) for name in shorter for affix in _AFFIXES)
        shorter = list(dict.fromkeys(match[1] for match in matches if match))
    # The challenge takes any name that holds an id. `_best` lets no such file win over another.
    if not _TO_LOOK_AT.search(stem) and not any(map(_TRUTH.fullmatch, _unknown_words(stem))):
        yield from _ID_IN_NAME.findall(stem)[:1]


def _unknown_words(stem: str) -> tuple[str, ...]:
    """What a name holds beside an ISIC id and known words."""
    rest = (
        words(ATTRIBUTE_NAME.sub(" ", id_of(_ID_IN_NAME.sub(" ", stem)))) if _ID_IN_NAME.search(stem) else []
    )
    return tuple(word for word in rest if not re.fullmatch(f"{_WORD}|map|jpe?g", word))


def _without_truth(named: list[tuple[str, File]], folder: Path) -> list[tuple[str, File]]:
    """A name or folder such as gt is the truth's, unless a model wrote nothing but files under such names."""
    as_truth = {file for image_id, file in named if _says_truth(file, image_id)}
    others = [file for _, file in named if file not in as_truth and file.extension not in JPEG_EXTENSIONS]
    if not as_truth or not others:
        return named
    copy, other = (min(files, key=lambda file: (len(file.folders), file)) for files in (as_truth, others))
    if len(copy.folders) < len(other.folders):
        raise UserError(
            f"{folder} holds files that are named as truth, such as {copy.path}, and others only further "
            f"down, such as {other.path}. Give a folder that holds the predictions alone."
        )
    log.info("%d files are named as truth, and are no predictions, such as %s", len(as_truth), copy.path)
    return [(image_id, file) for image_id, file in named if file not in as_truth]


def _says_truth(file: File, image_id: str) -> bool:
    found = set(words(" ".join((*file.folders, file.stem)))) - set(words(image_id))
    return any(map(_TRUTH.fullmatch, found)) and not any(word.startswith("pred") for word in found)


def _best(files: list[File], true_masks: list[str]) -> list[str]:
    """A mask wins over the photograph or the probability map beside it, but a copy of the truth does not."""
    if len(files) > 1:
        files = [file for file in files if file.extension not in JPEG_EXTENSIONS] or files
    if len(files) > 1 and len({_unknown_words(file.stem) for file in files}) == 1:
        masks = [
            file for file in files if file.extension != "npy" and not re.search(_MAP_WORD, file.stem, re.I)
        ]
        if len(masks) == 1 and any(are_copies(masks[0].path, mask) for mask in true_masks):
            return [file.path for file in files if file not in masks]
        files = masks or files
    return [file.path for file in files]
