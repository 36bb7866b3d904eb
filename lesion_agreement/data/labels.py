"""From the diagnoses that sources state to classes. Nothing is guessed: what does not fit is named."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.diagnoses import (
    CHALLENGE_CLASSES,
    Diagnosis,
    challenge_class,
    means_whole_class,
    name_key,
)
from lesion_agreement.ingest.manifest import load_manifest
from lesion_agreement.io.problems import Problem, left_out_note, report_problems
from lesion_agreement.io.tables import read_table

log = logging.getLogger(__name__)

MAX_CLASSES = 500
_CODES = {name_key(code) for code in CHALLENGE_CLASSES}


class Labelling(NamedTuple):
    labels: dict[str, str]  # by image id, of the images that have one class
    classes: tuple[str, ...]
    conflicts: list[Problem]
    unlabelled: list[str]
    unmapped: dict[str, list[str]]  # image ids by diagnosis

    def notes(self) -> list[str]:
        """Warns of the images that are left out for lack of a class, and returns the run's record of them."""
        if not self.labels:
            raise UserError(
                f"No image has one of the classes {some_of(self.classes, 10)}. Found: "
                f"{some_of([*self.unmapped, *self.conflicts], 10)}. Map diagnoses to classes with "
                "data.label_map=FILE, a table with the columns diagnosis and class."
            )
        reasons = {"that have no diagnosis": self.unlabelled} | {
            f"of {name!r}, which is none of the classes (see data.label_map)": ids
            for name, ids in sorted(self.unmapped.items())
        }
        return [left_out_note(ids, reason) for reason, ids in reasons.items() if ids]


def read_labels(settings: DataSettings) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The manifest's row for each labelled image, with its `label`, and the classes in order.

    Tables alone will do. With `settings.classes`, the diagnoses are read as those.
    """
    rows = load_manifest(settings, "labels", need_images=False)
    labelling = assign_labels(rows, settings.label_map, settings.classes)
    report_problems(tuple(labelling.conflicts), [], settings.skip_bad_files)
    labelling.notes()
    table = rows.assign(label=rows["image_id"].map(labelling.labels))
    return table.dropna(subset="label", ignore_index=True), labelling.classes


def assign_labels(images: pd.DataFrame, label_map: Path | None, classes: Sequence[str] = ()) -> Labelling:
    mapping = _read_label_map(label_map)
    counts = Counter(diagnosis for diagnoses in images["diagnoses"] for diagnosis in diagnoses)
    if list(map(name_key, classes)) == ["isic2018"]:
        classes = CHALLENGE_CLASSES
    if len(set(map(name_key, classes))) < len(classes):
        raise UserError(f"data.classes names a class twice: {', '.join(classes)}. Keep one.")
    classes = tuple(classes) or _classes_of(counts, mapping)
    class_of = {diagnosis: _class_of(diagnosis, mapping, classes) for diagnosis in counts}

    labelling = Labelling({}, classes, [], [], defaultdict(list))
    for row in images[["image_id", "image", "diagnoses"]].itertuples():
        found = {class_of[diagnosis] for diagnosis in row.diagnoses}
        if not found:
            labelling.unlabelled.append(row.image_id)
        elif len(found) > 1:
            stated = " and ".join(f"{each.names[0]} ({each.source})" for each in row.diagnoses)
            labelling.conflicts.append(Problem(row.image or row.image_id, f"has the labels {stated}"))
        elif label := found.pop():
            labelling.labels[row.image_id] = label
        else:
            labelling.unmapped[row.diagnoses[0].names[0]].append(row.image_id)
    return labelling


def _mapped(diagnosis: Diagnosis, mapping: Mapping[str, str]) -> str | None:
    """What the user's table says of a diagnosis, or else of the challenge's class that it belongs to."""
    names = (*diagnosis.names, *map(challenge_class, diagnosis.names))
    return next((mapping[key] for key in map(name_key, names) if key in mapping), None)


def _classes_of(counts: Mapping[Diagnosis, int], mapping: Mapping[str, str]) -> tuple[str, ...]:
    """The seven for a public source, for their codes, or for a map to those. Else the names as written."""
    if not counts:
        return ()
    targets = list(filter(None, mapping.values()))
    mapped = {diagnosis: _mapped(diagnosis, mapping) for diagnosis in counts}
    as_written = [diagnosis for diagnosis, name in mapped.items() if name is None]
    in_codes = any(each.public for each in counts) or _are_codes(each.names[0] for each in as_written)
    if _are_codes(targets) and (targets or in_codes):
        return CHALLENGE_CLASSES
    if in_codes and any(_class_of(each, mapping, CHALLENGE_CLASSES) for each in counts):
        kept = [code for code in CHALLENGE_CLASSES if _are_codes([mapping.get(name_key(code), code)])]
        return (*kept, *_in_order(Counter(name for name in targets if not _are_codes([name]))))
    spellings: Counter[str] = Counter()
    for diagnosis, name in mapped.items():
        spellings[diagnosis.names[0] if name is None and not in_codes else name or ""] += counts[diagnosis]
    return _in_order(spellings)


def _in_order(spellings: Mapping[str, int]) -> tuple[str, ...]:
    """Each class under its commonest spelling, sorted by name."""
    by_key: dict[str, str] = {}
    for name in sorted(filter(None, spellings), key=lambda name: (-spellings[name], name)):
        by_key.setdefault(name_key(name), name)
    if len(by_key) > MAX_CLASSES:
        raise UserError(
            f"The labels name {len(by_key)} classes ({some_of(by_key.values())}), over the limit of "
            f"{MAX_CLASSES}. Name the column of classes `label`, or join them with data.label_map=FILE."
        )
    return tuple(by_key[key] for key in sorted(by_key, key=_natural))


def _are_codes(names: Iterable[str]) -> bool:
    return set(map(name_key, names)) <= _CODES


def _natural(key: str) -> list[int | str]:
    """Sorts class 2 before class 10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", key))]


