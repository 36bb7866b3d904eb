"""The role of each level of folders: a split, a patient, a class, or nothing that bears on them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from lesion_agreement.data.diagnoses import challenge_class, name_key
from lesion_agreement.data.discovery import names
from lesion_agreement.data.discovery.groups import divides
from lesion_agreement.data.discovery.listing import Folders, file_name, id_of, match_key, split_extension
from lesion_agreement.data.discovery.rows import Row, by_image
from lesion_agreement.data.discovery.search import Search, Unexplained
from lesion_agreement.errors import some_of

_NNUNET_SPLITS = {"imagesTr": "train", "imagesTs": "test"}
_NO_CLASS = re.compile(r"(?<![a-z])(part|batch|fold|IMD)[-_ ]?\d+", re.I)
_FOLD = re.compile(r"(?:fold|split|cv)[-_ ]?\d+", re.I)
_SPLIT_IN_A_NAME = re.compile("train|test|val", re.I)
_NO_LABEL = {"unknown", "unlabeled", "unlabelled", "unsorted"}
_FEWEST_NAMED_PATIENTS = 12  # fewer folders without a number are sites or classes

Level = dict[str, str]  # the folder of each image, by the image's key


def splits_by_name(rows: list[Row], roots: Sequence[Path], search: Search) -> None:
    """For rows whose split is what their own folders say. A name that all images share splits nothing."""
    nnunet = {row.key: _NNUNET_SPLITS[at] for row in rows for at in row.folders if at in _NNUNET_SPLITS}
    if search.needs_masks and any(row.mask for row in rows if nnunet.get(row.key) == "train"):
        unlabelled = [row for row in rows if nnunet.get(row.key) == "test"]
        if not any(row.mask for row in unlabelled):
            search.passed_over["images in imagesTs, which has no masks"] += len(unlabelled)
            rows[:] = [row for row in rows if nnunet.get(row.key) != "test"]

    named = [row for row in rows if "split" not in row.stated]
    for own in _by_root(named):
        _drop_wrappers_split(own)
    _drop_lone_split(named)
    shared = len(os.path.commonpath(roots)) if roots else 0
    of_roots = {str(root): names.split_in(str(root)[shared:].removesuffix(root.suffix)) for root in roots}
    for source in (
        lambda row: nnunet.get(row.key, ""),
        lambda row: of_roots.get(row.root, ""),
        lambda row: names.split_in(id_of(row.key)) if _SPLIT_IN_A_NAME.search(row.image_id) else "",
    ):
        open_rows = [row for row in named if not row.split]
        if len({source(row) for row in named} - {""}) > 1:
            for row in open_rows:
                row.split = source(row)


def _by_root(rows: Sequence[Row]) -> Iterator[list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row.root].append(row)
    return iter(found.values())


def _drop_wrappers_split(rows: Sequence[Row]) -> None:
    """In `test_study/{val,other}`, only the name of the whole would make `other` test data."""
    wrappers = os.path.commonprefix(list({row.folders for row in rows}))  # noqa: RUF071
    name = next(filter(names.split_in, reversed(wrappers)), "train")
    if (
        names.split_in(name) != "train"
        and name.lower() not in names.SPLITS
        and not names.challenge_of(name, ())
    ):
        for row in rows:
            if row.split == names.split_in(name) and not any(
                map(names.split_in, row.folders[len(wrappers) :])
            ):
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
    of_folders = {
        folders: min(
            filter(None, map(names.case_in, folders)), key=lambda link: link[0] != "patient", default=None
        )
        for folders in {row.folders for row in rows}
    }
    # `case 1/` around a single image only numbers it, and another data set starts at 1 again.
    sizes = Counter(row.folders for row in {row.key: row for row in rows}.values())
    shared = {link[0] for folders, link in of_folders.items() if link and sizes[folders] > 1}
    repeated = Counter((folders[:1], link) for folders, link in of_folders.items() if link)
    shared |= {link[0] for (_, link), count in repeated.items() if count > 1}
    for row in rows:
        if "group" in row.stated:
            continue
        link = of_folders[row.folders] or names.case_in(row.image_id)
        if link and (link[0] == "patient" or (link[0] in shared and of_folders[row.folders])):
            row.name_links = (link,)
    if len({row.name_links for row in rows}) == 1:  # a folder around everything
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
                    f"If {first}": {"images": _patterns(rows, varying[0], "{label}")},
                    f"If {second}": {"images": _patterns(rows, varying[1], "{label}")},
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
    for own in _by_root([row for row in rows if "levels" not in row.stated]):
        _refuse_unmarked(own, search)
        images = by_image(own)
        labels = {name_key(name) for row in own for each in row.diagnoses for name in each.names}
        for level in _levels(own, lambda folder: not names.case_in(folder)):
            sizes = Counter(level.values())
            are_folds = len(sizes) > 1 and all(map(_FOLD.fullmatch, sizes))
            are_names = len(sizes) >= _FEWEST_NAMED_PATIENTS and not any(
                challenge_class(name) or names.is_circumstance(name) for name in sizes
            )
            if set(map(name_key, sizes)) <= labels:
                continue
            if (are_folds or names.look_like_cases(sizes, are_names)) and divides(level, images):
                raise Unexplained(
                    f"The folders {some_of(sorted(sizes), 3)} in {own[0].root} could be "
                    f"{'folds' if are_folds else 'patients or lesions'}, whose images no split may divide.",
                    {
                        "To keep each together": {"images": _patterns(own, level, "{group}")},
                        "If they mean nothing": {"images": _patterns(own, level, "*")},
                    },
                )
            if len(sizes) > 1:
                search.passed_over[f"the names of folders such as {min(sizes)}"] += len(sizes)


def _refuse_unmarked(rows: Sequence[Row], search: Search) -> None:
    """What lies beside `train`, and is called neither `val` nor `test`, may be either."""
    trained = {row.folders[:at] for row in rows if row.split == "train" and "split" not in row.stated
               for at, name in enumerate(row.folders) if names.split_in(name) == "train"}  # fmt: skip
    marked = {row.key for row in rows if row.split} if trained else set()
    for row in rows if trained else ():
        parents = (row.folders[:at] for at in range(len(row.folders) + 1))
        if (
            row.key not in marked
            and (parent := next((at for at in parents if at in trained), None)) is not None
        ):
            odd = "/".join(row.folders[: len(parent) + 1]) if row.folders != parent else file_name(row.key)
            raise Unexplained(
                f"{odd} in {row.root} lies beside a folder of training images, and nothing says which part "
                "of the split it is.",
                {
                    "To split it at random with them": {"images": _patterns(rows, {}, "")},
                    "To leave it out": search.ignoring([f"*{names.own_name(file_name(odd))}*"]),
                },
                "If it is test or validation data, put test or val in its name.",
            )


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
    # The class `1/` may hold an image `1.jpg`, but then other images do not lie in a folder of their name.
    own_folders = bool(levels) and all(row.image_id in telling[row.folders] for row in rows)
    for row in rows if levels else ():
        own = (
            name
            for name in telling[row.folders]
            if (name.isdigit() and not own_folders) or match_key(name) != match_key(row.image_id)
        )
        for level, name in zip(levels, own, strict=False):
            level[row.key] = name
    return list(filter(None, levels))


def _patterns(rows: Sequence[Row], level: Mapping[str, str], field: str) -> list[str]:
    """Patterns for these images, with `field` for the folder of `level`, and `*` for others that vary."""
    by_form: dict[tuple[int, int, str], set[Folders]] = defaultdict(set)
    for row in rows:
        at = [at for at, name in enumerate(row.folders) if names.annotator_in(name) == level.get(row.key)]
        extension = split_extension(row.image or row.mask)[1]
        by_form[len(row.folders), at[0] if at else -1, extension].add(row.folders)
    found = []
    for (_, marked, extension), places in by_form.items():
        columns = [set(column) for column in zip(*places, strict=True)]
        parts = [
            field if at == marked else "*" if len(each) > 1 else min(each) for at, each in enumerate(columns)
        ]
        found.append("/".join((*parts, f"{{id}}.{extension}")))
    return found
