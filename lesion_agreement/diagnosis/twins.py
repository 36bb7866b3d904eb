"""The one way in for generated twins: into the training part, and only if their generator saw no other."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lesion_agreement.data.cache.arrays import ImageCache
from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.fingerprints import FILE, NAME, Fingerprints
from lesion_agreement.data.splits.parts import SplitDataSettings, shuffle_key
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.data.splits.test_sets import HOLDOUT, OUT_OF_FOLD
from lesion_agreement.data.twins.provenance import MANIFEST, PROVENANCE, SUFFIX, Provenance
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.problems import report_problems
from lesion_agreement.io.tables import read_table

log = logging.getLogger(__name__)

_OTHER_DATA = "cross_validation tests every image, so these models must learn from other data."
_OWN_GENERATOR = (
    "Each split needs its own models. Train the generator with task=synthesis and this run's data.* keys and "
    "test sets. For the splits to agree, every image needs a lesion mask, drawn or predicted."
)
_AGAIN = "Make the twins again with python -m lesion_agreement.synthesize."


class _Offer(NamedTuple):
    """What one folder of twins means for a run."""

    manifest: Path
    seen: Seen
    leaks: list[str]  # a sentence for each model that saw a case which the run must not learn from
    source_rows: dict[str, int]  # by a twin's digest: its source's row in the pool, or -1 if not in training


def add_twins(
    data: PreparedData,
    roots: Sequence[Path],
    settings: SplitDataSettings,
    cache_dir: Path,
    ratio: float = 1.0,
    rare_only: bool = False,
) -> PreparedData:
    """Add `ratio` twins for each real training image of each class, from the first folder without a leak.

    A twin takes the label and group that its source has in `data`. The pool gains the column `source_id`,
    which is empty for real images. A class is rare if it has fewer images than the classes' mean.
    """
    cache_dir = cache_dir.expanduser().absolute()
    offers = [_offer(manifest, data) for root in roots for manifest in _manifests(root.expanduser())]
    clean = [offer for offer in offers if not offer.leaks]
    if not clean:
        way_out = _OTHER_DATA if OUT_OF_FOLD in data.test_sets else _OWN_GENERATOR
        raise UserError("\n".join([*(leak for offer in offers for leak in offer.leaks), way_out]))
    real = data.pool.images.loc[data.images["split"] == "train", "label"].value_counts()
    wanted = np.ceil((real * ratio).round(6)).astype(int).mask(rare_only & (real >= real.mean()), 0)
    if not wanted.any():
        raise UserError("data.synthetic_classes=rare would add nothing: all classes are equally common.")
    offer = clean[0]
    twins = _twins(offer, data, settings, cache_dir)
    present = twins["label"].value_counts().reindex(real.index, fill_value=0)
    if short := [f"{name} ({present[name]} of {wanted[name]})" for name in real.index[present < wanted]]:
        raise UserError(
            f"{offer.manifest} has too few twins of this run's training images: {some_of(short, 7)}. "
            "Lower data.synthetic_ratio, or make a twin of every image, with synthesize part=all."
        )
    chosen = twins[twins.groupby("label").cumcount() < twins["label"].map(wanted)]
    log.info("Adding %d synthetic twins from %s to the training part.", len(chosen), offer.manifest)
    if not offer.seen.complete:
        log.warning("If any of their masks were predicted, what that model saw is not fully known.")
    return replace(_with_twins(data, chosen, cache_dir), inherited=offer.seen)


def _manifests(root: Path) -> list[Path]:
    """List the manifests that a path means: itself, a folder of twins, or a folder of such folders."""
    if root.is_file():
        return [root]
    if found := list(root.glob(MANIFEST)) or sorted(root.glob(f"[!.]*/{MANIFEST}")):
        return found
    raise UserError(f"data.synthetic={root} holds no {MANIFEST}. Give a folder that synthesize has finished.")


def _offer(manifest: Path, data: PreparedData) -> _Offer:
    provenance = Provenance.read(manifest.parent)
    tests = {name: test.dataset for name, test in data.test_sets.items()}
    records, own = (provenance.seen, provenance.mask_models), Fingerprints.of(data.pool)
    graph = CaseGraph([*(record.images for record in records), provenance.sources, own, *tests.values()])
    generator, mask_models, source_cases, pool_cases, *test_cases = graph.by_set()

    pool = data.pool.images[["image_id"]].assign(
        case=pool_cases, name=own.keys[:, NAME], file=own.keys[:, FILE], row=range(len(own))
    )
    is_training = (data.images["split"] == "train").to_numpy()
    unseen = {"validation": pool[~is_training]}
    for (name, test), cases in zip(tests.items(), test_cases, strict=True):
        unseen[name if name == HOLDOUT else f"test set {name}"] = test.images.assign(case=cases)

    leaks = []
    for model, seen, way_out in (
        ("The generator", generator, ""),
        ("A model that predicted masks", mask_models, " Predict the masks again, with a model that did not."),
    ):
        found = {name: part["image_id"][part["case"].isin(seen)] for name, part in unseen.items()}
        if shared := [f"{len(ids)} of {name} ({some_of(ids, 3)})" for name, ids in found.items() if len(ids)]:
            leaks.append(f"{model} of {manifest.parent} saw these cases: {'; '.join(shared)}.{way_out}")

    # A source is known by its file's contents, or by its id where the run has a copy in another form.
    training = pool[is_training & ~pool["case"].isin(pd.concat(part["case"] for part in unseen.values()))]
    sources = pd.DataFrame(provenance.sources.keys[:, [NAME, FILE]], columns=["name", "file"])
    sources = sources.assign(case=source_cases, twin=provenance.twin_digests)
    matches = [sources.merge(training, on=key)[["twin", "row"]] for key in (["name", "case"], ["file"])]
    pairs = pd.concat(matches).drop_duplicates("twin")
    source_rows = dict.fromkeys(provenance.twin_digests, -1) | dict(pairs.to_numpy().tolist())
    return _Offer(manifest, records[0] | records[1], leaks, source_rows)


def _twins(offer: _Offer, data: PreparedData, settings: SplitDataSettings, cache_dir: Path) -> pd.DataFrame:
    """Return the usable twins that the manifest lists, shuffled, as rows of the pool's table.

    Files are known by their digests, so no edit to the manifest can pass one image off as another.
    """
    listed = read_table(offer.manifest, ("image", "source_id"))
    if "image" not in listed:
        raise UserError(f"{offer.manifest} has no column image. {_AGAIN}")
    folder = offer.manifest.parent.absolute()
    paths = [str(folder / name.replace("\\", "/")) for name in listed["image"]]
    digests, problems = file_digests(paths, cache_dir)
    report_problems(tuple(problems), [], settings.skip_bad_files)
    if foreign := [path for path, digest in digests.items() if digest not in offer.source_rows]:
        raise UserError(
            f"{offer.manifest} lists {len(foreign)} files that {PROVENANCE} does not vouch for, as they were "
            f"changed or made by another generator: {some_of(foreign, 3)}. {_AGAIN}"
        )
    usable = {
        row: (path, digest) for path, digest in digests.items() if (row := offer.source_rows[digest]) >= 0
    }
    sources = data.pool.images.iloc[list(usable)]
    twins = sources.assign(
        image_id=sources["image_id"] + SUFFIX,
        source_id=sources["image_id"],
        path=[path for path, _ in usable.values()],
        digest=[digest for _, digest in usable.values()],
    )
    return twins.iloc[np.argsort([shuffle_key("twins", name).hex() for name in twins["source_id"]])]


def _with_twins(data: PreparedData, twins: pd.DataFrame, cache_dir: Path) -> PreparedData:
    pool = data.pool
    facts = ImageCache(cache_dir, pool.size, twins["path"].tolist(), twins["digest"].tolist()).fetch().facts
    images = twins.assign(width=facts["width"], height=facts["height"], n_masks=0)
    nothing = pool.subset(np.zeros(len(pool.images), bool))
    return data.with_training_images(replace(nothing, images=images))