def _class_of(diagnosis: Diagnosis, mapping: Mapping[str, str], classes: Sequence[str]) -> str:
    """By its name; else, as `mel` is the class `Melanoma`, by the one class that means the same."""
    mapped = _mapped(diagnosis, mapping)
    names = diagnosis.names if mapped is None else (mapped,)
    by_key = {name_key(name): name for name in classes}
    if same := [by_key[key] for key in map(name_key, names) if key in by_key]:
        return same[0]
    code = next(filter(None, map(challenge_class, names)), "")
    alike = [name for name in classes if code and means_whole_class(name) == code]
    return alike[0] if len(alike) == 1 else ""


def check_classes(parts: Mapping[str, pd.Series], classes: Sequence[str]) -> None:
    """Logs each part's images by class, and what follows where one is missing. Training comes first."""
    counts = pd.DataFrame({name: labels.value_counts() for name, labels in parts.items()}, list(classes))
    counts = counts.fillna(0).astype(int)
    log.info("Images by class:\n%s", counts.to_string())
    is_learnt = counts.iloc[:, 0] > 0
    if is_learnt.sum() < 2:
        raise UserError(
            f"All training images have the class {is_learnt.idxmax()}, and a classifier needs two. "
            "Give a folder per class, or a table with the columns image and label."
        )
    way_out = "Add images, or join classes with data.label_map=FILE."
    if unlearnt := some_of(counts.index[~is_learnt & counts.any(axis=1)], 10):
        log.warning("No training image has the class %s, so its recall will be 0. %s", unlearnt, way_out)
    for part, found in counts.items():
        if missing := some_of(counts.index[is_learnt & (found == 0)], 10):
            log.warning("The %s lacks %s, which its balanced accuracy leaves out. %s", part, missing, way_out)


def _read_label_map(path: Path | None) -> dict[str, str]:
    """The user's classes by the `name_key` of a diagnosis. An empty class leaves the diagnosis out."""
    if path is None:
        return {}
    table = read_table(path.expanduser(), ("diagnosis", "class", "label"))
    columns = [name for name in ("diagnosis", "label", "class") if name in table.columns]
    if len(columns) != 2:
        raise UserError(f"{path} needs the columns diagnosis and class. Found: {some_of(table.columns, 20)}.")
    mapping: dict[str, str] = {}
    for line, diagnosis, target in table[columns].itertuples():
        if not diagnosis:
            raise UserError(f"{path}, line {line} names no diagnosis. Fill it in or delete it.")
        if name_key(earlier := mapping.setdefault(name_key(diagnosis), target)) != name_key(target):
            raise UserError(
                f"{path}, line {line} maps {diagnosis!r} to {target!r}, and an earlier line to {earlier!r}. "
                "Keep one."
            )
    return mapping
