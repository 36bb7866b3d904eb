"""A data set, checked and cached: its tables, and its pixels by row."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.cache.arrays import ImageCache, MaskCache, Rows
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.checks import CONTENT_COLUMNS, annotate, check_files
from lesion_agreement.data.demo import demo_data
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.twins.mark import refuse_marked
from lesion_agreement.errors import UserError, counted, some_of
from lesion_agreement.ingest.listing import file_name
from lesion_agreement.ingest.manifest import ingest, metadata_table, write_manifest
from lesion_agreement.ingest.names import UNREVIEWED
from lesion_agreement.ingest.questions import Question
from lesion_agreement.ingest.settings import Need
from lesion_agreement.io.problems import Problem
from lesion_agreement.masks.agreement import mean_pairwise_kappa
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.pixels.reading import LEAST_DRAFT, THUMBNAIL_SIZE
from lesion_agreement.process import collecting_rarely

logger = logging.getLogger(__name__)

_MOST_SUBGROUPS = 20
_IMAGE_COLUMNS = ["image_id", "group", "stated_group", "links", "width", "height", "digest", "n_masks"]
MASK_TRAITS = ("annotator", "tool", "skill")
MASK_COLUMNS = ["image_id", "path", *MASK_TRAITS, "origin", "digest", "area", "source", "file_digest"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images with their masks. Pickling it copies no pixels.

    `images`, sorted by id, has image_id, path, group, split, width and height (as stored), digest, n_masks,
    first_mask, and the manifest's `stated_group` and `links`.
    `masks`, in image order, has `MASK_COLUMNS`. `area` is the lesion's share of the frame, and `source` is
    what `read_mask` takes. `file_digest` is of the file or region, and `digest` also of how that is read.

    Where the task needs them, `images` also has `label`, one of `classes`; and for each attribute and for
    `superpixels` the file's path, with its digest in `<name>_digest`. "" is unknown. `attribute_sources` says
    how the known masks are read.
    """

    name: str
    synthetic: bool
    size: int
    mask_size: int
    images: pd.DataFrame = field(repr=False)
    masks: pd.DataFrame = field(repr=False)
    skipped: tuple[Problem, ...]
    cache_dir: Path
    manifest: pd.DataFrame = field(repr=False)  # all under the roots, before any filter
    need: Need = "masks"
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # on images that are left out though their files are sound
    split_questions: Sequence[Question] = ()  # which a command must ask before it trains or tests

    @cached_property
    def digest(self) -> str:
        """Of ids, stated groups, splits, contents and how they were read; not of paths, order or sizes."""
        return self._digest_of(["stated_group", "split"], self.masks["digest"].tolist())

    @property
    def truth_digest(self) -> str:
        """Of what a score rests on: as `digest`, but of the masks' pixels at `mask_size`, not their files."""
        pixels = self.mask_cache.fetch().facts["bits"].astype(str).tolist() if len(self.masks) else []
        return self._digest_of([], pixels)

    def _digest_of(self, columns: list[str], masks: list[str]) -> str:
        contents = [column for column in CONTENT_COLUMNS if column in self.images]
        images = self.images[["image_id", "digest", *columns, *contents]].to_numpy().tolist()
        pairs = map(list, zip(self.masks["image_id"].tolist(), masks, strict=True))
        return key_of(images, sorted(pairs), *self.classes)

    @cached_property
    def mask_cache(self) -> MaskCache:
        sources, digests = self.masks["source"].tolist(), self.masks["file_digest"].tolist()
        return MaskCache(self.cache_dir, self.mask_size, sources, digests)

    def mask_spans(self) -> list[range]:
        """Each image's rows of `masks`."""
        return [range(at, at + n) for at, n in self.images[["first_mask", "n_masks"]].to_numpy().tolist()]

    def unreviewed(self) -> NDArray[np.bool_]:
        """Flag the images whose truth is a drafted mask that nobody has reviewed."""
        drafts = self.masks[(self.masks["origin"] == UNREVIEWED) & (self.need == "masks")]
        return self.images["image_id"].isin(drafts["image_id"]).to_numpy()

    def metadata(self) -> pd.DataFrame:
        """A row per image, with the further columns of the tables that name it. "" is unknown."""
        return metadata_table(self.manifest).reindex(self.images["image_id"], fill_value="")

    def write_manifest(self, path: Path, home: Path) -> None:
        """The data as it was understood, for a file that will lie in `home`."""
        rows = self.manifest
        skipped = {problem.path for problem in self.skipped} - set(rows["mask"][rows["region"] != ""])
        disputed = skipped & set(self.images["path"])  # used, but without their labels
        diagnoses = [() if row.image in disputed else row.diagnoses for row in rows.itertuples()]
        write_manifest(rows.assign(diagnoses=diagnoses), skipped - disputed, path, home)

    def pixels(self) -> Rows:
        """Row i is image i: uint8 [size, size, 3], read-only."""
        return self._image_cache().pixels()

    def thumbnails(self) -> NDArray[np.uint8]:
        """[n, 32, 32, 3], the same for every `size` up to 256; and above that too, but for segmentation.

        A diagnosis and its generator work at different sizes, and must find the same copies to share a split.
        """
        cache = self._image_cache()
        if self.need != "masks" and self.size > LEAST_DRAFT:
            cache = replace(cache, size=THUMBNAIL_SIZE)
        return cache.thumbnails()

    def conditioned(self, conditioning: Conditioning, size: int | None = None) -> Rows:
        """Row j is mask j: bool [size, size], conditioned at `mask_size` and then resized."""
        return self.mask_cache.conditioned(conditioning, size or self.mask_size)

    def kappas(self, conditioning: Conditioning) -> NDArray[np.float64]:
        """Each image's mean pairwise kappa at `mask_size`; NaN where it has one mask."""
        several = self.images["n_masks"].to_numpy() > 1
        rated = self.subset(several)
        kappas = np.full(len(several), np.nan)
        found = rated.mask_cache.measured("kappas", rated.mask_spans(), mean_pairwise_kappa, 1, conditioning)
        kappas[several] = found[:, 0]
        return kappas

    def subset(self, keep: NDArray[np.bool_]) -> "Dataset":
        """The images where `keep` is true, with their masks."""
        keep = np.asarray(keep, bool)
        return self._of(self.images[keep], self.masks[np.repeat(keep, self.images["n_masks"])])

    def with_masks(self, rows: Sequence[Mapping[Any, Any]]) -> "Dataset":
        """With these masks, in the images' order, in place of its own. An image goes with its last mask."""
        masks = pd.DataFrame(rows, columns=MASK_COLUMNS)
        counts = masks["image_id"].value_counts().reindex(self.images["image_id"], fill_value=0).to_numpy()
        stays = (counts > 0) | (self.images["n_masks"] == 0)
        return self._of(self.images.assign(n_masks=counts)[stays], masks)

    def _of(self, images: pd.DataFrame, masks: pd.DataFrame) -> "Dataset":
        return replace(self, images=_with_first_mask(images), masks=masks.reset_index(drop=True))

    def joined(self, other: "Dataset") -> "Dataset":
        """With the images of `other`, whose ids must be new. A column that one of the two lacks is ""."""
        if shared := set(self.images["image_id"]) & set(other.images["image_id"]):
            raise UserError(f"{self.name} and {other.name} both have images named {some_of(sorted(shared))}.")
        images = pd.concat([self.images, other.images]).fillna("").sort_values("image_id")
        masks = pd.concat([self.masks, other.masks]).sort_values("image_id", kind="stable")
        manifest = pd.concat([other.manifest, self.manifest], ignore_index=True)
        return replace(self, manifest=manifest)._of(images, masks)

    def _image_cache(self) -> ImageCache:
        paths, digests = self.images["path"].tolist(), self.images["digest"].tolist()
        return ImageCache(self.cache_dir, self.size, paths, digests)


