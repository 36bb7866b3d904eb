"""What a task needs to know of each image beside its lesion masks: its label and its attribute files."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lesion_agreement.data.attributes.checks import check_attribute_files
from lesion_agreement.data.attributes.files import ATTRIBUTES, FILE_COLUMNS, attribute_table
from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.checks import check_images
from lesion_agreement.data.labels import assign_labels
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.settings import Need
from lesion_agreement.io.problems import Problem, left_out_note

CONTENT_COLUMNS = ("label", *(f"{name}_digest" for name in FILE_COLUMNS))


@dataclass
class Annotations:
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # image_id, and what the task needs
    images: pd.DataFrame = field(default_factory=pd.DataFrame)  # the sound ones, if no lesion masks are read
    classes: tuple[str, ...] = ()
    problems: list[Problem] = field(default_factory=list)
    notes: tuple[str, ...] = ()


def annotate(manifest: pd.DataFrame, settings: DataSettings, need: Need, cache_dir: Path) -> Annotations:
    if need == "masks":
        return Annotations()
    orphans = manifest["files"][manifest["image"] == ""] if need == "attributes" else ()
    problems = [Problem(path, "has no image") for files in orphans for _, path in files]
    rows = manifest[manifest["image"] != ""].drop_duplicates("image_id", ignore_index=True)
    table = rows.rename(columns={"image": "path"})[["image_id", "path", "group", "split"]]
    own_columns = list(table.columns[1:])
    found = Annotations(problems=problems)
    if need != "attributes":
        labelling = assign_labels(rows, settings.label_map, settings.classes)
        found.classes = labelling.classes
        problems += labelling.conflicts
        table["label"] = [labelling.labels.get(image_id, "") for image_id in rows["image_id"]]
        if need == "labels":
            found.notes = tuple(labelling.notes())
            table = table[table["label"] != ""]
    if need != "labels":
        table = table.merge(attribute_table(rows), on="image_id")
        if need == "attributes":
            unknown = (table[list(ATTRIBUTES)] == "").all(axis=1)
            if unknown.any():
                found.notes = (left_out_note(table["image_id"][unknown].tolist(), "with no attribute mask"),)
            table = table[~unknown]
        table = _with_digests(table, settings, cache_dir, problems)
    found.columns = table.drop(columns=own_columns)
    if need != "maps":
        if need == "attributes":
            table = table[(table[list(ATTRIBUTES)] != "").any(axis=1)]
        found.images = sound_images(table, settings.size, cache_dir, problems)
    return found


def _with_digests(
    table: pd.DataFrame, settings: DataSettings, cache_dir: Path, problems: list[Problem]
) -> pd.DataFrame:
    """A file that cannot be used is added to `problems`, and becomes unknown."""
    paths = [path for name in FILE_COLUMNS for path in table[name] if path]
    digests, unreadable = file_digests(paths, cache_dir)
    damaged, inverted = check_attribute_files(table, digests, settings, cache_dir)
    digests |= {path: key_of(digests[path], "inverted") for path in inverted}
    problems += unreadable + damaged
    bad = {problem.path for problem in unreadable + damaged}
    for name in ATTRIBUTES:
        table[f"{name}_inverted"] = table[name].isin(inverted)
    for name in FILE_COLUMNS:
        table[f"{name}_digest"] = [digests[path] if path and path not in bad else "" for path in table[name]]
        table[name] = table[name].where(table[f"{name}_digest"] != "", "")
    return table


def sound_images(table: pd.DataFrame, size: int, cache_dir: Path, problems: list[Problem]) -> pd.DataFrame:
    digests, unreadable = file_digests(table["path"], cache_dir)
    geometries, damaged = check_images(table["path"].tolist(), digests, size, cache_dir)
    problems += unreadable + damaged
    table = table[table["path"].isin(geometries)]
    images = table[["image_id", "path", "group", "split"]].assign(
        width=[geometries[path].width for path in table["path"]],
        height=[geometries[path].height for path in table["path"]],
        digest=[digests[path] for path in table["path"]],
        n_masks=0,
    )
    if "label" in table:
        disputed = table["label"].groupby(images["digest"]).transform("nunique") > 1
        for _, copies in table[disputed].groupby(images["digest"]):
            stated = " and ".join(copies["label"] + " as " + copies["image_id"])
            problems += [Problem(path, f"is one picture with the labels {stated}") for path in copies["path"]]
        images = images[~disputed]
    return images
