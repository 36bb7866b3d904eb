import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from skimage.color import deltaE_cie76, rgb2lab
from sklearn.metrics import jaccard_score

from lesion_agreement import api
from lesion_agreement.errors import UserError
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.masks.contrast import lesion_contrast
from lesion_agreement.runs.folder import run_folders
from tests.budgets import tiny_budget
from tests.lesions import disk, write_lesions

pytestmark = pytest.mark.usefixtures("no_figures")

IDS = [f"test{index:03}" for index in range(30)]
SITES = ["=arm", "Leg", "leg"] * 10


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    root = write_lesions(tmp_path_factory.mktemp("truth"), 30, n_masks=1, seed=5, prefix="test")
    columns = {
        "site": SITES,
        "value": SITES,
        "Age": range(20, 80, 2),
        "name": [f"Person {name}" for name in IDS],
    }
    pd.DataFrame({"image_id": IDS} | columns).to_csv(root / "metadata.csv", index=False)
    return root


def true_mask(truth, name):
    return np.array(Image.open(truth / "targets" / f"{name}_segmentation_0.png"))


def predict(truth, folder, shift):
    """Returns each image's Jaccard."""
    folder.mkdir()
    masks = {name: np.roll(true_mask(truth, name), shift + at % 3, 0) for at, name in enumerate(IDS)}
    for name, mask in masks.items():
        Image.fromarray(mask).save(folder / f"{name}.png")
    return pd.Series(
        {name: jaccard_score(true_mask(truth, name).ravel(), masks[name].ravel()) for name in IDS}
    )


@pytest.fixture(scope="module")
def trained(truth, lesions, shared_cache, tmp_path_factory):
    data = f"data.root={lesions}", f"+test_sets.clinic={truth}", f"cache_dir={shared_cache}"
    keys = "seed=0,1", "conditioning=none,convex_hull", "jobs=1", "test_conditionings=[none,opening]"
    return api.train(*data, *tiny_budget("segmentation"), *keys, f"output_dir={tmp_path_factory.mktemp('s')}")


