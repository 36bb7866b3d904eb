"""Files that may hold images, masks or a split, in a format that is not read."""

import re
from collections.abc import Callable, Container
from pathlib import Path

from lesion_agreement.errors import counted
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import TABLE_EXTENSIONS, File, Listing, match_key
from lesion_agreement.ingest.names import role_of
from lesion_agreement.ingest.search import Search

_RAW_FORMATS = {"dng", "cr2", "cr3", "nef", "arw", "orf", "raf", "rw2"}
# A picture in one of these formats is no loss if it is also there in one that is read.
ORIGINALS = {"dcm", "dicom", "jp2", "jxl", "ppm", "svs", "ndpi", "czi", *_RAW_FORMATS}
_MASK_FORMATS = {"nii", "nii.gz", "mha", "mhd", "nrrd", "nhdr", "pgm", "pbm", "qpdata", "geojson"}
_TABLE_FORMATS = {"xls", "xlsm", "ods", "numbers", "parquet", "feather"}
_STRUCTURED_TEXT = {"json", "jsonl", "yaml", "yml"}
_OUTLINE_KEYS = re.compile(r'shape_attributes|"classTitle"|"coordinates"')  # of VIA, Supervisely and GeoJSON
_BEARING_KEY = re.compile(r"lesion_?id|(patient|subject)(_?id)?|split|test(ing)?|val(idation)?", re.I)
_HEAD_CHARACTERS = 2**20


def question_unread(
    listing: Listing, exports: set[str], is_id: Callable[[str], bool], search: Search
) -> None:
    """Accounts for a root's files that are neither pictures, tables nor the `exports` that were read."""
    stems = {match_key(file.stem) for file in listing.pictures}
    tables = {(file.folders, file.stem) for file in listing.others if file.extension in TABLE_EXTENSIONS}
    lost = []
    for file in (file for file in listing.others if file.path not in exports):
        path, head = Path(file.path), ""
        if file.extension in _STRUCTURED_TEXT or file.extension == "csv":
            with path.open(encoding="utf-8", errors="replace") as stream:
                head = stream.read(_HEAD_CHARACTERS)
        if _holds_pictures(file, stems, search) or (search.needs_masks and _OUTLINE_KEYS.search(head)):
            lost.append(file)
        elif (file.extension in _TABLE_FORMATS and (file.folders, file.stem) not in tables) or (
            file.extension in _STRUCTURED_TEXT and not is_id(file.stem) and _tells_of_images(head, is_id)
        ):
            questions = search.split_questions if head else search.table_questions
            what = f"{path} may hold patients, labels or a split. Save that as a table, in .xlsx or CSV."
            questions.add(what, search.passing_over(path))
        if file.extension not in TABLE_EXTENSIONS | {"txt"}:
            search.passed_over[f".{_extension(file)} files"] += 1
    for extension, files in grouped(lost, _extension).items():
        folders = {Path(file.path).parent.name for file in files}
        wildcard = f"{folders.pop() if len(folders) == 1 else '*'}/*.{extension}"
        search.questions.add(
            f"{files[0].path} is in a format that is not read ({counted(len(files), 'file')}). Export each "
            "image or mask as a PNG file, or the outlines of QuPath, VIA or Supervisely as COCO JSON.",
            {"To go on without them": search.ignoring([wildcard if files[1:] else Path(files[0].path).name])},
        )


def _extension(file: File) -> str:
    return "nii.gz" if file.path.lower().endswith(".nii.gz") else file.extension


def _holds_pictures(file: File, stems: Container[str], search: Search) -> bool:
    """Whether its format is one of images or masks, and no picture with one of the `stems` replaces it."""
    is_filed_as_mask = role_of((*file.folders[-1:], file.stem)) == "mask"
    if file.extension in ORIGINALS:
        return is_filed_as_mask or match_key(file.stem) not in stems
    is_mask_array = file.extension in ("npy", "npz") and is_filed_as_mask  # others may hold features
    return (is_mask_array or _extension(file) in _MASK_FORMATS) and (search.needs_masks or not stems)


def _tells_of_images(text: str, is_id: Callable[[str], bool]) -> bool:
    """Whether JSON or YAML names several images and has a key such as `test`, and is no COCO export."""
    texts = set(re.findall(r"[\w.#/-]+", text))
    bears = any(map(_BEARING_KEY.fullmatch, texts)) and not {"images", "annotations"} <= texts
    return bears and sum(is_id(each) for each in texts if len(each) > 1) > 1
