"""The one check before any training: of the images and masks, and of the labels and attribute files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lesion_agreement.data.attributes.files import attribute_table
from lesion_agreement.data.attributes.superpixels import read_superpixels
from lesion_agreement.data.cache.arrays import ImageCache, MaskCache
from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.store import Record, Store, key_of
from lesion_agreement.data.labels import assign_labels
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.names import ATTRIBUTES, FILE_COLUMNS, SUPERPIXELS, UNREVIEWED
from lesion_agreement.ingest.settings import Need
from lesion_agreement.io.problems import Problem, left_out_note, report_problems
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.polarity import APPEARANCE_FACTS, Appearance, masks_to_invert
from lesion_agreement.pixels.reading import MaskSource, read_mask

CONTENT_COLUMNS = ("label", *(f"{name}_digest" for name in FILE_COLUMNS))


def check_files(
    rows: pd.DataFrame, settings: DataSettings, cache_dir: Path, earlier: Sequence[Problem] = ()
) -> tuple[pd.DataFrame, pd.DataFrame, tuple[Problem, ...]]:
    """Decode what the cache lacks, and refuse all bad files in one message unless they are to be skipped.

    Returns the good images by their paths, with width, height and digest; the good masks' rows, with digest,
    area, source and file_digest; and the skipped. A row that `has_own_frame` ignores `data.mask_orientation`.
    """
    orphans = rows[rows["image"] == ""].to_dict("records")
    problems = [*earlier, *(about_mask(Problem(row["mask"], "has no image"), row) for row in orphans)]
    rows = rows[rows["image"] != ""]

    paths = [*rows["image"].tolist(), *filter(None, rows.loc[rows["region"] == "", "mask"].tolist())]
    paths += [part for parts in rows["parts"].tolist() for part in parts]
    digests, unreadable = file_digests(paths, cache_dir)
    geometries, bad_images = check_images(rows["image"].tolist(), digests, settings.size, cache_dir)
    # The mask of a bad image is read too, so that its own faults do not wait for the next run.
    is_there = np.where(rows["region"] != "", rows["image"].isin(geometries), rows["mask"].isin(digests))
    rows = rows[is_there].reset_index(drop=True)
    sources, contents = _mask_sources(rows, digests, geometries, settings.mask_orientation)
    found = MaskCache(cache_dir, settings.mask_size, sources, contents).fetch()

    files = rows.assign(**{name: found.facts[name] for name in Appearance._fields})
    files = files[(rows["region"] == "") & ~rows.index.isin(list(found.problems))]
    if not settings.lesion_color and files["look"].sum() > 0:
        # A network that fails may draw anything, so its draft casts no doubt on a set of white lesions.
        files = files.assign(look=files["look"].mask(files["origin"] == UNREVIEWED, 0))
    invert, refusals = masks_to_invert(files, settings.lesion_color)
    if inverted := set(files.index[invert]):
        sources = [each._replace(inverted=at in inverted) for at, each in enumerate(sources)]
        found = MaskCache(cache_dir, settings.mask_size, sources, contents).fetch()

    problems += [about_mask(problem, rows.loc[at]) for at, problem in found.problems.items()]
    skipped = tuple(sorted({*problems, *unreadable, *bad_images}))
    report_problems(skipped, refusals, settings.skip_bad_files)

    facts = [(each.width, each.height, digests[path]) for path, each in geometries.items()]
    images = pd.DataFrame(facts, list(geometries), ["width", "height", "digest"])
    as_read = [
        key_of(digest, turned, source.inverted) if turned or source.inverted else digest
        for digest, turned, source in zip(contents, found.facts["turned"].tolist(), sources, strict=True)
    ]
    rows = rows.assign(digest=as_read, area=found.facts["area"], source=sources, file_digest=contents)
    return images, rows[rows["image"].isin(geometries) & ~rows.index.isin(list(found.problems))], skipped


def about_mask(problem: Problem, row: "Mapping[Any, Any] | pd.Series") -> Problem:
    """An export holds many masks, so its path does not say which."""
    cause = f"the mask of {row['image_id']} {problem.cause}"
    return Problem(problem.path, cause) if row["region"] else problem


def check_images(
    paths: list[str], digests: dict[str, str], size: int, cache_dir: Path
) -> tuple[dict[str, Geometry], list[Problem]]:
    paths = [path for path in dict.fromkeys(paths) if path in digests]
    found = ImageCache(cache_dir, size, paths, [digests[path] for path in paths]).fetch()
    facts = zip(paths, found.facts[["width", "height", "orientation"]].tolist(), strict=True)
    return {path: Geometry(*values) for path, values in facts if values[0]}, list(found.problems.values())


def _mask_sources(
    rows: pd.DataFrame, digests: dict[str, str], geometries: dict[str, Geometry], orientation: str | None
) -> tuple[list[MaskSource], list[str]]:
    """How each row's mask is read, and the digest of its files or its region."""
    sources, contents = [], []
    table = rows.reindex(columns=["image", "mask", "region", "frame", "parts", "has_own_frame"], fill_value=0)
    for image, mask, region, frame, parts, has_own_frame in table.to_numpy().tolist():
        stated = None if has_own_frame else orientation
        sources.append(MaskSource(mask, geometries.get(image), region, frame, stated, parts=parts))
        own = key_of(region) if region else digests[mask]
        contents.append(key_of(own, *map(digests.get, parts)) if parts else own)
    return sources, contents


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
        for path in copies["path"]:
            found.problems.append(Problem(path, f"is one picture with the labels {stated}"))
    found.images = images[~disputed]


