"""The one check of all files before any training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lesion_agreement.data.cache.arrays import ImageCache, MaskCache
from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.io.problems import Problem, report_problems
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.polarity import Appearance, masks_to_invert
from lesion_agreement.pixels.reading import MaskSource


class Checked(NamedTuple):
    images: pd.DataFrame  # the good ones by their paths, with width, height and digest
    rows: pd.DataFrame  # those with a good image and mask, plus the mask's digest, area and position
    masks: MaskCache  # a row's mask is at its `position` here
    skipped: tuple[Problem, ...]


def check_files(
    rows: pd.DataFrame, settings: DataSettings, cache_dir: Path, earlier: Sequence[Problem] = ()
) -> Checked:
    """Decode what the cache lacks, and refuse all bad files in one message unless they are to be skipped."""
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
    masks = _mask_cache(rows, digests, geometries, settings, cache_dir)
    found = masks.fetch()

    files = rows.assign(**{name: found.facts[name] for name in Appearance._fields})
    files = files[(rows["region"] == "") & ~rows.index.isin(list(found.problems))]
    invert, refusals = masks_to_invert(files, settings.lesion_color)
    if invert.any():
        inverted = set(files.index[invert])
        sources = [each._replace(inverted=at in inverted) for at, each in enumerate(masks.sources)]
        masks = replace(masks, sources=sources)
        found = masks.fetch()

    problems += [about_mask(problem, rows.loc[at]) for at, problem in found.problems.items()]
    skipped = tuple(sorted({*problems, *unreadable, *bad_images}))
    report_problems(skipped, refusals, settings.skip_bad_files)

    facts = [(each.width, each.height, digests[path]) for path, each in geometries.items()]
    images = pd.DataFrame(facts, list(geometries), ["width", "height", "digest"])
    how_read = zip(masks.digests, found.facts["turned"].tolist(), masks.sources, strict=True)
    contents = [
        key_of(digest, turned, source.inverted) if turned or source.inverted else digest
        for digest, turned, source in how_read
    ]
    rows = rows.assign(digest=contents, area=found.facts["area"], position=rows.index)
    is_good = rows["image"].isin(geometries) & ~rows.index.isin(list(found.problems))
    return Checked(images, rows[is_good], masks, skipped)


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


def _mask_cache(
    rows: pd.DataFrame,
    digests: dict[str, str],
    geometries: dict[str, Geometry],
    settings: DataSettings,
    cache_dir: Path,
) -> MaskCache:
    sources, contents = [], []
    stated, table = settings.mask_orientation, rows[["image", "mask", "region", "frame", "parts"]]
    for image, mask, region, frame, parts in table.to_numpy().tolist():
        sources.append(MaskSource(mask, geometries.get(image), region, frame, stated, parts=parts))
        own = key_of(region) if region else digests[mask]
        contents.append(key_of(own, *map(digests.get, parts)) if parts else own)
    return MaskCache(cache_dir, settings.mask_size, sources, contents)
