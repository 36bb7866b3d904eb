"""What could be a patient where the data names none: whatever repeats among the images as a patient would.

Keeping a few images together that need not be costs almost nothing, and dividing a patient spoils a study.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from lesion_agreement.errors import counted, some_of
from lesion_agreement.ingest.diagnoses import challenge_class
from lesion_agreement.ingest.names import CASE_WORDS, UNKNOWN, has_word, words
from lesion_agreement.ingest.patients import ANY_LEVEL, LARGEST_SHARE, PLACE_NAME, joined, name_starts
from lesion_agreement.ingest.questions import Keys, Question
from lesion_agreement.ingest.tables.columns import ISIC_LEVELS, STANDARD_COLUMNS
from lesion_agreement.io.tables import plain

logger = logging.getLogger(__name__)

_FEWEST_VALUES = 10
# A split is fair with this many groups, or with fewer if they are small.
_ENOUGH_GROUPS, _FEWEST_GROUPS, _SMALL_GROUP = 50, 8, 10

_ID_WORDS = {"id", "no", "nr", "num", "number", "code"}
_SITE_WORDS = {"site", "location", "localization", "localisation", "region"}
_CIRCUMSTANCES = {"age", "sex", "gender", "date", "year", *_SITE_WORDS}
_DATE = re.compile(
    r"(?:(?:19|20)\d\d(?:[-_./][01]?\d(?:[-_./][0-3]?\d)?|(?:0[1-9]|1[0-2])[0-3]\d)"  # 2020-03-17, 20200317
    r"|\d\d?[-./]\d\d?[-./]\d+)(?:[T ].*)?"  # 17.3.2020; either with a time
)
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_WHOLE_NUMBER = re.compile(r"\d+(?:[.,]0+)?|[1-9]\d{0,2}(?:[.,]\d{3})+")  # as a spreadsheet may format it
_LABEL_COLUMNS = (*STANDARD_COLUMNS["label"], *ISIC_LEVELS)
_TO_STATE_IT = "data.columns.group overrules this, and only then does a checkpoint remember the patients."


class Candidate(NamedTuple):
    name: str  # as data.columns.group takes it
    values: pd.Series  # of each image; "" links nothing

    def __str__(self) -> str:
        what = f"the column {self.name}"
        if PLACE_NAME.fullmatch(self.name):
            what = "the folders" if self.name.startswith("folder") else "the starts of the names"
        return f"{what} ({some_of(self.values[self.values != ''].unique(), 2)})"


def with_guessed_groups(manifest: pd.DataFrame) -> pd.DataFrame:
    """Adds `group`: the stated groups, joined by all that could be a patient if that allows a fair split."""
    images = _labelled_images(manifest)
    candidates = _candidates(images)
    groups = _joined_groups(images, candidates)
    if candidates and _is_fair(groups):
        what = f"what could be a patient, in {groups.nunique()} groups: {some_of(candidates)}"
        logger.info("Keeping together %s. %s", what, _TO_STATE_IT)
        is_new = _units(images).groupby(groups).transform("nunique") > 1
        guessed = manifest["image_id"].map(dict(zip(images["image_id"][is_new], groups[is_new], strict=True)))
        return manifest.assign(group=guessed.fillna(manifest["stated_group"]).astype(str))
    if len(known := images["stated_group"][images["stated_group"] != ""]):
        logger.info("%d patients or lesions have %d of %d images.", known.nunique(), len(known), len(images))
    elif len(images) and not candidates:
        logger.info("No patient or lesion was recognised. If there are any, give data.columns.group.")
    return manifest.assign(group=manifest["stated_group"])


def question_patients(
    manifest: pd.DataFrame, others: Mapping[str, pd.DataFrame], may_cross: bool = False
) -> Iterator[Question]:
    """Asks which is the patient, if the candidates leave too few groups or one crosses a given split.

    `others` are the manifests of the test sets and of `data.extra`, by their names for the message.
    """
    images = _labelled_images(manifest)
    candidates = _candidates(images)
    groups = _joined_groups(images, candidates)
    causes, doubtful = [], {}
    if candidates and not _is_fair(groups):
        doubtful = {each.name: each for each in candidates}
        causes.append(
            f"Keeping all of that together leaves {counted(groups.nunique(), 'group')}, the largest with "
            f"{groups.value_counts().max()} of the {len(groups)} images, which is too few for a fair split."
        )
    parts = [images.assign(part=images["split"].replace("", "train").map("the {} part".format))]
    parts += [_labelled_images(other).assign(part=name) for name, other in others.items()]
    everything = pd.concat(parts, ignore_index=True)
    if may_cross:  # a published split may divide patients, but data.extra must bring none that is scored
        everything["part"] = everything["part"].where(everything["part"] == "data.extra", "the other data")
    for candidate in _candidates(everything) if everything["part"].nunique() > 1 else ():
        if crossed := _parts_crossed(candidate, everything):
            doubtful.setdefault(candidate.name, candidate)
            causes.append(f"{crossed[0]} is in {' and in '.join(crossed[1:])}.")
            if others.keys() & crossed[1:]:
                causes.append("If the data sets only share their numbering, give data.unrelated=FOLDER.")
    if not doubtful:
        return
    ranked = sorted(doubtful.values(), key=lambda each: not has_word(each.name, CASE_WORDS))
    answers: dict[str, Keys] = {f"If {each}": {"columns.group": [each.name]} for each in ranked}
    if any(kind in ("patient", "group") for links in everything["links"] for kind, _ in links):
        causes.append("Some images have a patient. To keep just those, give their column; `none` drops them.")
    answers["If nothing names a patient"] = {"columns.group": ["none"]}
    why = " ".join(dict.fromkeys(causes))
    yield Question(f"Which is the patient? It could be {some_of(ranked, 8)}. {why}", answers)


def _labelled_images(manifest: pd.DataFrame) -> pd.DataFrame:
    return manifest[manifest["has_truth"]].drop_duplicates("image_id").reset_index(drop=True)


def _units(images: pd.DataFrame) -> pd.Series:
    """A name for each image, which those of one stated group share."""
    return images["stated_group"].where(images["stated_group"] != "", "\0" + images.index.astype(str))


def _candidates(images: pd.DataFrame) -> list[Candidate]:
    """Those that repeat like a patient and join what no stated group does. Of equal ones, the first stays."""
    if images["has_patient"].all():
        return []
    metadata = pd.DataFrame(images["metadata"].tolist(), images.index)
    labels = [metadata.pop(name).fillna("") for name in _LABEL_COLUMNS if name in metadata]
    labels.append(images["diagnoses"].map(lambda own: own[0].names[0] if own else ""))
    folders = _folders(images["levels"])
    found: dict[bytes, Candidate] = {}
    units = _units(images)
    for name, cells in (*metadata.items(), *folders.items(), *_starts_of_names(images["image_id"]).items()):
        cells = cells.fillna("")
        written = [cell for cell in cells.unique().tolist() if cell.lower() not in UNKNOWN]
        are_decimals = all(map(_NUMBER.fullmatch, written)) and not all(map(_WHOLE_NUMBER.fullmatch, written))
        if are_decimals and not has_word(str(name), _ID_WORDS | {"mrn"}):
            continue
        spellings = {plain(cell): cell for cell in reversed(written)}
        values = cells.map({cell: spellings[plain(cell)] for cell in written}).dropna().astype(str)
        if values.is_unique or not _repeats_like_a_patient(str(name), values, len(images)):
            continue
        values = (images["scope"] + "/" + values).str.removeprefix("/").dropna()
        joins_more = (units.groupby(values).nunique() > 1).any()
        values = values.reindex(images.index, fill_value="")
        if joins_more and not any(_mirrors(values, each) for each in labels):
            found.setdefault(pd.factorize(values)[0].tobytes(), Candidate(str(name), values))
    return list(found.values())


def _folders(levels: pd.Series) -> pd.DataFrame:
    """The levels of folders that could each hold patients."""
    folders = pd.DataFrame(levels.tolist(), levels.index).fillna("")
    sizes = Counter(name for own in levels for name in {*own.values()} if name)
    for name in folders.columns.drop(ANY_LEVEL, errors="ignore"):
        cells, above = folders[name], f"folder_{int(name.removeprefix('folder_')) - 1}"
        if ANY_LEVEL in folders and max(sizes[each] for each in cells.unique()) > LARGEST_SHARE * len(cells):
            folders[name] = ""  # patients lie here beside a folder of further patients
        elif above in folders and cells.nunique() < _FEWEST_GROUPS and cells.str.contains(r"\d").all():
            paths = folders[above] + "/" + cells  # each clinic may number its patients from 1
            folders[name] = paths if len(paths) <= _SMALL_GROUP * paths.nunique() else cells
    return folders


def _starts_of_names(ids: pd.Series) -> pd.DataFrame:
    """A start that many share, such as `IMG`, is blank. So is a whole name, unless another starts with it."""
    starts = pd.DataFrame(list(map(name_starts, ids.tolist())), ids.index).fillna("")
    for name, cells in starts.items():
        sizes = cells.map(cells.value_counts())
        is_start = cells.isin(cells[cells != ids].unique())
        starts[name] = cells.where(is_start & (sizes <= max(LARGEST_SHARE * len(ids), _SMALL_GROUP)), "")
    return starts


def _repeats_like_a_patient(name: str, values: pd.Series, n_images: int) -> bool:
    sizes = Counter(values.tolist())
    if len(sizes) < 3 or _is_circumstance(name) or all(map(_DATE.fullmatch, sizes)):
        return False
    are_diagnoses = 2 * sum(bool(challenge_class(value)) for value in sizes) > len(sizes)
    is_called_so = has_word(name, CASE_WORDS) or all(has_word(value, CASE_WORDS) for value in sizes)
    n_in_large_groups = sum(size for size in sizes.values() if size > LARGEST_SHARE * n_images)
    fewest = _FEWEST_GROUPS if n_images <= _SMALL_GROUP * len(sizes) else _FEWEST_VALUES
    has_enough_values = len(sizes) >= fewest and 2 * n_in_large_groups <= n_images
    return not are_diagnoses and (has_enough_values or is_called_so)


def _is_circumstance(header: str) -> bool:
    """Whether it plainly is an age, sex, date or site: `patient_age` is, but `site_patient_id` is not."""
    telling = [word for word in words(header) if word in _CIRCUMSTANCES | CASE_WORDS]
    return bool(telling) and telling[-1] in _CIRCUMSTANCES and not has_word(header, _ID_WORDS)


def _mirrors(values: pd.Series, labels: pd.Series) -> bool:
    """Whether the values are the labels under other names."""
    pairs = set(zip(values.tolist(), labels.tolist(), strict=True))
    return len(pairs) == values.nunique() == labels.nunique()


def _joined_groups(images: pd.DataFrame, candidates: list[Candidate]) -> pd.Series:
    """A name for each image's group, after the first image in it."""
    if not candidates:
        return _units(images)
    table = pd.concat([images[["image_id", "stated_group"]], *(each.values for each in candidates)], axis=1)
    nodes = ([(at, value) for at, value in enumerate(row) if value] for row in table.to_numpy().tolist())
    return pd.Series([f"with {leader[1]}" for leader in joined(nodes) if leader], images.index)


def _is_fair(groups: pd.Series) -> bool:
    sizes = groups.value_counts()
    fewest = _FEWEST_GROUPS if sizes.mean() <= _SMALL_GROUP else _ENOUGH_GROUPS
    return len(sizes) >= fewest and sizes.max() <= LARGEST_SHARE * len(groups)


def _parts_crossed(candidate: Candidate, images: pd.DataFrame) -> list[str]:
    """A value that lies in several of the given parts, and then those parts. Empty if there is none."""
    known = images.assign(value=candidate.values, unit=_units(images))[candidate.values != ""]
    are_row_numbers = known["value"].str.isdigit().all() and not known.duplicated(["value", "part"]).any()
    counts = known.groupby("value")[["part", "unit"]].nunique()
    crossing = counts.index[(counts > 1).all(axis=1)]
    if crossing.empty or (are_row_numbers and not has_word(candidate.name, CASE_WORDS)):
        return []
    return [crossing[0], *known["part"][known["value"] == crossing[0]].unique()]
