"""Folders and tables as people keep them, and the keys that their stops offer, as a shell would pass them."""

import shlex

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.questions import OpenQuestions, as_typed
from tests.cases.files import outline, photograph, write

NUMBERS = range(12)
PATIENTS = [n // 3 for n in NUMBERS]
SPLITS = ["train"] * 9 + ["test"] * 3
CLASSES = ["mel", "nv"] * 6


def add_pairs(tree, form="x{n}"):
    stems = (form.format(n=n, p=PATIENTS[n], k=n % 3, letter="ABCD"[PATIENTS[n]]) for n in NUMBERS)
    for number, stem in enumerate(stems):
        tree.add(f"{stem}.jpg", content=str(number)).add(f"{stem}_mask.png")
    return tree


def add_table(tree, header, line_of, numbers=NUMBERS, name="m.csv"):
    return tree.add(name, content="\n".join([header, *map(line_of, numbers)]))


def read(tree, *roots, **keys):
    """In the order of the numbers that the images' files hold."""
    rows = tree.ingest(*roots, **keys).itertuples()
    return sorted(rows, key=lambda row: int((tree.root / (row.image or row.mask)).read_text()))


def following(answer, tree, *roots, **keys):
    """With the keys of the first answer that starts with these words."""
    with pytest.raises(OpenQuestions) as stop:
        read(tree, *roots, **keys)
    offered = (
        own for each in stop.value.args for text, own in each.answers.items() if text.startswith(answer)
    )
    words = Arguments.parse(shlex.split(as_typed(next(offered)))).overrides
    for parsed in OverridesParser.create().parse_overrides(list(words)):
        _, key, *role = parsed.key_or_group.split(".")
        keys[key] = {role[0]: parsed.value()} if role else parsed.value()
    return read(tree, *roots, **keys)


def patients(rows):
    groups = list(dict.fromkeys(row.group for row in rows))
    return [groups.index(row.group) for row in rows]


def labels(rows):
    return ["+".join(each.names[0].lower() for each in row.diagnoses) for row in rows]


@pytest.mark.parametrize(
    ("form", "cell"), [("{n:03}", "{}"), ("{n}", "{}.0"), ("x{n}", "scans/x{}.dcm"), ("x{n}", "x{}_mask.png")]
)
def test_other_spellings_of_an_images_name(tree, form, cell):
    add_table(add_pairs(tree, form), "filename,patient_id", lambda n: f"{cell.format(n)},{PATIENTS[n]}")
    assert patients(read(tree)) == PATIENTS


def test_a_table_of_patients_that_names_nothing_stops(tree):
    add_table(add_pairs(tree, "scan_{n}"), "image_id,patient_id", lambda n: f"{n},{PATIENTS[n]}")
    assert len(following("To go on", tree)) == 12


@pytest.mark.parametrize("cell", ["{}", "patient_0{}"])
def test_a_split_by_patient_reaches_their_folders(tree, cell):
    add_pairs(tree, "patient_0{p}/x{n}")
    add_table(tree, "patient_id,split", lambda p: f"{cell.format(p)},{SPLITS[3 * p]}", range(4))
    assert [row.split for row in read(tree)] == SPLITS


def test_tables_of_images_lesions_and_patients_are_chained(tree):
    add_table(add_pairs(tree), "image,lesion_id", lambda n: f"x{n},L{n}", name="c.csv")
    add_table(tree, "lesion_id,patient_id,dx", lambda n: f"L{n},P{PATIENTS[n]},{CLASSES[n]}", name="b.csv")
    rows = read(tree.add("a/test_patients.txt", content="P3"), need="labels")
    assert (patients(rows), labels(rows)) == (PATIENTS, CLASSES)
    assert [row.split for row in rows] == [""] * 9 + ["test"] * 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test_2017.txt", "x9\nx10\nx11"),
        ("test.txt", "x9.jpg 1\nx10.jpg 0\nx11.jpg 1"),
        ("splits/test/ids.csv", "image\nx9\nx10\nx11"),
        ("about.txt", "image\tsplit\nx9\ttest\nx10\ttest\nx11\ttest"),
    ],
)
def test_lists_of_test_images(tree, name, text):
    assert [row.split for row in read(add_pairs(tree).add(name, content=text))] == [""] * 9 + ["test"] * 3


