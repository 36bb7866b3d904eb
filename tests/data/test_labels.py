import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.labels import read_labels
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.errors import UserError
from tests.lesions import write_lesions

SEVEN = ("MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC")
ONE_HOT = f"image,{','.join(SEVEN)}\n"


@pytest.fixture
def write(tmp_path):
    """Pictures of noise that differs with the name, and text files. Returns their folder."""

    def add(*pictures, **tables):
        root = tmp_path / "data"
        for name in pictures:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            noise = np.random.default_rng(list(name.encode())).integers(0, 256, (32, 32, 3), np.uint8)
            Image.fromarray(noise).save(root / name)
        root.mkdir(exist_ok=True)
        for name, text in tables.items():
            (root / f"{name}.csv").write_text(text)
        return root

    return add


@pytest.fixture
def load(tmp_path):
    return lambda *root, **keys: load_dataset(
        DataSettings(root=root, size=32, **keys), tmp_path / "cache", "labels"
    )


def labels_of(dataset):
    return dict(dataset.images[["image_id", "label"]].to_numpy().tolist())


@pytest.mark.parametrize(
    "table",
    [
        ONE_HOT + "a,0.0,1.0,0.0,0.0,0.0,0.0,0.0\nb,1.0,0.0,0.0,0.0,0.0,0.0,0.0",
        "image;NV;MEL\na;1,0;0,0\nb;0.00E+00;1.00E+00",
        "image,NV,MEL,score_weight\na,1,0,1\nb,0,1,1",
        "lesion_id,image_id,dx\nL1,a,nv\nL2,b,mel",
        "isic_id,diagnosis_1,diagnosis_3,diagnosis_4\na,Benign,Nevus,\nb,Malignant,Melanoma Invasive,Other",
        "isic_id,diagnosis\na,nevus\nb,melanoma",
        "image_id,melanoma,seborrheic_keratosis\na,0.0,0.0\nb,1.0,0.0",
        "case_num,diagnosis,derm\n1,clark nevus,images/a.jpg\n2,melanoma (in situ),images/b.jpg",
        "image,label\nimages/a.jpg,NV\nimages/b.jpg,mel",
        "Our cases\n\nFile Name;Class\nA.JPG;nv\n;\nb.jpg;MEL",
    ],
)
def test_public_tables_give_the_seven_classes_whichever_they_hold(write, load, table):
    root = write("images/a.jpg", "images/b.jpg", truth=table)
    for roots in [root], [root / "truth.csv"], [root / "images"], [root / "images", root / "truth.csv"]:
        dataset = load(*roots)
        assert (labels_of(dataset), dataset.classes) == ({"a": "NV", "b": "MEL"}, SEVEN)
        assert dataset.images["n_masks"].tolist() == [0, 0]
    shutil.rmtree(root / "images")
    assert read_labels(DataSettings(root=root / "truth.csv"))[0]["label"].tolist() == ["NV", "MEL"]


def test_ph2s_table_and_dermofits_folders(write, load):
    root = write("ph2/IMD003/IMD003_Dermoscopic_Image/IMD003.bmp", "fit/ML/P1/P1.png", "fit/SK/P2/P2.png")
    (root / "ph2/PH2_dataset.txt").write_text("|| Name || Histological ||\n|| IMD003 ||  ||  2 || 0 | T ||\n")
    Image.new("L", (32, 32)).save(root / "fit/ML/P1/P1mask.png")
    assert labels_of(load(root / "ph2", root / "fit")) == {"IMD003": "MEL", "P1": "NV", "P2": "BKL"}


@pytest.mark.parametrize(
    "table",
    [
        "image,label\nc,type 10\nb,Type 2\na,type_2.\nd,Type 2",
        "image,type 10,Type 2\nc,1,0\nb,0,1\na,0,1\nd,0,1",
    ],
)
def test_own_classes_are_sorted_under_their_commonest_spelling(write, load, table):
    dataset = load(write("a.jpg", "b.jpg", "c.jpg", "d.jpg", truth=table))
    assert dataset.classes == ("Type 2", "type 10")
    assert dataset.images["label"].tolist() == ["Type 2", "Type 2", "type 10", "Type 2"]


@pytest.mark.parametrize("pattern", ["{split}/{label}", "{label}/{split}", "all/{split}/{label}/images"])
def test_a_folder_per_class_with_equal_file_names(write, load, pattern):
    cases = [(split, label) for split in ("test", "train") for label in ("benign", "malignant")]
    dataset = load(write(*(pattern.format(split=split, label=label) + "/1.jpg" for split, label in cases)))
    assert sorted(dataset.images[["split", "label"]].itertuples(index=False, name=None)) == cases