@collecting_rarely()
def load_dataset(
    settings: DataSettings,
    cache_dir: Path,
    need: Need = "masks",
    others: Sequence[Path] = (),
    masks_optional: bool = False,
) -> Dataset:
    """Find the files under `settings.root`, filter them, check them all, and cache what is not cached.

    Without a root, it is the demo's training set. `others` are the roots of all the command's data sets.
    With `masks_optional`, an image that has no mask stays, with `n_masks` 0. Otherwise it is left out.
    """
    cache_dir = cache_dir.expanduser().absolute()
    if not settings.root:
        settings = settings.model_copy(update={"root": (demo_data(cache_dir, need).root,)})
    manifest, split_questions = ingest(settings, need, True, others, masks_optional)
    annotations = annotate(manifest, settings, need, cache_dir)
    if need in ("labels", "attributes"):
        rows = manifest[manifest["image_id"].isin(annotations.images["image_id"])]
    else:
        rows = manifest if masks_optional else manifest[manifest["has_truth"]]
        if n_unlabelled := len(manifest) - len(rows):
            annotations.notes.append(f"Left out {counted(n_unlabelled, 'unlabelled image')}, with no mask")
        rows = with_enough_masks(filtered(rows, settings), settings)
    files, masks, skipped = check_files(rows, settings, cache_dir, annotations.problems)
    masks = with_enough_masks(masks, settings).assign(name=lambda table: table["mask"].map(file_name))
    masks = masks.sort_values(["image_id", "annotator", "name", "digest"], ignore_index=True)

    images = rows.drop_duplicates("image_id").join(files, on="image", how="inner")
    images["n_masks"] = masks["image_id"].value_counts().reindex(images["image_id"], fill_value=0).to_numpy()
    images = images[(images["n_masks"] > 0) | (images["mask"] == "")]
    if images.empty:
        raise UserError(f"No usable image is left in {some_of(settings.root)}: {some_of(skipped)}")
    refuse_marked(images["image"].tolist(), images["digest"].tolist(), cache_dir)
    dataset = Dataset(
        name=data_name(settings.root),
        synthetic=bool(images["synthetic"].any()),
        size=settings.size,
        mask_size=settings.mask_size,
        images=_with_first_mask(annotations.images.merge(images[_IMAGE_COLUMNS], on="image_id")),
        masks=masks.rename(columns={"mask": "path"})[MASK_COLUMNS],
        skipped=skipped,
        cache_dir=cache_dir,
        need=need,
        classes=annotations.classes,
        notes=tuple(annotations.notes),
        manifest=manifest,
        split_questions=split_questions,
    )
    with_masks = f" with {len(masks)} masks" if len(masks) else ""
    logger.info("%s: using %d images%s", dataset.name, len(images), with_masks)
    return dataset


