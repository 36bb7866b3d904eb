"""What a task needs to know of each image beside its lesion masks: its label and its attribute files."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lesion_agreement.data.attributes.checks import check_attribute_files
from lesion_agreement.data.attributes.files import attribute_table
from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.labels import assign_labels
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.names import ATTRIBUTES, FILE_COLUMNS
from lesion_agreement.ingest.settings import Need
from lesion_agreement.io.problems import Problem, left_out_note

CONTENT_COLUMNS = ("label", *(f"{name}_digest" for name in FILE_COLUMNS))


@dataclass
class Annotations:
    images: pd.DataFrame  # those that the task can use: image_id, path, split, and the task's own columns
    classes: tuple[str, ...] = ()
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def annotate(manifest: pd.DataFrame, settings: DataSettings, need: Need, cache_dir: Path) -> Annotations:
    rows = manifest[manifest["image"] != ""].drop_duplicates("image_id", ignore_index=True)
    found = Annotations(rows[["image_id", "image", "split"]].rename(columns={"image": "path"}))
    if need in ("labels", "maps"):
        labelling = assign_labels(rows, settings.label_map, settings.classes)
        found.classes, found.problems = labelling.classes, labelling.conflicts
        found.images["label"] = [labelling.labels.get(image_id, "") for image_id in rows["image_id"]]
        if need == "labels":
            found.notes = labelling.notes()
            _keep_labelled(found, cache_dir)
    if need in ("attributes", "maps"):
        found.images = found.images.merge(attribute_table(rows), on="image_id")
        _check_attributes(found, settings, cache_dir)
    if need == "attributes":
        orphans = manifest["files"][manifest["image"] == ""]
        found.problems += [Problem(path, "has no image") for files in orphans for _, path in files]
        is_known = (found.images[list(ATTRIBUTES)] != "").any(axis=1)
        if not is_known.all():
            found.notes.append(left_out_note(rows["image_id"][~is_known].tolist(), "with no attribute mask"))
        found.images = found.images[is_known]
    return found


def _keep_labelled(found: Annotations, cache_dir: Path) -> None:
    """Keeps the images that have a class, but for copies of one picture whose classes differ."""
    images = found.images[found.images["label"] != ""]
    digests = images["path"].map(file_digests(images["path"], cache_dir)[0])
    disputed = images["label"].groupby(digests).transform("nunique") > 1
    for _, copies in images[disputed].groupby(digests):
        stated = " and ".join(copies["label"] + " as " + copies["image_id"])
        found.problems += [
            Problem(path, f"is one picture with the labels {stated}") for path in copies["path"]
        ]
    found.images = images[~disputed]


def _check_attributes(found: Annotations, settings: DataSettings, cache_dir: Path) -> None:
    """Adds each file's digest. A file that cannot be used is added to the problems, and becomes unknown."""
    table = found.images
    digests, unreadable = file_digests(
        (path for name in FILE_COLUMNS for path in table[name] if path), cache_dir
    )
    labelled = table[(table[list(FILE_COLUMNS)] != "").any(axis=1)]
    damaged, inverted = check_attribute_files(labelled, digests, settings, cache_dir)
    digests |= {path: key_of(digests[path], "inverted") for path in inverted}
    found.problems += unreadable + damaged
    bad = {problem.path for problem in unreadable + damaged}
    for name in ATTRIBUTES:
        table[f"{name}_inverted"] = table[name].isin(inverted)
    for name in FILE_COLUMNS:
        table[f"{name}_digest"] = [digests[path] if path and path not in bad else "" for path in table[name]]
        table[name] = table[name].where(table[f"{name}_digest"] != "", "")
