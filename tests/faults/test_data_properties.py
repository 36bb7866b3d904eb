"""Seeded properties of splits and manifests, with labels and extra data."""

import csv
import shutil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from lesion_agreement.data.labels import read_labels
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.parts import SplitDataSettings, split_images
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.manifest import load_manifest

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)

# What a table reader might take for a number, a gap or a separator.
TRICKY = ["007", "7", "1e3", "1.0", "NA", "null", "None", "nan", "img1", "img10", "a,b", "a;b", 'a"b', "é ü"]
NAMES = st.sampled_from(TRICKY) | st.text("abc019_", min_size=1, max_size=5)
SPLIT_KEYS = st.fixed_dictionaries(
    {
        "split_seed": st.integers(0, 1000),
        "fold": st.integers(0, 4),
        "val_fraction": st.floats(0.05, 0.6),
        "test_fraction": st.floats(0.05, 0.6),
    }
)
FORMS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t"),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig"]),
        "header": st.sampled_from([str.lower, str.upper, str.title]),
        "blank_rows": st.booleans(),
    }
)


def save(path, rows, encoding="utf-8", header=str.lower, blank_rows=False, **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, **dialect)
        writer.writerow(map(header, rows[0]))
        for row in rows:
            writer.writerows([row.values(), *[[""] * len(row)] * blank_rows])
    return path


@st.composite
def grouped_ids(draw):
    ids = draw(st.lists(NAMES, min_size=1, max_size=40, unique=True))
    return pd.DataFrame({"image_id": ids, "split": "", "case": [draw(st.integers(0, 25)) for _ in ids]})


def split(images, keys, hold_out=True):
    try:
        parts = split_images(images, images["case"].to_numpy(), SplitDataSettings(**keys), hold_out)
    except UserError:
        return None
    return dict(zip(images["image_id"], parts, strict=True))


@seeded
@given(grouped_ids(), SPLIT_KEYS, st.booleans())
def test_a_split_fills_every_part_and_cuts_no_case(images, keys, hold_out):
    parts, needed = split(images, keys, hold_out), {"train", "validation", *["holdout"] * hold_out}
    if parts is None:
        # Only for lack of cases: in all, or beside a holdout that is no larger than was asked for.
        two_largest = images["case"].value_counts().head(2).sum()
        left = len(images) - round(keys["test_fraction"] * len(images)) * hold_out
        assert images["case"].nunique() < len(needed) or left < two_largest
        return
    assert set(parts.values()) == needed
    assert (images["image_id"].map(parts).groupby(images["case"]).nunique() == 1).all()


@seeded
@given(grouped_ids(), SPLIT_KEYS, st.integers(0, 99))
def test_neither_order_nor_the_numbers_of_cases_change_a_split(images, keys, seed):
    shuffled = images.sample(frac=1, random_state=seed, ignore_index=True)
    renumbered = shuffled.assign(case=np.random.default_rng(seed).permutation(26)[shuffled["case"]])
    assert split(renumbered, keys) == split(images, keys)


@seeded
@given(st.integers(10, 200), SPLIT_KEYS, SPLIT_KEYS)
def test_the_holdout_has_its_size_whatever_the_validation_part(count, keys, others):
    images = pd.DataFrame({"image_id": [f"img{n}" for n in range(count)], "split": "", "case": range(count)})
    other_fold = keys | {name: others[name] for name in ("fold", "val_fraction")}
    first, second = (
        {name for name, part in split(images, each).items() if part == "holdout"}
        for each in (keys, other_fold)
    )
    assert first == second
    assert abs(len(first) - keys["test_fraction"] * count) <= 0.5


@st.composite
def manifest_rows(draw):
    rows = []
    for number, image_id in enumerate(draw(st.lists(NAMES, min_size=1, max_size=8, unique=True))):
        image = {"id": image_id, "image": f"photos/{number}.jpg"}
        facts = {
            "group": draw(st.sampled_from(["", "007", "70", "p;1"])),
            "split": draw(st.sampled_from(["", "train", "validation", "test"])),
            "label": draw(st.sampled_from(["01", "2", "mole, flat", "verrue é"])),
        }
        for mask, annotator in enumerate(draw(st.lists(NAMES, min_size=1, max_size=3, unique=True))):
            rows.append(image | {"mask": f"drawn/{number}-{mask}.png", "annotator": annotator} | facts)
    return draw(st.permutations(rows))


def partition(table, id_column):
    return sorted(sorted(set(rows[id_column])) for group, rows in table.groupby("group") if group)


