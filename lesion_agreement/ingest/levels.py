"""The role of each level of folders: a split, a patient, a class, or nothing that bears on them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lesion_agreement.errors import some_of
from lesion_agreement.ingest import names
from lesion_agreement.ingest.diagnoses import challenge_class, name_key
from lesion_agreement.ingest.groups import KnownGroups
from lesion_agreement.ingest.listing import (
    Folders,
    file_name,
    id_of,
    match_key,
    shared_depth,
    split_extension,
)
from lesion_agreement.ingest.rows import Row, by_root
from lesion_agreement.ingest.search import Keys, Search, Unexplained

_NO_CLASS = re.compile(r"(?<![a-z])(part|batch|fold|IMD)[-_ ]?\d+", re.I)
_FOLD = re.compile(r"(?:fold|split|cv)[-_ ]?\d+", re.I)
_SPLIT_IN_A_NAME = re.compile("train|test|val", re.I)
_NO_LABEL = {"unknown", "unlabeled", "unlabelled", "unsorted"}
_FEWEST_NAMED_PATIENTS = 12  # fewer folders without a number are sites or classes

Level = dict[str, str]  # the folder of each image, by the image's key


def splits_by_name(rows: Sequence[Row], roots: Sequence[Path]) -> None:
    """For rows whose split is what their own folders say. A name that all images share splits nothing."""
    named = [row for row in rows if "split" not in row.stated]
    for own in by_root(named).values():
        _drop_wrappers_split(own)
    _drop_lone_split(named)
    shared = len(os.path.commonpath(roots)) if roots else 0
    of_roots = {str(root): names.split_in(str(root)[shared:].removesuffix(root.suffix)) for root in roots}
    for source in _nnunet_split, lambda row: of_roots.get(row.root, ""), _split_in_file_name:
        splits = list(map(source, named))
        if len(set(splits) - {""}) > 1:
            for row, split in zip(named, splits, strict=True):
                row.split = row.split or split


def _nnunet_split(row: Row) -> str:
    return "test" if "imagesTs" in row.folders else "train" if "imagesTr" in row.folders else ""


def _split_in_file_name(row: Row) -> str:
    return names.split_in(id_of(row.key)) if _SPLIT_IN_A_NAME.search(row.image_id) else ""


def without_unlabelled_test(rows: list[Row], search: Search) -> list[Row]:
    """nnU-Net's `imagesTs` often has no masks."""
    tested = [row for row in rows if _nnunet_split(row) == "test"]
    has_masks = {_nnunet_split(row) for row in rows if row.mask} if tested else set()
    if "train" not in has_masks or "test" in has_masks:
        return rows
    search.passed_over["images in imagesTs, which has no masks"] += len(tested)
    return [row for row in rows if _nnunet_split(row) != "test"]


def _drop_wrappers_split(rows: Sequence[Row]) -> None:
    """In `test_study/{val,other}`, only the name of the whole would make `other` test data."""
    depth = shared_depth(row.folders for row in rows)
    name = next(filter(names.split_in, reversed(rows[0].folders[:depth])), "")
    split = names.split_in(name)
    if split in ("", "train") or name.lower() in names.SPLITS or names.challenge_of(name, ()):
        return
    for row in rows:
        if row.split == split and not any(map(names.split_in, row.folders[depth:])):
            row.split = ""


def _drop_lone_split(rows: Sequence[Row]) -> None:
    """Unless a challenge put it there."""
    marked = {row.key for row in rows if row.split}
    if marked and len({row.split for row in rows if row.split or row.key not in marked}) == 1:
        for row in rows:
            if row.layout == "manifest" or not names.CHALLENGE_FOLDER.search(row.image):
                row.split = ""