@pytest.mark.parametrize(
    ("pictures", "message"),
    [
        (["HAM_part_1/a.jpg", "HAM_part_2/b.jpg"], "No images with a label"),
        (["patient 1/a.jpg", "patient 2/b.jpg"], "No images with a label"),
        (["north/flat/a.jpg", "south/raised/b.jpg"], "could be the folders north, south or the folders flat"),
    ],
)
def test_folders_that_may_be_no_classes_are_refused(write, load, pictures, message):
    with pytest.raises(UserError, match=message):
        load(write(*pictures))


def test_images_without_a_class_are_counted_and_named(write, load):
    table = "isic_id,diagnosis_3\na,Nevus\nb,Melanoma metastasis\nc,"
    dataset = load(write("a.jpg", "b.jpg", "c.jpg", "d.jpg", metadata=table))
    assert labels_of(dataset) == {"a": "NV"}
    assert dataset.notes == (
        "Left out 2 images that have no diagnosis: c, d",
        "Left out 1 image of 'Melanoma metastasis', which is none of the classes (see data.label_map): b",
    )


@pytest.mark.parametrize(
    ("pictures", "table"),
    [
        (["a.jpg", "b.jpg"], "image,label\na,mel\na,nv\nb,nv"),
        (["a.jpg", "b.jpg"], ONE_HOT + "a,1,1,0,0,0,0,0\nb,0,1,0,0,0,0,0"),
        (["nv/a.jpg", "nv/b.jpg"], "image,label\na,mel\nb,nv"),
    ],
)
def test_conflicting_labels_are_refused_or_skipped(write, load, pictures, table):
    root = write(*pictures, truth=table)
    with pytest.raises(UserError, match=r"(?i)a\.jpg: has the labels mel .* and nv"):
        load(root)
    assert labels_of(load(root, skip_bad_files=True)) == {"b": "NV"}


def test_one_picture_in_two_classes_is_a_conflict(write, load):
    root = write("mel/a.jpg", "nv/b.jpg")
    shutil.copy(root / "mel/a.jpg", root / "nv/c.jpg")
    with pytest.raises(UserError, match="one picture with the labels MEL as a and NV as c"):
        load(root)


def test_a_mistyped_one_hot_cell_is_named_and_probabilities_are_no_labels(write, load):
    root = write("a.jpg", "b.jpg", truth="image,MEL,NV\na,1,0\nb,O,1")
    with pytest.raises(UserError, match="line 3: MEL is 'O'"):
        load(root)
    write(truth="image,MEL,NV\na,0.9,0.1\nb,0.2,0.8")
    with pytest.raises(UserError, match="No images with a label"):
        load(root)


@pytest.mark.parametrize(
    ("lines", "classes", "labels"),
    [
        ("keratoacanthoma,akiec", SEVEN, ["NV", "MEL", "AKIEC"]),
        ("keratoacanthoma,KA", (*SEVEN, "KA"), ["NV", "MEL", "KA"]),
        ("MEL,", SEVEN, ["NV"]),
        ("Benign,harmless\nMalignant,cancer", ("cancer", "harmless"), ["harmless", "cancer", "cancer"]),
    ],
)
def test_a_label_map_adds_to_the_shipped_table(write, load, tmp_path, lines, classes, labels):
    table = "isic_id,diagnosis_1,diagnosis_3\na,Benign,Nevus\nb,Malignant,Melanoma in situ\n"
    root = write("a.jpg", "b.jpg", "c.jpg", metadata=table + "c,Malignant,Keratoacanthoma")
    (tmp_path / "map.csv").write_text(f"diagnosis,class\n{lines}")
    dataset = load(root, label_map=tmp_path / "map.csv")
    assert (dataset.classes, dataset.images["label"].tolist()) == (classes, labels)


def test_every_column_of_a_one_hot_table_is_a_class(write, load, tmp_path):
    table = f"{ONE_HOT.strip()},SCCKA,weight\na,1,0,0,0,0,0,0,0,1\nb,0,0,0,0,0,0,0,1,1\nc,0,1,0,0,0,0,0,0,1"
    root = write("a.jpg", "b.jpg", "c.jpg", truth=table)
    assert labels_of(load(root, classes=["MEL", "NV", "SCCKA"])) == {"a": "MEL", "b": "SCCKA", "c": "NV"}
    assert load(root).notes == (
        "Left out 1 image of 'SCCKA', which is none of the classes (see data.label_map): b",
    )
    (tmp_path / "map.csv").write_text("diagnosis,class\nSCCKA,AKIEC")
    assert labels_of(load(root, label_map=tmp_path / "map.csv"))["b"] == "AKIEC"


def test_a_roots_table_speaks_only_of_its_own_images(write, load):
    root = write("north/1.jpg", "north/2.jpg", "south/1.jpg", "south/2.jpg")
    (root / "north/labels.csv").write_text("image,label\n1,x\n2,x")
    (root / "south/labels.csv").write_text("image,label\n1,y")
    assert labels_of(load(root / "north", root / "south")) == {"north_1": "x", "north_2": "x", "south_1": "y"}


