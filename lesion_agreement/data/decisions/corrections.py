"""Reads the corrections, which are tools' exports, folders of masks or the page's drawings."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import pandas as pd

from lesion_agreement.data.checks import check_files
from lesion_agreement.data.dataset import MASK_COLUMNS
from lesion_agreement.data.decisions.lookup import KnownImage, KnownMask, Lookup
from lesion_agreement.data.decisions.outlines import as_region
from lesion_agreement.data.decisions.requests import TAG, draft_tag, image_tag, masks_tag, outline_of
from lesion_agreement.data.decisions.table import Decision, short_path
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


def read_corrections(
    settings: DataSettings, decisions: Sequence[Decision], lookup: Lookup, cache_dir: Path
) -> list[Correction]:
    """Add the corrections and the page's drawings to their images' `corrections`.

    Returns, in the order of their rounds, those whose masks are still to be found.
    """
    returned = [each for at, root in enumerate(settings.corrections) for each in _list(root, at, settings)]
    if not (found := [*_with_images(returned, lookup), *_drawings(decisions, lookup)]):
        return []
    rows, corrections = [], []
    for number, (image, each) in enumerate(found):
        own = {"image_id": image.image_id, "image": image.path, "parts": (), "number": number}
        # We show and export an image upright, whatever its EXIF and the settings say.
        is_ours = bool(each.rows or TAG.search(each.name))
        frame = {"frame": "displayed" if is_ours else each.frame, "has_own_frame": is_ours}
        rows.append(dict.fromkeys(COLUMNS, "") | each._asdict() | own | frame)
    checked = check_files(pd.DataFrame(rows), settings, cache_dir)[1].rename(columns={"mask": "path"})
    for row in checked.to_dict("records"):
        image, each = found[row["number"]]
        columns = {name: row[name] for name in MASK_COLUMNS}
        mask, tag = KnownMask(**columns, name=short_path(each.mask), rows=each.rows), TAG.search(each.name)
        if each.region and not mask.area and not each.rows:  # CVAT has a blank for an image without a shape
            continue
        mask.origin = each.rows[0].origin if each.rows else "drawn"
        if tag and tag["draft"]:
            mask.origin = UNREVIEWED if tag["draft"] == draft_tag(outline_of([mask])) else "corrected_draft"
        image.corrections.append(mask)
        # A first mask replaces nothing, also if its image has got masks since it was exported.
        if image.listed and not each.rows and not (tag and tag["masks"] == masks_tag(())):
            corrections.append(Correction(image, mask, each))
    return corrections


def _drawings(decisions: Sequence[Decision], lookup: Lookup) -> Iterator[tuple[KnownImage, Returned]]:
    """What was drawn in the page. Rows with one outline, as of two who accepted a draft, share a mask."""
    drawn = sorted((row for row in decisions if row.outline), key=lambda row: (row.date, row.reviewer))
    alike = grouped(drawn, lambda row: (lookup.decided_in(row), row.mask_digest, row.outline))
    for (image, _, outline), rows in alike.items():
        if image and image.path:
            file, region = str(rows[0].path.absolute()), as_region(outline)
            yield image, Returned("", 0, (), file, file, "", region, rows[0].reviewer, tuple(rows))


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

    def has_masks(image: KnownImage, tag: str) -> bool:  # which tells apart the data sets that share an id
        return tag in {masks_tag(image.masks), *(masks_tag([mask]) for mask in image.masks)}

    def candidates(each: Returned) -> list[KnownImage]:
        if tag := TAG.search(each.name):
            return sorted(by_tag[tag["image"]], key=lambda image: not has_masks(image, tag["masks"]))
        images = by_mask_name[match_key(each.name)]
        if len({image.image_id for image in images}) == 1:
            return images
        # For `a_1_mask`: itself, `a_1` and `a`. Then its folder, as in `a/mask.png`.
        starts = [each.name[: gap.start()] for gap in re.finditer(r"[-_ .]+", each.name)]
        ids = each.name, without_mask_words(each.name), *reversed(starts), *each.folders[-1:]
        return next(filter(None, map(lookup.named, ids)), [])

    found = {at: images[0] for at, each in enumerate(returned) if (images := candidates(each))}
    lost = [each.name if each.region else each.mask for at, each in enumerate(returned) if at not in found]
    unknown = [name for name in lost if not TAG.search(name)]
    if unknown or (lost and not found):
        raise UserError(
            f"These corrections are named after no image of the data: {some_of(unknown or lost)}. "
            f"Its images have ids such as {lookup.images[0].image_id}. {_WHAT_IS_READ}"
        )
    if lost:
        log.warning("Passing over %d corrections of images that are not in the data.", len(lost))
    return [(image, returned[at]) for at, image in found.items() if image.masks or not image.listed]