def test_two_columns_of_splits(tree):
    add_table(add_pairs(tree), "image,a,b", lambda n: f"x{n},{SPLITS[-1 - n]},{SPLITS[n]}")
    assert [row.split for row in following("For b", tree)] == SPLITS


@pytest.mark.parametrize(("name", "rest"), [("data_type", "excluded"), ("usage", "")])
def test_a_split_under_any_name_is_not_passed_over(tree, name, rest):
    add_table(add_pairs(tree), f"image,{name}", lambda n: f"x{n},{'test' if n > 8 else rest}")
    assert {row.split for row in following("To pass it over", tree)} == {""}


@pytest.mark.parametrize("name", ["patient_hash", "patients", "subj"])
def test_patients_under_other_names_beside_known_lesions(tree, name):
    add_table(add_pairs(tree), f"image,lesion_id,{name}", lambda n: f"x{n},L{n},{PATIENTS[n]}")
    assert patients(following("If the column", tree)) == PATIENTS


def test_a_group_beside_labels_is_no_case_in_segmentation(tree):
    add_table(add_pairs(tree), "image,group,label", lambda n: f"x{n},{['control', 'treated'][n % 2]},a")
    assert {row.group for row in read(tree)} == {""}


@pytest.mark.parametrize("form", ["patient_{letter}/lesion_{k}/x{n}", "fold_{p}/x{n}", "patient_01_{p}/x{n}"])
def test_folders_that_may_be_patients(tree, form):
    assert patients(following("If the folders", add_pairs(tree, form))) == PATIENTS


def test_patients_as_roots_and_under_a_folder_named_like_one(tree):
    add_pairs(tree, "patient100_study/patient_{p}/x{n}")
    assert patients(read(tree)) == PATIENTS
    assert patients(read(tree, *(f"patient100_study/patient_{p}" for p in range(4)))) == PATIENTS


def test_numbered_classes_stop_nothing(tree):
    assert len(read(add_pairs(tree, "class_{p}/x{n}"))) == 12


def test_patients_where_images_and_masks_are_roots(tree):
    for n in NUMBERS:
        tree.add(*(f"{kind}/P{PATIENTS[n]}/{n % 3}.png" for kind in ("images", "masks")), content=str(n))
    assert patients(read(tree, "images", "masks", columns={"group": "folder_1"})) == PATIENTS
    assert patients(read(tree, "images", "masks", images="images/{group}/{id}")) == PATIENTS


def test_leaving_out_a_folder_spares_names_that_hold_its_name(tree):
    for n in NUMBERS:
        folder = "train" if n < 9 else "a"
        tree.add(f"images/{folder}/a{n}.jpg", f"masks/{folder}/a{n}.png", content=str(n))
    assert [row.image_id for row in following("To leave it out", tree)] == [f"a{n}" for n in range(9)]
    assert len(read(tree, ignore=["*pele*", "a"])) == 9  # in the root's own name


@pytest.mark.parametrize(("reading", "count"), [("If it is", 24), ("If not", 12)])
def test_one_key_settles_the_strays_of_all_patients(tree, reading, count):
    for n in NUMBERS:
        names = (f"patient_{PATIENTS[n]}/{kind}/{n}.png" for kind in ("images", "masks", "unet"))
        for spaces, name in enumerate(names):
            tree.add(name, content=f"{n}{' ' * spaces}")
    assert len(following(reading, tree)) == count


def test_train_and_test_images_both_numbered_from_zero(tree):
    for split, numbers in ("train", range(9)), ("test", range(9, 12)):
        add_table(tree, "id,label", lambda n: f"{n % 9},{CLASSES[n]}", numbers, f"{split}.csv")
        for n in numbers:
            tree.add(f"{split}/{n % 9}.jpg", content=str(n))
    assert labels(read(tree, need="labels")) == CLASSES
    assert labels(read(tree, "train", need="labels")) == CLASSES[:9]
    assert labels(read(tree, "test", need="labels", others=["train"])) == CLASSES[9:]


def test_a_table_beside_the_data_and_its_test_set(tree):
    add_table(add_pairs(tree, "clinic{k}/x{n}"), "image,patient_id", lambda n: f"x{n},{PATIENTS[n]}")
    assert [row.group for row in read(tree, "clinic0", others=["clinic1"])] == list("0123")


