"""Files that may hold images, masks or a split, in a format that is not read."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from lesion_agreement.errors import counted
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import TABLE_EXTENSIONS, File, Listing, match_key
from lesion_agreement.ingest.names import role_of
from lesion_agreement.ingest.search import Search

_AS_PNG = "Export each as a PNG file."
_AS_MASKS = "Export its outlines as COCO JSON, or as a PNG mask for each image."
# A picture in one of these formats is no loss if it is also there in one that is read.
ORIGINALS = {
    **dict.fromkeys(("dcm", "dicom"), "DICOM"),
    **dict.fromkeys(("dng", "cr2", "cr3", "nef", "arw", "orf", "raf", "rw2"), "a camera's raw format"),
    **{extension: extension.upper() for extension in ("jp2", "jxl", "ppm", "svs", "ndpi", "czi")},
}
_MASK_FORMATS = {
    **dict.fromkeys(("nii", "nii.gz"), "NIfTI"),
    **dict.fromkeys(("mha", "mhd"), "MetaImage"),
    **dict.fromkeys(("nrrd", "nhdr"), "NRRD"),
    **dict.fromkeys(("pgm", "pbm"), "Netpbm"),
    **dict.fromkeys(("npy", "npz"), "NumPy's format"),
    "qpdata": "QuPath's own format",
    "geojson": "GeoJSON, as QuPath writes it",
}
_TOOLS = {
    b"shape_attributes": "the format of the VGG Image Annotator (VIA)",
    b'"classTitle"': "Supervisely's format",
    b'"coordinates"': _MASK_FORMATS["geojson"],
}
_TABLE_FORMATS = frozenset({"xls", "xlsm", "ods", "numbers", "parquet", "feather"})
_STRUCTURED_TEXT = frozenset({"json", "jsonl", "yaml", "yml"})
_BEARING_KEY = re.compile(
    r"(?:patient|subject|lesion)_?id|patient|subject|split|test(?:ing)?|val(?:idation)?", re.I
)
_HEAD_BYTES = 2**20


def question_unread(
    listing: Listing, exports: set[str], is_id: Callable[[str], bool], search: Search
) -> None:
    """Accounts for a root's files that are neither pictures, tables nor the `exports` that were read."""
    stems = {match_key(file.stem) for file in listing.pictures}
    tables = {(file.folders, file.stem) for file in listing.others if file.extension in TABLE_EXTENSIONS}
    unread = (file for file in listing.others if file.path not in exports)
    for extension, files in grouped(unread, _extension).items():
        if extension in ORIGINALS:
            lost = [file for file in files if match_key(file.stem) not in stems or _is_filed_as_mask(file)]
            _question_format(lost, ORIGINALS[extension], _AS_PNG, search)
        elif extension in _MASK_FORMATS and (search.needs_masks or not stems):
            if extension in ("npy", "npz"):  # which may as well hold features
                files = list(filter(_is_filed_as_mask, files))
            way_out = _AS_MASKS if extension in ("qpdata", "geojson") else _AS_PNG
            _question_format(files, _MASK_FORMATS[extension], way_out, search)
        elif extension in _TABLE_FORMATS:
            for file in (file for file in files if (file.folders, file.stem) not in tables):
                what = f"{file.path} may hold patients, labels or a split. Save it as .xlsx or CSV."
                search.table_questions.add(what, search.passing_over(Path(file.path)))
        elif extension in _STRUCTURED_TEXT | {"csv"}:
            _question_contents(files, is_id, search)
        if extension not in TABLE_EXTENSIONS | {"txt"}:
            search.passed_over[f".{extension} files"] += len(files)


def _is_filed_as_mask(file: File) -> bool:
    return role_of((*file.folders[-1:], file.stem)) == "mask"


def _extension(file: File) -> str:
    return "nii.gz" if file.path.lower().endswith(".nii.gz") else file.extension


def _question_format(files: Sequence[File], form: str, way_out: str, search: Search) -> None:
    if files:
        what = f"{files[0].path} is in {form}, which is not read ({counted(len(files), 'file')}). {way_out}"
        folders = {Path(file.path).parent.name for file in files}
        wildcard = f"{folders.pop() if len(folders) == 1 else '*'}/*.{_extension(files[0])}"
        ignored = wildcard if files[1:] else Path(files[0].path).name
        search.questions.add(what, {"To go on without them": search.ignoring([ignored])})


def _question_contents(files: Sequence[File], is_id: Callable[[str], bool], search: Search) -> None:
    by_tool: dict[str, list[File]] = {}
    for file in files:
        with Path(file.path).open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
        if tool := next((tool for mark, tool in _TOOLS.items() if mark in head), ""):
            by_tool.setdefault(tool, []).append(file)
        elif file.extension != "csv" and not is_id(file.stem):
            texts = set(re.findall(r"[\w.#/-]+", head.decode(errors="replace")))
            keys = {text for text in texts if _BEARING_KEY.fullmatch(text)}
            is_export = {"images", "annotations"} <= texts
            if keys and not is_export and sum(is_id(text) for text in texts if len(text) > 1) > 1:
                what = f"{file.path} names the images and has {min(keys)!r}. Save that as a CSV table."
                search.split_questions.add(what, search.passing_over(Path(file.path)))
    for tool, exports in by_tool.items() if search.needs_masks else ():
        _question_format(exports, tool, _AS_MASKS, search)