def _check_attributes(found: Annotations, settings: DataSettings, cache_dir: Path) -> None:
    """Add each file's digest, and how the masks are read. A bad file is a problem, and becomes unknown."""
    table = found.images
    digests, unreadable = file_digests(filter(None, table[list(FILE_COLUMNS)].to_numpy().flat), cache_dir)
    images = table["path"][(table[list(FILE_COLUMNS)] != "").any(axis=1)].tolist()
    geometries, _ = check_images(images, file_digests(images, cache_dir)[0], settings.size, cache_dir)
    # Maps are decoded here only to be skipped; otherwise their reader refuses them.
    kinds, frame = FILE_COLUMNS if settings.skip_bad_files else ATTRIBUTES, settings.mask_orientation
    files = table.melt(["image_id", "path", "split"], list(kinds), "kind", "mask")
    files = files[files["mask"].isin(digests) & files["path"].isin(geometries)].reset_index(drop=True)
    listed = [(row.kind, row.mask, geometries[row.path]) for row in files.itertuples()]

    def read(position: int) -> Record:
        kind, path, geometry = listed[position]
        if kind == SUPERPIXELS:
            read_superpixels(path, geometry.width, geometry.height)
            return Record(Appearance())
        return Record(read_mask(MaskSource(path, geometry, stated_frame=frame)).appearance)

    keys = [key_of(kind, digests[path], geometry, frame) for kind, path, geometry in listed]
    checked = Store(cache_dir, "attribute-files", APPEARANCE_FACTS).fetch(keys, read, "Checking attributes")
    masks = files.assign(**{name: checked.facts[name] for name in Appearance._fields})
    masks = masks[(masks["kind"] != SUPERPIXELS) & ~masks.index.isin(list(checked.problems))]
    invert, refusals = masks_to_invert(masks, settings.lesion_color, sets=["split"], of_attributes=True)
    report_problems((), refusals, settings.skip_bad_files)
    digests |= {path: key_of(digests[path], "inverted") for path in set(masks["mask"][invert])}
    sources: dict[str, dict[int, MaskSource]] = {image_id: {} for image_id in table["image_id"]}
    for row in masks.assign(inverted=invert).itertuples():
        source = MaskSource(row.mask, geometries[row.path], stated_frame=frame, inverted=bool(row.inverted))
        sources[row.image_id][ATTRIBUTES.index(row.kind)] = source
    table["attribute_sources"] = list(sources.values())
    found.problems += [*unreadable, *checked.problems.values()]
    bad = {problem.path for problem in found.problems}
    for name in FILE_COLUMNS:
        table[f"{name}_digest"] = [digests[path] if path and path not in bad else "" for path in table[name]]
        table[name] = table[name].where(table[f"{name}_digest"] != "", "")
