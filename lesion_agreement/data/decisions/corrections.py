"""Reads the corrections, which are tools' exports, folders of masks or the page's drawings."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import pandas as pd

from lesion_agreement.data.checks import check_files
from lesion_agreement.data.decisions.lookup import KnownImage, KnownMask, Lookup
from lesion_agreement.data.decisions.outlines import as_region
from lesion_agreement.data.decisions.requests import TAG, draft_tag, image_tag, masks_tag, outline_of
from lesion_agreement.data.decisions.table import Decision, short_digest, short_path
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import File, Listing, match_key, scan_data, split_extension
from lesion_agreement.ingest.manifest import COLUMNS, read_exports
from lesion_agreement.ingest.names import ARCHIVE_ID, UNREVIEWED

log = logging.getLogger(__name__)

_WHAT_IS_READ = (
    "Give Label Studio's JSON (not JSON-MIN), CVAT's export once it is unpacked, or a folder of masks that "
    "are named after their images."
)
_MASK_WORD = re.compile(r"(?<![^-_ ])(mask|seg|segmentation|label|annotation|gt)s?(?![^-_ ])", re.I)
_IMAGE_FOLDER = re.compile(r"(image|img|input|photo|picture|original)s?(?![a-z])", re.I)


class Returned(NamedTuple):
    """A mask as it came back, before it is read. The fields from `root` to `annotator` are a manifest's."""

    name: str  # of its file, or of its image in an export
    round: int  # the place of its root in data.corrections
    folders: tuple[str, ...]  # of a file, from its root down
    root: str
    mask: str
    frame: str
    region: str = ""
    annotator: str = ""
    rows: tuple[Decision, ...] = ()  # of a drawing


class Correction(NamedTuple):
    image: KnownImage
    mask: KnownMask
    returned: Returned

    @property
    def is_first_mask(self) -> bool:
        """Whether it replaces nothing, because its image has no mask or had none when it was exported."""
        tag = TAG.search(self.returned.name)
        return not self.image.listed or bool(tag and tag["masks"] == masks_tag(()))


def refuse_inside_the_data(settings: DataSettings) -> None:
    """Stop if corrections lie within `data.root`, and `data.ignore` does not hide them."""
    for given in settings.corrections:
        path = given.expanduser().resolve()
        for root in (root.expanduser().resolve() for root in settings.root):
            inside = [str(at) for at in (path, *path.parents) if at.is_relative_to(root)]
            if inside and not settings.ignores(*inside):
                raise UserError(
                    f"data.corrections={given} lies within data.root, where it would count as one more "
                    f"annotator. Move it out, or add data.ignore={path.name} to every command."
                )


def read_corrections(settings: DataSettings, lookup: Lookup, cache_dir: Path) -> list[Correction]:
    """The corrections of all rounds, in order."""
    returned = [each for at, root in enumerate(settings.corrections) for each in _list(root, at, settings)]
    return _read(_with_images(returned, lookup), settings, cache_dir) if returned else []


def read_drawings(
    decisions: Sequence[Decision], settings: DataSettings, lookup: Lookup, cache_dir: Path
) -> list[Correction]:
    """What was drawn in the page. Rows with one outline, as of two who accepted a draft, share a mask."""
    drawn = sorted((row for row in decisions if row.outline), key=lambda row: (row.date, row.reviewer))
    alike = grouped(drawn, lambda row: (lookup.decided_in(row), row.mask_digest, row.outline))
    found = []
    for (image, _, outline), rows in alike.items():
        if image and image.path:
            file, region = str(rows[0].path.absolute()), as_region(outline)
            returned = Returned("", 0, (), file, file, "displayed", region, rows[0].reviewer, tuple(rows))
            found.append((image, returned))
    return _read(found, settings, cache_dir)