def test_a_sample_submission_is_no_truth(tree):
    add_table(add_pairs(tree), "image,target", lambda n: f"x{n},{CLASSES[n]}", range(9), "train.csv")
    add_table(tree, "image,target", "x{},0".format, range(9, 12), "sample_submission.csv")
    assert labels(read(tree, need="labels")) == CLASSES[:9] + [""] * 3


def test_two_columns_of_images_under_a_header_that_pandas_wrote(tree):
    add_table(add_pairs(tree), ",near,far,dx", lambda n: f"{n},x{n}.jpg,x{n + 6}.jpg,{CLASSES[n]}", range(6))
    assert labels(read(tree, need="labels")) == CLASSES[:6] * 2
    assert labels(read(tree, need="labels", columns={"id": "far"})) == [""] * 6 + CLASSES[:6]


def test_a_header_that_pandas_wrote(tree):
    add_table(add_pairs(tree), ",Bild,Befund", lambda n: f"{n},x{n}.jpg,{CLASSES[n]}")
    assert labels(read(tree, need="labels", columns={"label": "Befund"})) == CLASSES
    with pytest.raises(UserError, match="has the columns Bild, Befund"):
        read(tree, need="labels")


def test_the_atlas_folders_are_no_patients(tree):
    add_table(add_pairs(tree, "A{p}l/x{n}"), "derm,diagnosis", lambda n: f"A{PATIENTS[n]}l/x{n}.jpg,melanoma")
    assert {row.group for row in read(tree, need="labels")} == {""}


def test_the_manifest_keeps_an_image_with_disputed_labels_or_an_unknown_group(tmp_path):
    for n in range(4):
        write(tmp_path / f"d/{'NA' if n < 2 else 'P1'}/x{n}.jpg", photograph(n))
        write(tmp_path / f"d/masks/x{n}.png", outline(n))
    write(tmp_path / "d/m.csv", "image,label\nx0,a\nx0,b\nx1,a\nx2,b")
    settings = DataSettings(root=tmp_path / "d", images="{group}/{id}.jpg", skip_bad_files=True, size=32)
    first = load_dataset(settings, tmp_path / "cache", "maps")
    first.write_manifest(tmp_path / "manifest.csv", tmp_path)
    again = load_dataset(DataSettings(root=tmp_path / "manifest.csv", size=32), tmp_path / "cache", "maps")
    assert (len(again.images), again.digest) == (4, first.digest)


def test_a_manifest_beside_the_roots_gives_their_patients(tree):
    for n in NUMBERS:
        tree.add(f"images/x{n}.jpg", f"masks/x{n}.png", content=str(n))
    add_table(tree, "image,mask,patient_id", lambda n: f"images/x{n}.jpg,masks/x{n}.png,{PATIENTS[n]}")
    assert patients(read(tree, "images", "masks")) == PATIENTS


def test_a_table_named_for_predictions_keeps_its_patients(tree):
    add_table(add_pairs(tree), "image,patient_id", lambda n: f"x{n},{PATIENTS[n]}", name="predictions.csv")
    assert patients(read(tree)) == PATIENTS


def test_row_numbers_name_no_padded_images(tree):
    add_table(add_pairs(tree, "{n:03}"), "id,patient_id", lambda n: f"{n},{PATIENTS[n]}")
    assert {row.group for row in following("To go on", tree)} == {""}
    assert patients(read(tree, columns={"id": "id"})) == PATIENTS


def test_masks_alone_in_folders_that_may_be_patients(tree):
    for n in NUMBERS:
        tree.add(f"P{PATIENTS[n]}/x{n}_mask.png", content=str(n))
    rows = read(tree, need_images=False, columns={"group": "folder_1"})
    assert ([row.image_id for row in rows], patients(rows)) == ([f"x{n}" for n in NUMBERS], PATIENTS)


def test_masks_alone_in_a_folder_per_case(tree):
    for n in NUMBERS:
        tree.add(f"c{n}/mask.png", content=str(n))
    assert [row.image_id for row in read(tree, need_images=False)] == [f"c{n}" for n in NUMBERS]


def test_a_table_that_names_nothing_stops_unless_it_is_for_a_test_set(tree):
    add_pairs(tree, "clinic{k}/x{n}").add("clinic0/m.csv", content="image,patient_id\nx1,7")
    assert len(read(tree, "clinic0", others=["clinic1"])) == 4
    with pytest.raises(OpenQuestions, match="names none of the images"):
        read(tree, "clinic0", others=["clinic2"])
