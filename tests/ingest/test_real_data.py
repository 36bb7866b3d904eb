import pandas as pd
import pytest

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.id_lists import read_ids
from lesion_agreement.ingest.manifest import load_manifest

pytestmark = pytest.mark.realdata


@pytest.mark.parametrize(
    ("root", "images", "masks", "groups"),
    [
        ("isic_multi", 206, 512, 0),
        ("reference/isic_multi_manifest.csv", 206, 512, 0),
        ("isic_single", 572, 572, 0),
        ("isic_test", 200, 200, 0),
        ("isic_fullsize", 16, 16, 0),
        ("ham10000", 10015, 10015, 7470),
    ],
)
def test_folders(shared_data, root, images, masks, groups):
    table = load_manifest(DataSettings(root=shared_data / root))
    assert (table["image_id"].nunique(), len(table), len(set(table["group"]) - {""})) == (
        images,
        masks,
        groups,
    )
    assert all(
        id in image and id in mask for id, image, mask in table[["image_id", "image", "mask"]].to_numpy()
    )


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["train_isic_titans_full", "validation_isic_titans_full"], {"train": 1786, "validation": 447}),
        (["train_isic_titans_clean", "validation_isic_titans_clean"], {"train": 1449, "validation": 359}),
        (["test_isic_titans_2000"], {"test": 2000}),
        (["test_ph2"], {"test": 200}),
        (["test_dermofit"], {"test": 1300}),
    ],
)
def test_the_papers_lists_agree_with_its_folders(shared_data, tree, names, splits):
    lists = [shared_data / "tables" / "less_is_more" / f"{name}.txt" for name in names]
    lines = [
        line.replace("/datasets/", "").split() for path in lists for line in path.read_text().splitlines()
    ]
    tree.add(*(name for line in lines for name in line), content="")
    assert (
        tree.rows("", *lists) == tree.rows() == sorted((line[0], mask) for line in lines for mask in line[1:])
    )
    images = tree.load("", *lists).drop_duplicates("image_id")
    assert images["split"].value_counts().to_dict() == splits
    assert set(images["image_id"]) == frozenset().union(*map(read_ids, lists))


def test_imapp_by_names_and_by_its_table(shared_data, tree):
    path = shared_data / "tables" / "seg_metadata_multiannotator_subset.csv"
    table = pd.read_csv(path, dtype=str)
    tree.add(*set("images/" + table["img_filename"]), *"segs/" + table["seg_filename"], content="")
    drawn = table[~table["annotator"].isin(["ST", "MV"])]
    expected = sorted(
        drawn[["ISIC_id", "annotator", "tool", "skill_level"]].itertuples(index=False, name=None)
    )
    columns = ["image_id", "annotator", "tool", "skill"]
    assert tree.rows(columns=columns) == tree.rows("", path, columns=columns) == expected
    assert drawn["ISIC_id"].nunique() == 2394


@pytest.mark.parametrize(
    "name", ["isic_cli_metadata", "isic_gallery_metadata", "ISIC2018_Task3_Training_GroundTruth"]
)
def test_tables_beside_the_images(shared_data, tree, name):
    path = shared_data / "tables" / f"{name}.csv"
    table = pd.read_csv(path, dtype=str, index_col=0).head(700)
    tree.add(*table.index + ".jpg", *table.index + "_segmentation.png", content="")
    groups = tree.add("metadata.csv", content=path.read_bytes()).load().set_index("image_id")["group"]
    links = table.filter(["lesion_id", "patient_id"])
    assert (groups[table.index] != "").tolist() == links.notna().any(axis=1).tolist()
    for column in links:
        assert (groups.groupby(links[column]).nunique() == 1).all()