def cases_by_name(rows: Sequence[Row]) -> None:
    """`patient_3/` and `subject07_left.jpg` are patients. Within one, a lesion's number adds nothing."""
    places = [(row.root, *row.folders) for row in rows]
    depth, of_place = shared_depth(places), {}
    for place in set(places):
        if links := list(filter(None, map(names.case_in, map(file_name, place[depth:])))):
            of_place[place] = min(links, key=lambda link: link[0] != "patient")
    # `case 1/` around a single image only numbers it, and another data set starts at 1 again.
    images = {row.key: place for row, place in zip(rows, places, strict=True) if place in of_place}
    sizes = Counter((place[:2], of_place[place]) for place in images.values())
    kinds = {"patient", *(link[0] for (_, link), size in sizes.items() if size > 1)}
    for row, place in zip(rows, places, strict=True):
        link = of_place.get(place) or names.case_in(row.image_id)
        if link and "group" not in row.stated and link[0] in (kinds if place in of_place else {"patient"}):
            row.name_links = (link,)
    if len({row.name_links for row in rows}) == 1:  # a name that all share
        for row in rows:
            row.name_links = ()


def classes_by_folder(rows: Sequence[Row], search: Search, optional: bool) -> Level:
    """The class of each of one root's images that has one."""
    levels = _levels(rows, lambda folder: not _NO_CLASS.search(folder) and not names.case_in(folder))
    varying = [level for level in levels if len(set(map(name_key, {*level.values()}))) > 1]
    if len(varying) > 1:
        known = [level for level in varying if any(map(challenge_class, {*level.values()}))]
        if len(known) != 1 and optional:
            return {}
        if len(known) != 1:
            first, second = (some_of(sorted({*level.values()}), 3) for level in varying[:2])
            raise Unexplained(
                f"The classes in {rows[0].root} could be the folders {first} or the folders {second}.",
                {
                    f"If {first}": _patterns(rows, varying[0], "{label}"),
                    f"If {second}": _patterns(rows, varying[1], "{label}"),
                },
                "Write {group} for a level of patients or lesions.",
            )
        varying = known
    if not levels:
        name = file_name(rows[0].root)
        return {row.key: name for row in rows} if challenge_class(name) else {}
    return {key: name for key, name in (varying or levels)[-1].items() if name.lower() not in _NO_LABEL}


def refuse_unexplained_levels(rows: Sequence[Row], search: Search) -> None:
    """Call it once the tables are joined, which may explain a level. `rows` are those that the task uses."""
    for root, own in by_root(row for row in rows if "levels" not in row.stated).items():
        _refuse_unmarked(own, search)
        groups = KnownGroups(own)
        labels = {name_key(name) for row in own for each in row.diagnoses for name in each.names}
        for level in _levels(own, lambda folder: True):
            sizes = Counter(level.values())
            if len(sizes) < 2 or set(map(name_key, sizes)) <= labels:
                continue
            are_folds = all(map(_FOLD.fullmatch, sizes))
            if (are_folds or _look_like_patients(sizes)) and groups.divide(level):
                found = f"The folders {some_of(sorted(sizes), 3)} in {root}"
                if are_folds and (fold := _fold_with_a_split(own, min(sizes))):
                    raise Unexplained(
                        f"{found} each have a split of their own.", {"For one": {"root": [fold]}}
                    )
                raise Unexplained(
                    f"{found} could be {'folds' if are_folds else 'patients or lesions'}, whose images no "
                    "split may divide.",
                    {
                        "To keep each together": _patterns(own, level, "{group}"),
                        "If they mean nothing": _patterns(own, level, "*"),
                    },
                )
            if not all(map(names.case_in, sizes)):
                search.passed_over[f"the names of folders such as {min(sizes)}"] += len(sizes)


def _look_like_patients(sizes: Mapping[str, int]) -> bool:
    are_names = len(sizes) >= _FEWEST_NAMED_PATIENTS and not any(
        challenge_class(name) or names.is_circumstance(name) for name in sizes
    )
    are_marked = all(names.has_word(name, names.CASE_WORDS) for name in sizes)
    return names.look_like_cases(sizes, are_names or are_marked)


