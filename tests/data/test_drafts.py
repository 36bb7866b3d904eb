"""A draft counts in no agreement, and an unreviewed one only ever trains."""

import shutil

import pandas as pd
import pytest
from PIL import Image, ImageOps

from lesion_agreement import api
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.errors import UserError
from lesion_agreement.io.outputs import Outputs
from tests.budgets import tiny_budget
from tests.lesions import write_lesions

IDS = [f"img{number:03}" for number in range(24)]
DRAFTS = IDS[12:]


@pytest.fixture
def root(tmp_path):
    return write_lesions(tmp_path / "data", len(IDS), n_masks=3)


def listing(root, origins, name="list.csv", **columns):
    """`origins` has, for each image, those of its masks."""
    rows = [
        {"image": f"inputs/{id}.jpg", "mask": f"targets/{id}_segmentation_{number}.png", "origin": origin}
        for id, own in origins.items()
        for number, origin in enumerate(own)
    ]
    pd.DataFrame(rows).assign(**columns).to_csv(root / name, index=False)
    return root / name


def half_drafted(root, **columns):
    origins = {id: ["unreviewed_draft" if id in DRAFTS else "accepted_draft"] for id in IDS}
    return listing(root, origins, **columns)


def prepared(root, cache, tests=None, **keys):
    return prepare_data(SplitDataSettings(root=root, size=32), tests or {}, cache, **keys)


def test_a_derived_mask_counts_only_where_there_is_no_other(root, shared_cache):
    origins = {
        "img000": ["annotator", "corrected_draft", "drawn"],
        "img001": ["unreviewed_draft", "accepted_draft", "accepted_draft"],
        "img002": ["consensus", ""],
    }
    masks = load_dataset(SplitDataSettings(root=listing(root, origins), size=32), shared_cache).masks
    assert masks["origin"].tolist() == ["annotator", "drawn", "accepted_draft", ""]


def test_a_column_of_places_called_origin_stays_metadata(root, shared_cache):
    table = listing(root, {"img000": ["Vienna", "Vienna"], "img001": ["Sydney"]})
    dataset = load_dataset(SplitDataSettings(root=table, size=32), shared_cache)
    assert dataset.metadata()["origin"].tolist() == ["Vienna", "Sydney"]
    assert len(dataset.masks) == 3


@pytest.mark.parametrize("folds", [None, 3])
def test_unreviewed_drafts_train_unless_their_patient_is_scored(root, shared_cache, folds):
    patients = [*range(12), *range(8), *range(20, 24)]
    data = prepared(half_drafted(root, patient_id=patients), shared_cache, folds=folds)
    for fold in data.folds or [data]:
        parts = fold.parts()
        expected = [id for id, twin in zip(DRAFTS[:8], IDS, strict=False) if parts[twin] == "train"]
        assert {id: parts[id] for id in DRAFTS if id in parts} == dict.fromkeys(
            expected + DRAFTS[8:], "train"
        )
        assert len(expected) < 8


def test_no_test_set_holds_unreviewed_drafts(root, tmp_path, shared_cache):
    other = write_lesions(tmp_path / "other", 8, seed=1, prefix="other")
    tested = prepared(other, shared_cache, {"ours": half_drafted(root)}).test_sets["ours"]
    assert tested.dataset.images["image_id"].tolist() == IDS[:12]
    assert "12 masks are unreviewed drafts" in tested.left_out[0]

    data = prepared(half_drafted(root, split=["train", "test"] * 12), shared_cache)
    assert data.test_sets["test"].dataset.images["image_id"].tolist() == IDS[1:12:2]
    assert set(data.images["image_id"]) == set(IDS[::2])