def test_a_table_among_the_roots_replaces_the_folders_own(write, load):
    root = write("a.jpg", "b.jpg", train="image,label\na.jpg,x", test="image,label\nb.jpg,y")
    assert load(root).images["split"].tolist() == ["train", "test"]
    assert labels_of(load(root, root / "test.csv")) == {"b": "y"}


@pytest.mark.parametrize(
    ("table", "message"),
    [("image,Befund\na,x", "gives no image a label"), ("image,label\nz,x", "names none of")],
)
def test_a_table_among_the_roots_is_never_passed_over(write, load, table, message):
    root = write("mel/a.jpg", "nv/b.jpg", mine=table)
    with pytest.raises(UserError, match=message):
        load(root, root / "mine.csv")


def test_the_digest_follows_the_labels(write, load):
    first = load(write("a.jpg", "b.jpg", truth="image,label\na,x\nb,y")).digest
    assert load(write(truth="image;label\nb;y\na;x")).digest == first
    assert load(write(truth="image,label\na,y\nb,x")).digest != first


def test_copies_are_sought_in_the_same_thumbnails_at_every_size(write, tmp_path):
    root = write("mel/a.jpg")
    Image.open(root / "mel/a.jpg").resize((1100, 1100)).save(root / "mel/a.jpg")
    datasets = [
        load_dataset(DataSettings(root=root, size=size), tmp_path / "cache", "labels") for size in (64, 600)
    ]
    assert np.array_equal(*(dataset.thumbnails() for dataset in datasets))


def test_twins_are_refused(write, load):
    with pytest.raises(UserError, match=r"data\.synthetic=DIR"):
        load(write("a.jpg", manifest="image,label,synthetic,source_id\na.jpg,x,true,b"))


def test_a_test_set_is_read_in_the_training_classes_and_rare_ones_are_named(write, tmp_path, caplog):
    names = [f"own/{label}/{label}{number}.jpg" for label in ("Melanoma", "Nevus") for number in range(8)]
    root = write(*names, "other/nv/p.jpg", "other/bcc/q.jpg")
    settings = SplitDataSettings(root=root / "own", size=32)
    test = prepare_data(settings, {"other": root / "other"}, tmp_path / "cache", need="labels").test_sets[
        "other"
    ]
    assert (test.dataset.classes, labels_of(test.dataset)) == (("Melanoma", "Nevus"), {"p": "Nevus"})
    assert test.left_out[0].endswith(": q")
    assert "The test set other lacks Melanoma" in caplog.text


def test_one_class_is_refused(write, tmp_path):
    settings = SplitDataSettings(root=write(*(f"mel/{number}.jpg" for number in range(6))), size=32)
    with pytest.raises(UserError, match="a classifier needs two"):
        prepare_data(settings, {}, tmp_path / "cache", need="labels")


@pytest.mark.parametrize("unlabelled", [0, 7])
def test_lesions_stay_together_in_one_split_for_every_task(tmp_path, unlabelled):
    root = write_lesions(tmp_path / "data", 30, n_masks=1)
    lines = [f"L{at // 2},img{at:03},{'' if at < unlabelled else SEVEN[at // 2 % 2]}" for at in range(30)]
    (root / "metadata.csv").write_text("\n".join(["lesion_id,image_id,dx", *lines]))

    def parts(need):
        data = prepare_data(SplitDataSettings(root=root, size=32), {}, tmp_path / "cache", need=need)
        held_out = dict.fromkeys(data.test_sets["holdout"].dataset.images["image_id"], "holdout")
        return dict(data.images[["image_id", "split"]].to_numpy().tolist()) | held_out

    maps, labels = parts("maps"), parts("labels")
    assert all(maps[f"img{at:03}"] == maps[f"img{at + 1:03}"] for at in range(0, 30, 2))
    assert len(labels) == 30 - unlabelled
    assert labels.items() <= maps.items()
    assert unlabelled or parts("masks") == labels


@pytest.mark.realdata
def test_ham10000s_table_equals_the_challenges(shared_data):
    truth = shared_data / "tables/ISIC2018_Task3_Training_GroundTruth.csv"
    expected = pd.read_csv(truth, index_col="image").idxmax(axis=1).to_dict()
    for root in truth, shared_data / "ham10000":
        table, classes = read_labels(DataSettings(root=root))
        assert (table.set_index("image_id")["label"].to_dict(), classes) == (expected, SEVEN)
    assert table["group"].nunique() == 7470


@pytest.mark.realdata
@pytest.mark.parametrize(("kind", "counts"), [("cli", {"MEL": 481}), ("gallery", {"NV": 522, "MEL": 144})])
def test_isics_metadata(shared_data, kind, counts):
    table, classes = read_labels(DataSettings(root=shared_data / f"tables/isic_{kind}_metadata.csv"))
    assert (table["label"].value_counts().to_dict(), classes) == (counts, SEVEN)