def _fold_with_a_split(rows: Sequence[Row], fold: str) -> str:
    """Its path, if its images have several splits."""
    own = [row for row in rows if fold in row.folders]
    if len({row.split for row in own}) < 2:
        return ""
    return str(Path(own[0].root, *own[0].folders[: own[0].folders.index(fold) + 1]))


def _refuse_unmarked(rows: Sequence[Row], search: Search) -> None:
    """What lies beside `train`, and is called neither `val` nor `test`, may be either."""
    trained = {row.folders for row in rows if row.split == "train" and "split" not in row.stated}
    parents = {
        place[:at] for place in trained for at, name in enumerate(place) if names.split_in(name) == "train"
    }
    if not parents:
        return
    marked = {row.key for row in rows if row.split}
    unmarked = [row for row in rows if row.key not in marked]
    kept = [row for row in rows if row.key in marked]
    for row in unmarked:
        if depths := [at for at in range(len(row.folders) + 1) if row.folders[:at] in parents]:
            odd = "/".join((*row.folders, file_name(row.key))[: depths[0] + 1])
            raise Unexplained(
                f"{odd} in {row.root} lies beside a folder of training images, and nothing says which part "
                "of the split it is.",
                {
                    "To split it at random with them": _patterns(rows, {}, ""),
                    "To leave it out": search.ignoring(_places(unmarked, kept)),
                },
                "If it is test or validation data, put test or val in its name.",
            )


def _places(rows: Sequence[Row], kept: Sequence[Row]) -> list[str]:
    """For `data.ignore`: the folders or files that hold these rows, and nothing of the `kept` ones."""
    holding = {Path(path).parent for row in kept for path in (row.image, row.mask) if path}
    in_use = {above for folder in holding for above in (folder, *folder.parents)}
    found = set()
    for path in (Path(path) for row in rows for path in (row.image, row.mask) if path):
        files = path if path.parent in holding else path.with_stem("*")
        top = next((folder for folder in reversed(path.parents) if folder not in in_use), files)
        found.add("/".join(top.parts[-2:]))
    return sorted(found)


def _levels(rows: Sequence[Row], may_count: Callable[[str], object]) -> list[Level]:
    """Without the folders named for a split, for what they hold, or for the image itself."""
    telling = {
        folders: [
            name
            for name in map(names.annotator_in, filter(may_count, folders))
            if name and not names.split_in(name)
        ]
        for folders in {row.folders for row in rows}
    }
    levels: list[Level] = [{} for _ in range(max(map(len, telling.values()), default=0))]
    if not levels:
        return []
    # The class `1/` may hold an image `1.jpg`, but then other images do not lie in a folder of their name.
    own_folders = all(row.image_id in telling[row.folders] for row in rows)
    for row in rows:
        own = (
            name
            for name in telling[row.folders]
            if (name.isdigit() and not own_folders) or match_key(name) != match_key(row.image_id)
        )
        for level, name in zip(levels, own, strict=False):
            level[row.key] = name
    return list(filter(None, levels))


def _patterns(rows: Sequence[Row], level: Mapping[str, str], field: str) -> Keys:
    """For the images, or else the masks: `field` for the folder of `level`, and `*` for others that vary."""
    pictured = [row for row in rows if row.image]
    by_form: dict[tuple[int, int, str], set[Folders]] = defaultdict(set)
    for row in pictured or rows:
        at = [at for at, name in enumerate(row.folders) if names.annotator_in(name) == level.get(row.key)]
        stem, extension = split_extension(file_name(row.image or row.mask))
        name = "{id}" if pictured else stem.replace(row.image_id, "{id}", 1)
        name = name if "{id}" in name else "{id:}" + name  # a folder per case
        by_form[len(row.folders), at[0] if at else -1, f"{name}.{extension}"].add(row.folders)
    found = []
    for (_, marked, name), places in by_form.items():
        parts = ["*" if len(set(column)) > 1 else column[0] for column in zip(*places, strict=True)]
        if marked >= 0:
            parts[marked] = field
        found.append("/".join((*parts, name)))
    return {"images" if pictured else "masks": found}
