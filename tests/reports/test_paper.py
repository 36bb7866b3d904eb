"""`comparison.tex`, the figure of examples, and `methods.md`."""

import shutil
import subprocess
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from lesion_agreement import api
from lesion_agreement.cli.job import run_settings
from lesion_agreement.errors import UserError
from lesion_agreement.reports.comparison import write_comparison
from lesion_agreement.reports.examples import example_figures
from lesion_agreement.reports.methods import write_methods
from lesion_agreement.reports.study_figures import interaction_figure
from lesion_agreement.reports.study_tables import study_tables
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.findings import cautions
from lesion_agreement.study.results import load_study
from lesion_agreement.study.verdicts import reservations
from lesion_agreement.study.wording import method_name
from tests.budgets import composed
from tests.runs.releases import RELEASED
from tests.study.studies import analyzed, grid, score_table, write_run

NAME = "Ours (α = 0.3), 50% of $x_1$ & <b>'s [a]\\{"  # noqa: RUF001


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two losses with two seeds. A predicted mask's height tells its image, its loss and its seed."""
    study = tmp_path_factory.mktemp("study")
    ids = [f"{number:03}v1" for number in range(12)]
    for seed, loss in enumerate([{}, {}, {"loss": "dice"}, {"loss": "dice"}]):
        folder = write_run(study, loss | {"seed": seed % 2}, gain=0.1 * bool(loss))
        record = folder.read_record()
        record.test_sets["isic"].examples = {"median": ids[5 + seed % 2], "worst": ids[0]}
        folder.write_record(record)
        heights = np.arange(12) + 20 + 100 * bool(loss) + 50 * (seed % 2)
        masks = np.broadcast_to(np.arange(256)[:, None] < heights[:, None, None], (12, 256, 256))
        shown = {f"{rank}_image": np.zeros((256, 256, 3), np.uint8) for rank in ("median", "worst")}
        shown |= {f"{rank}_truths": np.zeros((1, 8, 8), bool) for rank in ("median", "worst")}
        folder.write_sketches("isic", ids, masks=np.packbits(masks, axis=2), **shown)
    return study


def test_the_table_has_each_methods_scores_under_the_users_names(study, tmp_path):
    keys = (
        "outcome=[dice,jaccard]",
        f"+names.loss.dice={NAME}",
        "+names.isic=ISIC 2018",
        f"output_dir={tmp_path}",
    )
    report = api.analyze(f"study={study}", *keys)
    tex, prose = ((tmp_path / name).read_text() for name in ("comparison.tex", "methods.md"))
    means = report.results.query("test_conditioning == 'none'").groupby("loss")[["dice", "jaccard"]].mean()
    table = pd.read_csv(tmp_path / "comparison.csv").set_index(["method", "outcome"])
    assert table["mean"].unstack().loc[[NAME, "the standard loss"]].to_numpy() == pytest.approx(
        means.loc[["dice", "built_in"]].to_numpy()
    )
    assert (table["low"] < table["mean"]).all() and (table["mean"] < table["high"]).all()
    assert "Method & Runs & Dice & Jaccard" in tex and f"& 2 & {means['dice']['dice']:.3f} {{[}}" in tex
    assert "ISIC 2018 (12 images)" in tex and "synthetic" in tex and "built" not in tex + prose
    page = (tmp_path / "report.html").read_text()
    assert "{ vs the standard loss" in page and "built_in" not in page
    assert "primary score was Dice" in prose and r"\<b\>" in prose and "Ours" in report.findings[0]
    assert (tmp_path / "figures/examples_isic.pdf").is_file() and not (study / "commands").exists()
    with pytest.raises(UserError, match=r"names\.dise is no level.*dice"):
        api.analyze(f"study={study}", "+names.dise=Dice")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("file", ["comparison", "paper"])
def test_the_table_compiles_alone_and_in_a_paper(study, tmp_path, file):
    write_comparison(analyze(load_study(study), names={"dice": NAME, "isic": NAME}), tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{comparison}\typeout{GOES ON}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", file]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ended.returncode == 0 and ("GOES ON" in ended.stdout) == (file == "paper"), ended.stdout


def test_the_figure_shows_each_methods_own_mask_of_the_same_images(study):
    [(_, figure, ids)] = example_figures(analyze(load_study(study)))
    assert ids == ["006v1", "005v1", "000v1"]
    [axes] = figure.axes
    assert [each.get_text() for each in axes.get_xticklabels()[1:]] == [
        "Typical\nrank 7 of 12",
        "Worst\nrank 12 of 12",
    ]
    red, _, blue = np.moveaxis(axes.images[0].get_array().astype(int), 2, 0)
    assert (blue > red)[:, 128::264].reshape(2, -1, 3).sum(1).tolist() == [[26, 25, 20], [126, 125, 120]]


def test_a_tall_figure_has_fewer_pixels_in_the_same_places(study, monkeypatch):
    monkeypatch.setattr("lesion_agreement.reports.examples._ROWS_OF_A_PAGE", 1)
    [(_, figure, _)] = example_figures(analyze(load_study(study)))
    [picture] = figure.axes[0].images
    assert picture.get_size() == (296, 396) and list(picture.get_extent()) == [0, 792, 592, 0]


def test_a_damaged_file_of_masks_is_named(study, tmp_path):
    for path in shutil.copytree(study, tmp_path / "study").glob("runs/*/examples/isic.npz"):
        path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match=r"isic\.npz is damaged"):
        list(example_figures(analyze(load_study(tmp_path / "study"))))