@pytest.fixture
def study(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(trained.folder, tmp_path / "study")


@pytest.fixture
def add(study, truth, shared_cache):
    return lambda *keys: api.import_runs(
        "study=study", "method=other", f"data.root={truth}", f"cache_dir={shared_cache}", *keys
    )


def test_contrast_is_the_distance_in_cielab_between_lesion_and_skin():
    colours, mask = np.array([[220, 180, 160], [90, 50, 40]], np.uint8), disk(30, 30, 12)
    expected = deltaE_cie76(*rgb2lab(colours))
    assert lesion_contrast(colours[mask.astype(int)], [mask]) == pytest.approx(expected, abs=0.3)
    assert np.isnan(lesion_contrast(colours[mask.astype(int)], [mask & False]))


def test_evaluate_scores_subgroups_and_shows_the_worst_cases(truth, tmp_path):
    ours, theirs = predict(truth, tmp_path / "ours", 1), predict(truth, tmp_path / "theirs", 4)
    keys = f"predictions={tmp_path / 'ours'}", f"data.root={truth}", f"output_dir={tmp_path / 'out'}"
    folder = api.evaluate(*keys, f"baseline={tmp_path / 'theirs'}", "by=[Site,age,contrast]").folder
    table = read_csv(folder / "subgroups.csv").set_index(["by", "level"])
    assert table["n_images"].groupby("by").sum().to_dict() == dict.fromkeys(
        ["age", "contrast", "site", "size"], 30
    )
    assert table.loc["age"].index.tolist() == ["up to 38", "over 38 to 58", "over 58"]
    legs, leg = np.array(SITES) != "=arm", table.loc["site", "Leg"]
    ends = stats.bootstrap([ours[legs]], np.mean, method="percentile", rng=np.random.default_rng(1))
    assert leg[["jaccard", "difference_jaccard"]].tolist() == pytest.approx(
        [ours[legs].mean(), (ours - theirs)[legs].mean()]
    )
    assert leg[["jaccard_low", "jaccard_high"]].tolist() == pytest.approx(ends.confidence_interval, abs=0.002)
    areas = pd.Series({name: true_mask(truth, name).mean() for name in IDS})
    assert table.loc[("size", "large"), "jaccard"] == pytest.approx(
        ours[areas > areas.quantile(2 / 3)].mean()
    )
    page = (folder / "report.html").read_text()
    assert f'alt="{ours.idxmin()}"' in page and f'alt="{ours.idxmax()}"' not in page
    assert "higher Jaccard than the baseline" in page and "not about the methods" in page
    with pytest.raises(UserError, match="Choose from: site, value, age, size, contrast"):
        api.evaluate(*keys, "by=name")


def test_another_methods_folders_become_seeds_with_contrasts_and_subgroups(study, truth, add, tmp_path):
    before = api.analyze("study=study").contrasts.query("primary")
    scores = pd.concat([predict(truth, tmp_path / f"seed{seed}", seed + 1) for seed in range(2)], axis=1)
    add("predictions=[seed0,seed1]")
    add("predictions=seed0")
    report = api.analyze("study=study", "by=[site,contrast]")
    rows = report.results.query("test_conditioning == 'none' and conditioning == 'none'").groupby("model")
    assert rows.get_group("other")["jaccard"].tolist() == pytest.approx(scores.mean().tolist())
    contrasts = report.contrasts.query("primary").set_index("factor")
    theirs = contrasts.loc["model"].set_index("reference").loc["conditioning=none"]
    assert theirs["difference"] == pytest.approx(100 * np.ptp(rows["jaccard"].mean()))
    assert contrasts.loc["conditioning", "difference"] == pytest.approx(before["difference"].item())
    assert report.findings[0].startswith("On clinic, other is better than training on")
    assert "cannot be told apart" not in " ".join(report.limits)
    subgroups = report.subgroups[report.subgroups["configuration"].str.contains("other")].set_index(
        ["by", "level"]
    )
    arm = subgroups.loc["site", "=arm"]
    assert arm["jaccard_low"] < arm["jaccard"] == pytest.approx(scores[::3].mean(axis=None))
    assert subgroups.loc["contrast", "n_images"].tolist() == [10, 10, 10]
    means = (study / "tables" / "means_with_intervals.tex").read_text()
    assert f"other & 2 & {scores.mean(axis=None):.3f} " in means
    assert "Person" not in (study / "test_images.csv").read_text()


def test_no_import_replaces_a_seed_repeats_one_or_takes_other_masks(study, truth, add, tmp_path):
    predict(truth, tmp_path / "first", 1)
    predict(truth, tmp_path / "second", 2)
    add("predictions=first")
    changed = shutil.copytree(truth, tmp_path / "changed")
    Image.fromarray(disk(30, 30, 5)).save(changed / "targets" / "test003_segmentation_0.png")
    for keys, message in {
        "predictions=second": "Seed 0 of other has other predictions",
        "predictions=first seed=1": "no further replicate",
        "predictions=second seed=1 data.root=changed": "true masks of test003 are not those",
        "predictions=second method=LinkNet": "a model of the study's own runs",
        "predictions=second test_set=nowhere": "test_set=clinic",
    }.items():
        with pytest.raises(UserError, match=message):
            add(*keys.split())
    assert len(run_folders(study)) == 5


def test_probability_maps_are_contrasted_with_a_cross_validation(train, lesions, shared_cache, tmp_path):
    train("cross_validation=2", "jobs=1")
    (tmp_path / "maps").mkdir()
    for image in (lesions / "inputs").iterdir():
        masks = [np.array(Image.open(path)) for path in (lesions / "targets").glob(f"{image.stem}_*")]
        np.save(tmp_path / "maps" / image.stem, np.mean(masks, axis=0))
    keys = "study=study", "method=mean", "predictions=maps", f"cache_dir={shared_cache}"
    api.import_runs(*keys, f"data.root={lesions}")
    report = api.analyze("study=study", "outcome=brier_score")
    scores = report.results.query("test_conditioning == 'none'").set_index("model")["brier_score"]
    assert scores["mean"] == pytest.approx(0, abs=1e-6)
    assert report.contrasts.query("primary")["difference"].item() == pytest.approx(
        -scores["linknet"], abs=1e-6
    )
