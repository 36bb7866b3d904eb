import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.svm import SVR

from lesion_agreement import api
from lesion_agreement.agreement.expected_dice import Descriptions, expected_dice
from lesion_agreement.agreement.known import known_agreement
from lesion_agreement.errors import UserError
from tests.budgets import composed
from tests.lesions import SIDE, disk
from tests.review.pages import held_by

SMALL = "model.encoder=test_vit", "model.pretrained=false", "data.size=96", "data.mask_size=64"
KNOWN, SINGLE, BARE = range(40), range(40, 52), range(52, 64)


def name(index):
    return f"case{index:02}"


def is_faint(ids):
    return ids.str[4:].astype(int) % 2 == 1


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Simulated annotators agree on the dark lesions, and differ on the faint ones."""
    root, generator = tmp_path_factory.mktemp("faint"), np.random.default_rng(0)
    for index in (*KNOWN, *SINGLE, *BARE):
        x, y, radius = *generator.integers(24, 40, 2), generator.integers(14, 20)
        blotches = Image.fromarray(generator.integers(170, 230, (8, 8, 3), dtype=np.uint8))
        image = np.array(blotches.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
        image[disk(x, y, radius)] -= np.uint8(25 if index % 2 else 150)
        Image.fromarray(image).save(root / f"{name(index)}.jpg")
        radii = radius, radius // 2 if index % 2 else radius + 1
        for number, own in enumerate(radii[: 2 if index in KNOWN else int(index in SINGLE)]):
            Image.fromarray(disk(x, y, own)).save(root / f"{name(index)}_segmentation_{number}.png")
    return root


@pytest.fixture
def rank(root, shared_cache, tmp_path):
    def run(*keys):
        places = f"data.root={root}", f"cache_dir={shared_cache}", f"output_dir={tmp_path / 'out'}"
        return api.second_opinion(*SMALL, *places, *keys).table

    return run


@pytest.fixture
def photos(root, tmp_path):
    return shutil.copytree(root, tmp_path / "photos", ignore=shutil.ignore_patterns("*.png"))


@pytest.fixture
def data(lesions, shared_cache):
    return api.load_dataset(f"data.root={lesions}", f"cache_dir={shared_cache}", "data.mask_size=64")


def write_known(path, values):
    pd.DataFrame({"image_id": list(map(name, KNOWN)), "dice": values}).to_csv(path, index=False)
    return f"agreement={path}"


def test_the_faint_lesions_come_first_with_a_mask_or_without_and_make_a_queue(rank, root, tmp_path, caplog):
    table = rank()
    assert dict(table.groupby("n_masks").size()) == {0: len(BARE), 1: len(SINGLE)}
    assert is_faint(table["image_id"]).tolist() == [True] * 12 + [False] * 12
    assert table["expected_dice"][:12].mean() < 0.6 < 0.8 < table["expected_dice"][12:].mean()
    assert "Cross-validated on 40 images" in caplog.text and "chance" not in caplog.text
    keys = f"data.root={root}", f"queue={tmp_path / 'out'}", f"cache_dir={tmp_path}", f"output_dir={tmp_path}"
    shown = held_by(api.review(*keys, "names=true").folder / "review.html")[0]["images"]
    assert [image["id"] for image in shown] == table["image_id"].tolist()


def test_a_table_teaches_without_any_mask(rank, photos, tmp_path):
    table = rank(f"data.root={photos}", write_known(tmp_path / "known.csv", np.resize([0.9, 0.4], 40)))
    assert len(table) == 64 and table["dice"].count() == 40
    assert roc_auc_score(is_faint(table["image_id"]), -table["expected_dice"]) > 0.95


def test_no_case_informs_its_own_estimate_and_noise_is_called_that(rank, photos, tmp_path, caplog):
    shutil.copy(photos / "case00.jpg", photos / "case01.jpg")
    noise, estimates = np.random.default_rng(0).random(40), []
    for noise[:2] in (0, 1):
        table = rank(f"data.root={photos}", write_known(tmp_path / "known.csv", noise))
        estimates.append(table.set_index("image_id")["expected_dice"])
    change = (estimates[1] - estimates[0]).abs()
    assert change[["case00", "case01"]].max() == 0 < change.max()
    assert "little better than chance" in caplog.text


def test_the_estimate_is_a_support_vector_regression_that_uses_a_mask_only_where_there_is_one():
    generator = np.random.default_rng(0)
    plain, rich, dice = generator.random((60, 3)), generator.random((60, 4)), generator.random(60)
    rich[~(masked := np.arange(60) % 3 > 0)] = np.nan
    taught, wanted = np.arange(45), np.arange(45, 60)
    found = expected_dice(Descriptions(plain, rich, masked), dice, taught, wanted)
    for rows, known, these in ((plain, taught, ~masked), (rich, taught[masked[:45]], masked)):
        oracle = SVR(gamma=1, C=0.3, epsilon=0.03).fit(rows[known], dice[known])
        np.testing.assert_allclose(found[these[45:]], oracle.predict(rows[45:][these[45:]]), atol=0.005)


def test_known_dice_is_that_of_the_masks_unless_a_table_as_saved_knows_better(data, tmp_path):
    masks, table = data.conditioned("none"), tmp_path / "known.csv"
    expected = [f1_score(masks[at].ravel(), masks[at + 1].ravel()) for at in range(0, 48, 2)]
    np.testing.assert_allclose(known_agreement(data, "dice"), expected)
    table.write_text("Study;\n\nImage;Mean Dice\nIMG000.jpg;0,25\nimg001;50%\nimg002;NA\nTotal;7\n")
    np.testing.assert_allclose(known_agreement(data, "dice", table), [0.25, 0.5, *expected[2:]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image_id,kappa\nimg000,0.5", "one of dice and mean_dice"),
        ("image_id,dice\nimg000,85", "line 2: dice is '85'"),
        ("image_id,dice\nimg000,good", "line 2: dice is 'good'"),
        ("image_id,dice\nimg000,0.5\nimg000,0.6", "line 3: dice is '0.6'. Give each image one"),
        ("image_id,dice\nother,0.5", "no image of lesions, whose ids are such as img000"),
    ],
)
def test_a_table_that_cannot_serve_says_why(data, tmp_path, text, message):
    (tmp_path / "known.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        known_agreement(data, "dice", tmp_path / "known.csv")


def test_data_with_nothing_to_learn_from_or_to_rank_says_so(rank, photos, lesions, tmp_path):
    with pytest.raises(UserError, match="agreement of 0 images is known"):
        rank(f"data.root={photos}")
    with pytest.raises(UserError, match="audit ranks those"):
        rank(f"data.root={lesions}")
    assert not (tmp_path / "out").exists()


def test_its_defaults_share_the_probes_features():
    ours, probe = composed("second_opinion", []), composed("train", ["recipe=probe"])
    assert (ours.model.encoder, ours.data.size) == (probe.model.encoder, probe.data.size)