def test_a_study_of_0_3_0_keeps_its_pictures(tmp_path):
    study = shutil.copytree(RELEASED / "0.3.0/segmentation/study", tmp_path / "study")
    for run in study.glob("runs/*"):
        (run / "examples").mkdir()
        (run / "examples/holdout-worst.jpg").write_bytes(b"old")
    api.analyze(f"study={study}")
    page = (study / "report.html").read_text()
    assert 'alt="holdout-worst" src="data:image/jpeg;base64,b2xk"' in page and "repeat the study's" in page


def methods(study, folder):
    write_methods(analyze(load_study(study)), folder)
    return " ".join((folder / "methods.md").read_text().split())


@pytest.mark.parametrize(
    ("keys", "said", "unsaid"),
    [
        (
            "recipe=default",
            "pretrained encoder convnext_tiny|0.07 for the encoder|Training took 40",
            "frozen|at most 40",
        ),
        (
            "recipe=probe",
            "on the frozen, pretrained|3 epochs of 300 batches|feature maps were mirrored",
            "for the encoder|fixed views",
        ),
        (
            "recipe=paper",
            "8 times the negative logarithm|constant at 0.003|pipeline paper",
            "weight decay|cosine",
        ),
        ("recipe=recod", "at most 100 epochs|`cyclic`|not augmented|after 20 epochs", "warm-up"),
        (
            "model.pretrained=false loss=focal",
            "randomly initialised|focal loss|gamma=2",
            "pretrained|cross-entropy",
        ),
        ("model=fusionnet target=staple", "was fusionnet.|STAPLE", "encoder|drawn at random"),
        ("loss.jaccard_weight=0 model.outlines=4", "binary cross-entropy.|energy distance", "Jaccard index"),
        ("+model._target_=torch.nn.Identity", "was torch.nn.Identity.", "pretrained encoder|initialised"),
    ],
)
def test_the_prose_follows_the_settings(tmp_path, keys, said, unsaid):
    write_run(tmp_path, run_settings(composed("train", keys.split())).effective() | {"validation": "mean"})
    text = methods(tmp_path, tmp_path)
    assert [words for words in said.split("|") if words not in text] == []
    assert [words for words in unsaid.split("|") if words in text] == []
    assert "run once" in text and "variation between" not in text and "Holm" not in text


def test_the_prose_names_the_methods_that_differ_and_no_image(tmp_path):
    note = "Dropped from training (data.overlap=drop_from_training), 1 images: patient_7"
    for levels in grid(target=["soft", "majority"], seed=[0, 1]):
        about = {"left_out": [note], "data_settings": {"data.overlap": "drop_from_training"}}
        write_run(tmp_path, levels | {"new.key": 5}, n_train=8 + levels["seed"], n_validation=0, **about)
    write_run(tmp_path, {"model": "other"}, imported=True, data_name="other", n_train=0)
    common, differing = methods(tmp_path, tmp_path).split("differed as follows")
    assert (
        "3 methods" in common
        and "the 2 that we trained" in common
        and "8 to 9 images." in common
        and "last epoch" in common
    )
    assert "images were dropped" in common and "new.key=5" in common and "patient_7" not in common + differing
    assert "average outline*: Where an image had several masks, the target was their mean." in differing
    assert "The masks of other were made elsewhere" in differing


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stored", "said", "unsaid"),
    [
        ("0.1.0", "on a square|lesion_agreement 0.1.0|best validation Jaccard", "size of the true mask"),
        ("0.3.0/diagnosis", "a classifier with|balanced accuracy|did best on the validation", "mask|Jaccard"),
        ("0.3.0/attributes", "was pooled with|pooled Jaccard", "annotator|cross-entropy"),
        (
            "0.3.0/synthesis",
            "generator was a pix2pixhd|last epoch",
            "with the pretrained|initialised|interval",
        ),
    ],
)
def test_the_prose_fits_every_task_and_release(tmp_path, stored, said, unsaid):
    text = methods(RELEASED / stored / "study", tmp_path)
    assert [words for words in said.split("|") if words not in text] == []
    assert [words for words in unsaid.split("|") if words in text] == []