def _read(
    found: Sequence[tuple[KnownImage, Returned]], settings: DataSettings, cache_dir: Path
) -> list[Correction]:
    """Check and cache the masks. Each is also added to its image's `corrections`."""
    blank, corrections = dict.fromkeys(COLUMNS, "") | {"parts": ()}, {}
    table = [
        blank | each._asdict() | {"image_id": image.image_id, "image": image.path, "number": number}
        for number, (image, each) in enumerate(found)
    ]
    for is_ours, own in grouped(table, lambda row: bool(row["rows"] or TAG.search(str(row["name"])))).items():
        rows, keys = pd.DataFrame(own), settings
        if is_ours:  # we show and export an image upright, whatever its EXIF and the settings say
            rows, keys = rows.assign(frame="displayed"), keys.model_copy(update={"mask_orientation": None})
        checked = check_files(rows, keys, cache_dir)
        for row in checked.rows.itertuples():
            image, each = found[row.number]
            if row.region and not row.area and not each.rows:  # CVAT has a blank for an image without a shape
                continue
            key = row.image, row.mask, row.annotator, checked.masks.digests[row.position]
            name, source = short_path(row.mask), checked.masks.sources[row.position]
            mask = KnownMask(name, short_digest(row.digest), row.annotator, source, key, row.digest, row.area)
            mask.origin, mask.rows = each.rows[0].origin if each.rows else "drawn", each.rows
            if (tag := TAG.search(each.name)) and tag["draft"]:
                is_untouched = tag["draft"] == draft_tag(outline_of([mask]))
                mask.origin = UNREVIEWED if is_untouched else "corrected_draft"
            image.corrections.append(mask)
            corrections[row.number] = Correction(image, mask, each)
    return [corrections[number] for number in sorted(corrections)]


def without_mask_words(name: str) -> str:
    """`masks_alice` gives `alice`."""
    return _MASK_WORD.sub("", name).strip("-_ ")


def _list(given: Path, round: int, settings: DataSettings) -> list[Returned]:
    root = given.expanduser().resolve()
    if not root.exists():
        raise UserError(f"data.corrections={given} does not exist. {_WHAT_IS_READ}")
    listing = scan_data(root) if root.is_dir() else Listing()
    if root.is_file():
        listing.add(File(str(root), str(root), (), *split_extension(root.name)))
    outlines, pictures = read_exports(listing, settings)
    columns = outlines[["image_id", "mask", "frame", "region", "annotator"]].to_numpy().tolist()
    returned = [Returned(name, round, (), str(root), *rest) for name, *rest in columns]
    lossless = {file.stem for file in pictures if not file.is_jpeg}
    for file in pictures:
        # The innermost folder that says what it holds decides. Beside an export, only such masks count.
        telling = [name for name in file.folders if _MASK_WORD.search(name) or _IMAGE_FOLDER.search(name)]
        is_mask = bool(_MASK_WORD.search(telling[-1])) if telling else not columns
        if is_mask and not (file.is_jpeg and file.stem in lossless):  # the JPEG beside a mask is its image
            frame = "stored" if ARCHIVE_ID.match(file.stem) else ""
            folders = root.name, *file.folders
            returned.append(Returned(file.stem, round, folders, str(root), file.path, frame))
    if not returned:
        raise UserError(f"data.corrections={given} holds no mask and no submitted outline. {_WHAT_IS_READ}")
    return returned


def _with_images(returned: Sequence[Returned], lookup: Lookup) -> list[tuple[KnownImage, Returned]]:
    """Each with its image. Those of images that are not in use are left out."""
    by_tag, by_mask_name = defaultdict(list), defaultdict(list)
    for image in lookup.images:
        for name in image.image_id, image.code:
            by_tag[image_tag(name)].append(image)
        for stem in {match_key(PurePath(path).stem) for path, _ in image.listed}:
            by_mask_name[stem].append(image)

    def candidates(each: Returned) -> list[KnownImage]:
        if tag := TAG.search(each.name):
            images = by_tag[tag["image"]]  # of several data sets, the one that has the masks goes first
            return sorted(images, key=lambda image: tag["masks"] not in _plain_tags(image))
        images = by_mask_name[match_key(each.name)]
        if len({image.image_id for image in images}) == 1:
            return images
        return next(filter(None, map(lookup.named, _possible_ids(each))), [])

    found = {at: images[0] for at, each in enumerate(returned) if (images := candidates(each))}
    lost = [each.name if each.region else each.mask for at, each in enumerate(returned) if at not in found]
    unknown = [name for name in lost if not TAG.search(name)]
    if unknown or not found:
        raise UserError(
            f"These corrections are named after no image of the data: {some_of(unknown or lost)}. "
            f"Its images have ids such as {lookup.images[0].image_id}. {_WHAT_IS_READ}"
        )
    if lost:
        log.warning("Passing over %d corrections of images that are not in the data.", len(lost))
    return [(image, returned[at]) for at, image in found.items() if image.masks or not image.listed]


def _plain_tags(image: KnownImage) -> set[str]:
    return {masks_tag(image.masks), *(masks_tag([mask]) for mask in image.masks)}


def _possible_ids(each: Returned) -> list[str]:
    """For `a_1_mask`: itself, `a_1` and `a`. Then its folder, as in `a/mask.png`."""
    starts = [each.name[: gap.start()] for gap in re.finditer(r"[-_ .]+", each.name)]
    return [each.name, without_mask_words(each.name), *reversed(starts), *each.folders[-1:]]