def filtered(rows: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    for column in MASK_TRAITS:
        if not (wanted := getattr(settings, column)):
            continue
        values = rows[column].str.casefold()
        if absent := [name for name in wanted if not (values == name.casefold()).any()]:
            present = sorted(set(rows[column]) - {""})
            found = f"Those present: {some_of(present, 50)}" if present else f"No {column} is known there"
            raise UserError(
                f"data.{column}={','.join(absent)} matches no mask in {some_of(settings.root)} "
                f"that the other filters leave. {found}."
            )
        rows = rows[values.isin([name.casefold() for name in wanted])]
    return rows


def with_enough_masks(rows: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """A test part beside others usually has one mask an image, and must not vanish for that."""
    if settings.min_masks == 1 or rows.empty:
        return rows
    counts = (rows["mask"] != "").groupby(rows["image_id"]).transform("sum")
    is_spared = (rows["split"] == "test") & (rows["split"] != "test").any()
    if (most := counts[~is_spared].max()) < settings.min_masks:
        raise UserError(
            f"data.min_masks={settings.min_masks} leaves no image in {some_of(settings.root)}: "
            f"the most that one has is {most}."
        )
    return rows[is_spared | (counts >= settings.min_masks)]


def _with_first_mask(images: pd.DataFrame) -> pd.DataFrame:
    return images.assign(first_mask=images["n_masks"].cumsum() - images["n_masks"]).reset_index(drop=True)


def data_name(roots: tuple[Path, ...]) -> str:
    paths = [root.expanduser().resolve() for root in roots]
    names = sorted({path.stem if path.is_file() else path.name for path in paths})
    return re.sub(r"[^\w.-]+", "_", "-".join(names))[:60].strip("._-") or "data"


def has_few_values(cells: pd.Series, cases: pd.Series) -> bool:
    """Whether a column of metadata makes subgroups. Cases count, since a birth date repeats within one."""
    known = cells != ""
    return cells.nunique() > 1 and cells[known].nunique() <= min(_MOST_SUBGROUPS, cases[known].nunique() / 2)
