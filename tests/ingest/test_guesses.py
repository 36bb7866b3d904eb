"""What is kept together because it could be a patient, and when the command asks."""

import pandas as pd
import pytest

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.fingerprints import Fingerprints
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.questions import OpenQuestions
from tests.cases.files import outline, photograph, write, write_pairs

N = 36
IN_THREES = [n // 3 for n in range(N)]
SURNAMES = ["adler", "bloom", "clark", "day", "eng", "fox", "gray", "holt", "ito", "jung", "kay", "lund"]


def add_pairs(tree, stem_of, count=N):
    for n in range(count):
        tree.add(f"{stem_of(n)}.jpg", content=str(n)).add(f"{stem_of(n)}_mask.png")
    return tree


def add_columns(tree, count=N, **columns):
    cells = {name: list(map(value_of, range(count))) for name, value_of in columns.items()}
    table = pd.DataFrame({"image": [f"x{n}" for n in range(count)], **cells})
    return add_pairs(tree, "x{}".format, count).add("m.csv", content=table.to_csv(index=False))


def groups(tree, *roots, **keys):
    """A number for each image's group, in the order of the numbers that the images' files hold."""
    rows = sorted(
        tree.ingest(*roots, **keys).itertuples(), key=lambda row: int((tree.root / row.image).read_text())
    )
    return pd.factorize(pd.Series([row.group or row.image_id for row in rows]))[0].tolist()


@pytest.mark.parametrize(
    "stem_of",
    [
        lambda n: f"P{n // 3:02}_{n % 3}",
        lambda n: f"scan.{SURNAMES[n // 3]}.v{n % 3}",
        lambda n: f"img{n // 3}_patch_{n % 3}",
        lambda n: f"K{n // 3}" + ["", " (1)", "_close_up"][n % 3],
        lambda n: f"{'IMG_' * (n < 3)}K{n // 3}_{n % 3}",
        lambda n: f"P{n // 3:02}{'abc'[n % 3]}",
        lambda n: f"{SURNAMES[n // 3]}{n % 3}",
        lambda n: f"{SURNAMES[n // 3]}/x{n}",
        lambda n: f"clinic{'ABC'[n // 12]}/{n // 3 % 4:03}/x{n}",
        lambda n: f"{['', 'archive/', 'archive/2019/'][n % 3]}{SURNAMES[n // 3]}/{'scans/' * (n % 2)}x{n}",
        lambda n: f"{2001 + n // 3}/images/{n % 3}",
        lambda n: f"subset_{n % 2}/{SURNAMES[n // 3]}/x{n}",
        lambda n: f"{'earlier/' * (n < 9)}{SURNAMES[n // 3]}/x{n}",
    ],
)
def test_names_and_folders(tree, stem_of):
    found = groups(add_pairs(tree, stem_of))
    assert pd.Series(found).groupby(IN_THREES).nunique().max() == 1
    assert len(set(found)) >= 11


def test_a_level_can_be_stated_but_must_exist(tree):
    add_pairs(tree, lambda n: f"{'old/' * (n % 2)}{SURNAMES[n // 3]}/x{n}")
    assert groups(tree, columns={"group": "folder_any"}) == IN_THREES
    with pytest.raises(UserError, match="folder_9 gives no image a patient"):
        tree.ingest(columns={"group": "folder_9"})


@pytest.mark.parametrize(
    ("name", "header", "line_of"),
    [
        (
            "m.txt",
            "Bild\tNachname",
            lambda p: "\n".join(f"x{3 * p + k}.jpg\t{SURNAMES[p]}" for k in range(3)),
        ),
        ("m.csv", "patient_id,a,b,c", lambda p: f"P{p},x{3 * p}.jpg,x{3 * p + 1}.jpg,x{3 * p + 2}.jpg"),
        ("m.csv", "Akte,image", lambda p: f"K{p},x{3 * p}.jpg; x{3 * p + 1}.jpg;x{3 * p + 2}.jpg"),
        ("m.csv", "patient_id,image", lambda p: f"P{p},x{3 * p}\n,x{3 * p + 1}\n,x{3 * p + 2}"),
        ("m.csv", "image,record no", lambda p: "\n".join(f"x{3 * p + k},2019.1{p:02}1" for k in range(3))),
    ],
)
def test_tables_of_other_shapes(tree, name, header, line_of):
    add_pairs(tree, "x{}".format).add(name, content="\n".join([header, *map(line_of, range(12))]))
    assert groups(tree) == IN_THREES


def test_nine_patients(tree):
    assert groups(add_pairs(tree, lambda n: f"P{n // 4}_{n % 4}")) == [n // 4 for n in range(N)]


def test_roots(tree):
    assert groups(add_pairs(tree, lambda n: f"{SURNAMES[n // 3]}/x{n}"), *SURNAMES) == IN_THREES


@pytest.mark.parametrize("header", ["Hospital Number", "Akte", "name", "id", "site_patient_id", "clinic"])
@pytest.mark.parametrize("form", ["RX{}", "{}.0", "{:03}", "4,{}", "4.{}"])
def test_columns(tree, header, form):
    assert groups(add_columns(tree, **{header: lambda n: form.format(n // 3 + 500)})) == IN_THREES


@pytest.mark.parametrize(
    ("header", "value_of"),
    [
        ("patient_age", lambda n: 30 + n // 3),
        ("anatom_site_general", lambda n: SURNAMES[n // 3]),
        ("taken", lambda n: f"2020-01-{n // 3 + 1:02}"),
        ("Aufnahme", lambda n: f"{n // 3 + 1}.3.2020"),
        ("thickness", lambda n: f"0,{n // 3}5"),
        ("topography", lambda n: f"C44.{n % 7}"),
        ("annotator", lambda n: SURNAMES[n // 3]),
        ("dx", lambda n: SURNAMES[n // 3]),
        ("source", lambda n: SURNAMES[n] if n < 12 else "archive"),
        ("Akte", lambda n: ["unknown", "", "NA"][n % 3] if n > 14 else f"K{n}"),
    ],
)
def test_harmless_columns(tree, header, value_of):
    assert groups(add_columns(tree, **{header: value_of})) == list(range(N))


def test_a_column_that_mirrors_the_label(tree):
    add_columns(tree, label=lambda n: SURNAMES[n // 3], code=lambda n: n // 3)
    assert groups(tree) == groups(tree, need="labels") == list(range(N))


def test_a_full_standard_column_ends_the_search_and_a_partial_one_does_not(tree):
    add_columns(tree, patient_id=lambda n: f"P{n}", Akte=lambda n: n // 3)
    assert groups(tree) == list(range(N))
    add_columns(tree, patient_id=lambda n: f"P{n}" * (n > 0), Akte=lambda n: n // 3)
    assert groups(tree) == IN_THREES


def test_none_leaves_the_lesions(tree):
    add_columns(tree, lesion_id=lambda n: n // 2, patient_id=lambda n: n // 6, Akte=lambda n: n // 3)
    assert groups(tree, columns={"group": "none"}) == [n // 2 for n in range(N)]


def test_lesions_that_are_numbered_for_each_patient_of_any_column(tree):
    add_columns(tree, lesion_id=lambda n: n % 3, MRN=lambda n: n // 3)
    with pytest.raises(OpenQuestions, match="the column mrn"):
        tree.ingest()
    assert groups(tree, columns={"group": "MRN"}) == IN_THREES


def test_candidates_that_leave_too_few_groups_are_asked_about_but_not_by_a_reader(tree):
    add_columns(tree, Akte=lambda n: n // 3, operator=lambda n: SURNAMES[(n + 1) % N // 3])
    with pytest.raises(OpenQuestions, match="leaves 1 group,") as stop:
        tree.ingest()
    answers = [keys["columns.group"] for keys in stop.value.args[0].answers.values()]
    assert answers == [["akte"], ["operator"], ["none"]]
    assert groups(tree, columns={"group": "akte"}) == IN_THREES
    assert set(tree.load()["group"]) == {""}


def test_few_values_count_only_under_a_patients_header(tree):
    assert groups(add_columns(tree, Akte=lambda n: n // 9)) == list(range(N))
    with pytest.raises(OpenQuestions, match="the column our_patient"):
        add_columns(tree, our_patient=lambda n: n // 9).ingest()


def test_a_candidate_that_crosses_a_given_split(tree):
    add_pairs(tree, lambda n: f"{'test' if n > 28 else 'train'}/P{n // 3}_{n % 3}")
    with pytest.raises(OpenQuestions, match=r"P9 is in the t.* part and in the t.* part"):
        tree.ingest()
    assert groups(tree, columns={"group": "name_1"}) == IN_THREES


def test_row_numbers_cross_no_split(tree):
    add_columns(tree, nr=lambda n: n % 24, split=lambda n: "test" if n >= 24 else "train")
    assert len(tree.ingest()) == N


@pytest.fixture
def prepare(tmp_path):
    def prepare(root, tests=None, **keys):
        settings = SplitDataSettings(root=tmp_path / root, size=32, mask_size=32, **keys)
        return prepare_data(
            settings, {name: tmp_path / at for name, at in (tests or {}).items()}, tmp_path / "cache"
        )

    return prepare


def write_patients(root, numbers):
    for n in numbers:
        write(root / f"images/P{n // 3}_{n % 3}.jpg", photograph(n))
        write(root / f"masks/P{n // 3}_{n % 3}.png", outline(n))


def test_guesses_shape_the_split_but_enter_no_digest_and_no_record(tmp_path, prepare):
    write_patients(tmp_path / "d", range(N))
    data, plain = prepare("d"), prepare("d", columns={"group": "none"})
    divided = [
        pd.Series(each.parts()).groupby(lambda name: name[:-2]).nunique().max() for each in (data, plain)
    ]
    assert divided[0] == 1 < divided[1]
    assert data.source_digest == plain.source_digest
    whole = [
        load_dataset(DataSettings(root=tmp_path / "d", columns=each), tmp_path / "cache")
        for each in ({}, {"group": "none"})
    ]
    assert Fingerprints.of(whole[0]).keys.tolist() == Fingerprints.of(whole[1]).keys.tolist()


def test_a_candidate_that_crosses_into_a_test_set(tmp_path, prepare):
    write_patients(tmp_path / "d", range(N - 1))
    write_patients(tmp_path / "t", [N - 1, 90])
    with pytest.raises(OpenQuestions, match="P11 is in the train part and in the test set t"):
        prepare("d", {"t": "t"})
    with pytest.raises(UserError, match=r"P11_2 ~ P11_\d"):
        prepare("d", {"t": "t"}, columns={"group": "name_1"})
    assert len(prepare("d", {"t": "t"}, unrelated="t").test_sets["t"].dataset.images) == 2


def test_unrelated_data_sets_may_share_numbers_but_not_pictures(tmp_path, prepare):
    for root, first in ("a", 0), ("b", 50):
        write_pairs(tmp_path / root, range(first, first + 6))
        write(tmp_path / root / "m.csv", ["image,patient_id", *(f"x{first + n},{n}" for n in range(6))])
    with pytest.raises(UserError, match=r"data\.unrelated"):
        prepare("a", {"t": "b"})
    assert len(prepare("a", {"t": "b"}, unrelated="b").test_sets["t"].dataset.images) == 6
    write(tmp_path / "b/images/x50.jpg", photograph(0))
    with pytest.raises(UserError, match="x50 ~ x0"):
        prepare("a", {"t": "b"}, unrelated="b")
