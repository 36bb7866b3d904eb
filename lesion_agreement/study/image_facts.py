"""`test_images.csv`: the test images' subgroups and shared cases, for an analysis without the data."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.errors import if_damaged, refuse_newer
from lesion_agreement.io.spreadsheets import read_csv, write_csv
from lesion_agreement.masks.contrast import lesion_contrast
from lesion_agreement.runs.plan import RunPlan
from lesion_agreement.scoring.subgroups import CONTRAST, metadata_levels

FILE_NAME = "test_images.csv"
FORMAT_VERSION = 1
COLUMNS = ["test_set", "image_id", "by", "value"]
CASE = "(case)"  # under `by`, for a case that several test sets have. Its first image names it


def read_test_images(study: Path) -> pd.DataFrame:
    if not (path := study / FILE_NAME).is_file():
        return pd.DataFrame(columns=COLUMNS, dtype=str)
    with if_damaged(f"{path} is damaged, or not the one that train writes. Move it elsewhere."):
        table = read_csv(path, COLUMNS)
        refuse_newer(path, table["format_version"].max(), FORMAT_VERSION)
        return table[COLUMNS]


def note_test_images(plans: Sequence[RunPlan], study: Path) -> None:
    """Write the study's `test_images.csv`. The rows of images that these runs do not test stay."""
    tested: dict[str, dict[str, Dataset]] = {}
    for data in {id(plan.data): plan.data for plan in plans}.values():
        for name, test in data.test_sets.items():
            tested.setdefault(name, {})[test.dataset.digest] = test.dataset
    stored, parts = read_test_images(study), []
    for name, versions in tested.items():
        facts = _facts(list(versions.values()))
        parts.append(facts.stack().rename("value").reset_index().assign(test_set=name))
    new = pd.concat([*parts, _shared_cases(tested)] if len(tested) > 1 else parts)[COLUMNS].astype(str)
    noted, renewed = (pd.MultiIndex.from_frame(each[["test_set", "image_id"]]) for each in (stored, new))
    # These runs may test only one of the sets that share a case.
    kept = stored[~noted.isin(renewed) | (stored["by"] == CASE)]
    table = pd.concat([new, kept]).drop_duplicates(COLUMNS[:3]).sort_values(COLUMNS, ignore_index=True)
    if table.to_numpy().tolist() != stored.to_numpy().tolist():
        write_csv(table.assign(format_version=FORMAT_VERSION), study / FILE_NAME)


def _shared_cases(tested: dict[str, dict[str, Dataset]]) -> pd.DataFrame:
    sets = [(name, data) for name in sorted(tested) for data in tested[name].values()]
    images = pd.concat([data.images.assign(test_set=name) for name, data in sets], ignore_index=True)
    cases = images.groupby(find_cases([data for _, data in sets]))
    first = cases["test_set"].transform("first") + "/" + cases["image_id"].transform("first")
    return images.assign(by=CASE, value=first)[cases["test_set"].transform("nunique") > 1]


def _facts(versions: list[Dataset]) -> pd.DataFrame:
    """Return the subgroups by image id. A test set has a version for each fold or split."""
    images = pd.concat([data.images.set_index("image_id")["group"] for data in versions])
    first = ~images.index.duplicated()
    metadata = pd.concat([data.metadata() for data in versions]).fillna("")[first]
    facts = metadata_levels(metadata, images[first])
    if versions[0].need == "masks":
        contrasts = pd.Series([value for data in versions for value in _contrasts(data)], images.index)[first]
        facts = facts.assign(**{CONTRAST: contrasts.map("{:.2f}".format)})
    return facts.rename_axis(index="image_id", columns="by")


def _contrasts(data: Dataset) -> list[float]:
    pixels, masks = data.pixels(), data.conditioned("none")
    return [
        lesion_contrast(pixels[at], [masks[row] for row in own]) for at, own in enumerate(data.mask_spans())
    ]