def test_evaluate_scores_against_no_unreviewed_draft(root, tmp_path, shared_cache, caplog):
    with Outputs(tmp_path / "predicted", "predict").writing() as staging:
        for id in IDS:
            shutil.copy(root / f"targets/{id}_segmentation_2.png", staging / f"{id}_segmentation.png")
    keys = f"predictions={tmp_path / 'predicted'}", f"output_dir={tmp_path / 'out'}", "report=false"
    assert api.evaluate(f"data.root={half_drafted(root)}", *keys).table["image_id"].tolist() == IDS[:12]
    assert "12 of the 12 masks of the truth began as a network's drafts" in caplog.text
    with pytest.raises(UserError, match="All 24 masks are a network's unreviewed drafts"):
        prepared((root / "inputs", tmp_path / "predicted"), shared_cache)


SURNAMES = [f"{start}{end}" for start in ("Ander", "John", "Wil") for end in ("son", "by", "ton", "ley")]


def by_surname(root, site, ids, origin):
    """Copies, of which only the names tell the patient."""
    rows = []
    for surname, id in zip(SURNAMES, ids, strict=True):
        image = shutil.copy(root / f"inputs/{id}.jpg", root / f"{surname}_{site}.jpg")
        rows.append({"image": image.name, "mask": f"targets/{id}_segmentation_0.png", "origin": origin})
    return pd.DataFrame(rows)


@pytest.mark.parametrize("folds", [None, 3])
def test_drafts_keep_to_a_guessed_patient(root, shared_cache, folds):
    tables = by_surname(root, "arm", IDS[:12], "drawn"), by_surname(root, "back", DRAFTS, "unreviewed_draft")
    pd.concat(tables).to_csv(root / "list.csv", index=False)
    data = prepared(root / "list.csv", shared_cache, folds=folds)
    for fold in data.folds or [data]:
        parts = fold.parts()
        trained = [name for name in SURNAMES if parts[f"{name}_arm"] == "train"]
        assert [name for name in SURNAMES if f"{name}_back" in parts] == trained != SURNAMES


@pytest.mark.parametrize("role", ["test set", "extra", "extra beside a published split"])
def test_drafts_of_a_guessed_patient_in_another_set_raise_the_question(root, shared_cache, role):
    by_surname(root, "arm", IDS[:12], "drawn").to_csv(drawn := root / "drawn.csv", index=False)
    by_surname(root, "back", DRAFTS, "unreviewed_draft").to_csv(drafts := root / "drafts.csv", index=False)
    keys, tests = {"root": drawn, "extra": drafts, "overlap": "keep" if "split" in role else "stop"}, {}
    if role == "test set":
        other = pd.read_csv(drawn)[:1].assign(image="inputs/img000.jpg")
        pd.concat([pd.read_csv(drafts), other]).to_csv(drafts, index=False)
        keys, tests = {"root": drafts}, {"ours": drawn}
    with pytest.raises(UserError, match="Which is the patient"):
        prepare_data(SplitDataSettings(size=32, **keys), tests, shared_cache)


def test_train_says_how_many_test_masks_began_as_drafts(root, tmp_path, shared_cache, caplog):
    table = half_drafted(root, split=["train"] * 9 + ["test"] * 3 + ["train"] * 12)
    keys = f"data.root={table}", f"cache_dir={shared_cache}", f"output_dir={tmp_path / 'study'}"
    api.train(*keys, *tiny_budget("segmentation"))
    assert "3 of the 3 masks of the test set test began as a network's drafts" in caplog.text


def test_a_failed_draft_does_not_look_inverted_but_a_persons_mask_does(root, tmp_path):
    def load_with_inverted(image_id):
        path = root / f"targets/{image_id}_segmentation_0.png"
        ImageOps.invert(Image.open(path).convert("L")).save(path)
        return load_dataset(SplitDataSettings(root=half_drafted(root), size=32), tmp_path / "cache")

    assert len(load_with_inverted(DRAFTS[0]).masks) == len(IDS)
    with pytest.raises(UserError, match="1 of 24 masks look inverted"):
        load_with_inverted(IDS[0])
