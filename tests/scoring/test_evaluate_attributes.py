import numpy as np
import pandas as pd
import pytest
from isic_challenge_scoring import task2
from PIL import Image

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.errors import UserError
from lesion_agreement.evaluate import evaluate
from lesion_agreement.scoring.settings import EvaluateSettings


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def bar(length):
    pixels = np.zeros((20, 30), np.uint8)
    pixels[8:12, 5 : 5 + length] = 255
    return pixels


@pytest.fixture
def score(tmp_path):
    def run(root=tmp_path / "truth", **keys):
        given = {"task": "attributes", "predictions": tmp_path / "model", "output_dir": tmp_path / "out"}
        return evaluate(EvaluateSettings(**given | keys, data={"root": root}))

    return run


@pytest.fixture
def streaks(tmp_path):
    for image in "a", "b":
        save(tmp_path / "truth" / f"{image}_attribute_streaks.png", bar(10))
        save(tmp_path / "model" / f"{image}_attribute_streaks.png", bar(5))


def test_equals_the_official_scorer_on_images_of_several_sizes(score, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(5):
        for attribute in ATTRIBUTES:
            name, shape = f"ISIC_{number:07}_attribute_{attribute}.png", (10 + 20 * number, 40)
            present = attribute != "streaks" and rng.random() < 0.6
            save(tmp_path / "truth" / name, (np.pad(rng.random(shape), 4) > 0.5) * np.uint8(255 * present))
            levels = np.pad(rng.integers(256, size=shape, dtype=np.uint8), 4)
            save(tmp_path / "model" / name, levels * (attribute != "streaks"))
    summary, official = score(), task2.score(tmp_path / "truth", tmp_path / "model")
    assert summary["pooled_jaccard"] == summary["jaccard"] == pytest.approx(official["overall"], abs=1e-12)
    assert summary["pooled_dice"] == pytest.approx(official["micro_average"]["dice"], abs=1e-12)
    for attribute in ATTRIBUTES:
        found = {name: summary[f"{name}_{attribute}"] for name in ("jaccard", "dice")}
        assert found == pytest.approx(official[attribute], abs=1e-12)
    assert (summary["n_images"], summary["n_groups"], summary["n_masks"]) == (5, 5, 25)


def test_the_report_gives_no_perfect_score_for_what_is_not_there(streaks, score, tmp_path):
    for folder in "truth", "model":
        save(tmp_path / folder / "a_attribute_globules.png", bar(0))
    score()
    report = (tmp_path / "out" / "report.html").read_text()
    assert "streaks 50%, globules not present" in report and "jaccard_globules" not in report


def test_a_rare_attribute_that_is_never_found_has_no_interval_up_to_one(streaks, score, tmp_path):
    for image, length in ("a", 10), ("b", 0):
        save(tmp_path / "truth" / f"{image}_attribute_globules.png", bar(length))
        save(tmp_path / "model" / f"{image}_attribute_globules.png", bar(0))
    assert score()["intervals"]["jaccard_globules"] == [0, 0]


def test_a_missing_true_mask_is_unknown(streaks, score, tmp_path):
    save(tmp_path / "model" / "a_attribute_globules.png", bar(20))
    summary = score()
    assert (summary["pooled_jaccard"], summary["jaccard_globules"], summary["n_unknown"]) == (0.5, None, 8)
    assert pd.read_csv(tmp_path / "out" / "scores.csv")["tp"].tolist() == [20, 20]


def test_a_missing_prediction_is_an_error_even_for_an_empty_mask(streaks, score, tmp_path):
    save(tmp_path / "truth" / "b_attribute_globules.png", bar(0))
    with pytest.raises(UserError, match="b_attribute_globules: has no prediction"):
        score()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name", ["A_Pigment-Network.PNG", "pigment_network_a.png", "a_pigment network_pred.tif"]
)
def test_names_of_other_tools(score, tmp_path, name):
    save(tmp_path / "truth" / "a_attribute_pigment_network.png", bar(10))
    save(tmp_path / "model" / name, bar(5).repeat(2, 0).repeat(2, 1))
    save(tmp_path / "model" / "a_segmentation.png", bar(20))
    assert score()["pooled_jaccard"] == 0.5


def test_ids_lesions_and_a_baseline(streaks, score, tmp_path):
    (tmp_path / "truth" / "metadata.csv").write_text("image_id,lesion_id\na,L1\nb,L1\n")
    assert score()["n_groups"] == 1
    (tmp_path / "ids.txt").write_text("b\n")
    save(tmp_path / "old" / "b_attribute_streaks.png", bar(2))
    summary = score(ids=tmp_path / "ids.txt", baseline=tmp_path / "old")
    assert summary["difference"]["pooled_jaccard"] == pytest.approx(0.3)


def test_a_forgotten_task_is_named(streaks, score, tmp_path):
    save(tmp_path / "truth" / "a_segmentation.png", bar(20))
    with pytest.raises(UserError, match="set task="):
        score(task="segmentation")


@pytest.mark.realdata
def test_real_masks_equal_the_official_scorer(shared_data, score, tmp_path):
    masks = shared_data / "isic_attributes" / "masks"
    for path in masks.iterdir():
        save(tmp_path / "model" / path.name, np.roll(np.asarray(Image.open(path)), 9, axis=0))
    expected = task2.score(masks, tmp_path / "model")["overall"]
    assert score(masks.parent)["pooled_jaccard"] == pytest.approx(expected, abs=1e-12)