@seeded
@given(manifest_rows(), FORMS)
def test_a_manifest_comes_back_as_written_in_any_form_and_order(tmp_path, rows, form):
    path, written = save(Path(mkdtemp(dir=tmp_path)) / "data.csv", rows, **form), pd.DataFrame(rows)
    read = load_manifest(DataSettings(root=path))
    expected = {
        (
            row["id"],
            row["annotator"],
            row["split"],
            *(str(path.parent / row[key]) for key in ("image", "mask")),
        )
        for row in rows
    }
    found = read[["image_id", "annotator", "split", "image", "mask"]].itertuples(index=False, name=None)
    assert sorted(found) == sorted(expected)
    assert partition(read, "image_id") == partition(written, "id")

    labels, classes = read_labels(DataSettings(root=path))
    assert labels[["image_id", "label"]].to_numpy().tolist() == sorted(
        written[["id", "label"]].drop_duplicates().to_numpy().tolist()
    )
    assert sorted(classes) == sorted(set(written["label"]))
    assert partition(labels, "image_id") == partition(written, "id")


@st.composite
def data_and_extra(draw):
    """Rows on the 24 pictures of `lesions`. The extra ones repeat pictures, patients and ids at random."""

    def rows(pictures):
        ids = draw(st.permutations(range(24)))
        groups = st.sampled_from(["", "", "", "p1", "p2", "p3", "p4"])
        return [{"picture": n, "id": f"{ids[n]:03}", "group": draw(groups)} for n in pictures]

    pictures = st.lists(st.integers(10, 23), min_size=3, max_size=10, unique=True)
    return rows(range(14)), rows(draw(pictures))


def write_data(folder, lesions, rows):
    """Copies under other names. The label is the picture's parity."""
    listed = []
    for row in rows:
        name, files = (
            f"img{row['picture']:03}",
            {"image": f"{row['id']}.jpg", "mask": f"{row['id']}_mask.png"},
        )
        shutil.copy(lesions / "inputs" / f"{name}.jpg", folder / files["image"])
        shutil.copy(lesions / "targets" / f"{name}_segmentation_0.png", folder / files["mask"])
        listed.append({"id": row["id"], **files, "group": row["group"], "label": "ab"[row["picture"] % 2]})
    return save(folder / "data.csv", listed)


@settings(seeded, max_examples=6)
@given(data_and_extra(), SPLIT_KEYS)
def test_extra_data_leaks_nothing_and_every_task_gets_one_split(lesions, shared_cache, tmp_path, rows, keys):
    root, extra = (write_data(Path(mkdtemp(dir=tmp_path)), lesions, each) for each in rows)
    plain = SplitDataSettings(root=root, size=32, mask_size=32, **keys)
    try:
        masks, alone = (prepare_data(plain, {}, shared_cache, need=need) for need in ("masks", "labels"))
        data = prepare_data(plain.model_copy(update={"extra": (extra,)}), {}, shared_cache, need="labels")
    except UserError:
        reject()
    pictures = {row["id"]: row["picture"] for row in rows[0]}
    drawn = masks.part("train"), masks.part("validation"), masks.test_sets["holdout"].dataset
    if all(len({int(name) % 2 for name in part.images["image_id"].map(pictures)}) == 2 for part in drawn):
        assert masks.images["split"].equals(alone.images["split"])  # no class is missing from a part
    images = data.pool.images.assign(split=data.images["split"])
    is_extra = images["path"].str.startswith(str(extra.parent))
    assert images["image_id"].is_unique and images["digest"].is_unique
    assert (images.loc[is_extra, "split"] == "train").all()
    own = images.loc[~is_extra, ["image_id", "split"]]
    assert own.to_numpy().tolist() == alone.images[["image_id", "split"]].to_numpy().tolist()
    assert data.test_sets["holdout"].dataset.images["image_id"].tolist() == (
        alone.test_sets["holdout"].dataset.images["image_id"].tolist()
    )

    # The oracle follows shared pictures and patients from the images that are not trained on.
    def marks(row):
        return {row["picture"], row["group"]} - {""}

    trained = set(own.loc[own["split"] == "train", "image_id"])
    unseen = set().union(*(marks(row) for row in rows[0] if row["id"] not in trained))
    assert not any(marks(row) & unseen for row in rows[0] if row["id"] in trained)
    for _ in range(24):
        unseen = unseen.union(*(marks(row) for row in rows[0] + rows[1] if marks(row) & unseen))
    usable = {
        row["id"]: row["picture"] for row in rows[1] if row["picture"] >= 14 and not marks(row) & unseen
    }
    added = {Path(path).stem: label for path, label in images.loc[is_extra, ["path", "label"]].to_numpy()}
    assert added == {name: "ab"[picture % 2] for name, picture in usable.items()}