@pytest.mark.slow
def test_a_table_made_elsewhere_gets_no_account_of_a_training(tmp_path):
    write_methods(analyzed(score_table(grid(model=["a", "b"], seed=[0, 1, 2])), tmp_path), tmp_path)
    text = (tmp_path / "methods.md").read_text()
    assert "read from a table" in text and "not the choice of test images" in text
    assert "bootstrap" not in text and "were trained with" not in text


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Two built-in losses beside the user's, of which an option was swept."""
    study = tmp_path_factory.mktemp("swept")
    losses = [{}, {"loss": "focal", "loss.options.gamma": 2}, {"loss": "my.own"}]
    for seed, loss in product((0, 1), [*losses, {"loss": "my.own", "loss.floor": 0.8}]):
        folder = write_run(study, loss | {"seed": seed, "new.key": 5, "other.key": 6}, data_name="mine")
        split = {"image_id": list("abc"), "split": ["train", "train", "val"], "n_masks": [1, 4, 9]}
        folder.write_table("split", pd.DataFrame(split).assign(selected=True))
    return study


def test_a_method_is_named_and_described_only_by_what_applies_to_it(swept, tmp_path):
    common, differing = methods(swept, tmp_path).split("differed as follows")
    assert "4 methods: the standard loss; loss focal; loss my.own; loss my.own, loss floor 0.8." in common
    assert "new.key=5, other.key=6." in common and "new.key" not in differing and "gamma=2." in differing
    assert "A training image had 1 to 4 masks, 2.5 on average." in common


def test_the_users_names_reach_the_tables_the_figures_and_the_prose(swept, tmp_path):
    analysis = analyze(load_study(swept), names={"focal": "Lin's", "isic": "Clinic", "mine": "ISIC"})
    tables = study_tables(analysis, {}).values()
    cells = str([table.filter(["Contrast", "Test set", "Configuration", "Run"]).values for table in tables])
    drawn = " ".join(text.get_text() for text in interaction_figure(analysis).findobj(Text))
    for text in cells, drawn:
        assert "Lin's" in text and "Clinic" in text and "focal" not in text and "isic" not in text
    write_methods(analysis, tmp_path)
    assert "data set ISIC." in (tmp_path / "methods.md").read_text()
    with pytest.raises(UserError, match=r"There are: built_in, focal, my.own, 0.8, isic, mine\.$"):
        api.analyze(f"study={swept}", "+names.focl=Focal")


def test_what_one_point_needs_is_said_of_the_least_precise_comparison(swept):
    analysis = analyze(load_study(swept))
    rows = analysis.stated[:2].assign(detectable=[3, 9], seeds_needed=[800, 40], images_needed=[7000, 500])
    rows["df_seeds"] = [1, 4]
    said = reservations(replace(analysis, contrasts=rows))[-1]
    assert "9.00 points" in said and "40 trainings of each method and 500 test images" in said
    assert said.endswith("Another comparison would need 7,000 images.")
    said = reservations(replace(analysis, contrasts=rows.assign(detectable=[3, 107])))[-1]
    assert "107" not in said and "even the largest possible difference" in said and "40 trainings" in said


@pytest.mark.parametrize("n_seeds", [2, 5])
def test_advice_from_two_seeds_is_called_unreliable_where_it_is_given(tmp_path, n_seeds):
    table = score_table(grid(model="ab", seed=range(n_seeds)), spread=0.02)
    advice = reservations(analyzed(table, tmp_path))[-1]
    assert "trainings of each method" in advice
    assert ("only 1 degree of freedom between seeds" in advice) == ("add seeds" in advice) == (n_seeds == 2)


OWN = {"loss": "__main__.mine", "loss.source_digest": "aa"}


@pytest.mark.parametrize(
    ("losses", "names"),
    [
        ([{}, OWN], ["the standard loss", "loss mine"]),
        ([OWN, OWN | {"loss.source_digest": "bb"}], ["loss version aa", "loss version bb"]),
        (
            [{"loss.jaccard_weight": 0.0}, {"loss.jaccard": "per_image", "loss.jaccard_weight": 1.0}, OWN],
            ["loss jaccard weight 0.0", "loss jaccard weight 1.0", "loss mine"],
        ),
    ],
)
def test_a_loss_is_named_by_what_tells_it_from_the_others(tmp_path, losses, names):
    for loss in losses:
        write_run(tmp_path, loss)
    analysis = analyze(load_study(tmp_path))
    assert [method_name(analysis, each) for each in analysis.comparison["configuration"]] == names
    assert "together" not in " ".join(cautions(analysis))
