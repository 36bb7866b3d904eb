"""Tables of scores as people keep them, through `analyze results=`."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from lesion_agreement import api
from lesion_agreement.errors import UserError
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.findings import cautions, findings
from lesion_agreement.study.imported import load_table

pytestmark = pytest.mark.usefixtures("no_figures")

OLD, NEW = np.array([0.71, 0.745, 0.72, 0.735]), np.array([0.76, 0.74, 0.755, 0.75])
PAIRED_P = ttest_rel(NEW, OLD).pvalue


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, lines):
    Path(name).write_text("\n".join(lines), encoding="utf-8")
    return Path(name)


def rows(scale=1, end=""):
    models = {"base": OLD, "wide": NEW}
    return [f"{name},{n},{scale * each[n]:g}{end}" for name, each in models.items() for n in range(4)]


def analysed(*lines, **keys):
    return analyze(load_table(write("r.csv", lines), **keys))


SUMMARIES = [
    *(f"base,{word},0.7275" for word in ("mean", "AVG", "Std. dev.", "median")),
    *("base,Mean ± SD,0.73 ± 0.02", "base,average of 4 seeds,0.7275", "base,mean (n=4),0.7275"),
    *("Average,0,0.735", "Grand total:,,5.9", "Total,12,5.9", "standard deviation,,0.01", ",95% CI,0.01"),
]


@pytest.mark.parametrize(("summary", "counter"), list(zip(SUMMARIES, cycle(["seed", "fold", "run"]))))
def test_a_summary_row_is_no_replicate(summary, counter):
    analysis = analysed(f"model,{counter},jaccard", *rows()[:4], summary, *rows()[4:])
    assert len(analysis.design.runs) == 8
    assert analysis.contrasts["p"].item() == pytest.approx(PAIRED_P)
    assert "summaries of other rows: 1 row" in cautions(analysis)[0]


def test_an_average_is_no_test_set_and_a_remark_marks_no_summary():
    lines = "model,seed,jaccard,test_set,remark", *rows(end=",ph2,mean"), *rows(end=",Average,")
    design = analysed(*lines).design
    assert (design.test_sets, len(design.runs)) == (["ph2"], 8)


@pytest.mark.parametrize(
    ("column", "level", "factors"),
    [("model", "mean_teacher", []), ("model", "average", ["model"]), ("pooling", "mean", ["pooling"])],
)
def test_a_real_level_may_have_such_a_name(column, level, factors):
    lines = (row.replace("wide", level) for row in rows())
    assert len(analysed(f"{column},seed,jaccard", *lines, factors=factors).design.runs) == 8


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["model,seed,hd95", *rows(), "base,Mittelwert,0.7"], "seed holds Mittelwert among numbers"),
        (["model,seed,hd95", *rows(), "base,max,0.7"], "seed holds max among numbers"),
        (["model,seed,hd95", *rows(), "base,base_mean,0.7"], "seed holds base_mean among numbers"),
        (["model,seed,hd95,remark", *rows(end=","), "base,,0.7,mean"], "seed is empty"),
        (["model,fold,hd95", *rows(), "base,0-3,0.7"], "fold holds 0-3 among numbers"),
        (["site,seed,hd95", *rows(), "mean,0,0.7"], "several rows for seed=0.*factors="),
        (["model,seed,hd95", "base,mean,3", "wide,mean,4"], "only summaries"),
        (["model,seed,hd95", "base,0,3%", "base,1,0.04"], "both 3% and 0.04"),
        (["model,seed,hd95", 'base,0,"1,020"', "base,1,990"], "both 1,020 and 990"),
    ],
)
def test_what_could_be_either_is_a_stop(lines, message):
    with pytest.raises(UserError, match=message):
        analysed(*lines, outcome="hd95")


def test_a_distance_keeps_its_unit_and_direction_in_every_output():
    write("r.csv", ["model,seed,hd95", *rows(40)])
    api.analyze("results=r.csv", "outcome=hd95", "output_dir=out")
    assert pd.read_csv("out/results.csv")["hd95"].tolist() == pytest.approx([*40 * OLD, *40 * NEW])
    assert pd.read_csv("out/contrasts.csv")["difference"].item() == pytest.approx(0.95)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "base scored better than wide by 0.950 in HD95." in page
    assert "Lower is better" in page and "in points" not in page


@pytest.mark.parametrize(
    ("name", "better", "difference", "verdict"),
    [
        *((name, None, 0.95, "worse") for name in ("HD95 (mm)", "assd", "val_loss", "dice_loss", "MAE")),
        *((name, None, 0.95, None) for name in ("quality", "normalized_surface_distance", "score")),
        ("psnr", None, 0.95, "better"),
        ("quality", "higher", 0.95, "better"),
        ("quality", "lower", 0.95, "worse"),
        ("hd95", "higher", 0.95, "better"),
    ],
)
def test_the_direction_is_known_or_given_or_left_open(name, better, difference, verdict):
    analysis = analysed(f"model,seed,{name}", *rows(40), outcome=name, better=better)
    assert analysis.design.scores.mean() == pytest.approx(20 * (OLD + NEW).mean())
    assert analysis.contrasts["difference"].item() == pytest.approx(difference)
    alone = analysed(f"model,seed,{name}", "base,0,10", "wide,0,10.95", outcome=name, better=better)
    lead = {"better": "wide scored better", "worse": "base scored better", None: "wide scored higher"}
    assert lead[verdict] in findings(alone)[0]
    assert ("better=higher" in " ".join(cautions(analysis))) == (verdict is None)


@pytest.mark.parametrize("name", ["IoU", "Dice (%)", "val_f1"])
def test_a_share_in_percent_differs_by_points(name):
    analysis = analysed(f"model,seed,{name}", *rows(100), outcome=name)
    assert analysis.design.scores.mean() == pytest.approx((OLD + NEW).mean() / 2)
    assert analysis.contrasts["difference"].item() == pytest.approx(2.375)


@pytest.mark.parametrize("column", ["Fold", "CV fold", "data.fold"])
@pytest.mark.parametrize("seeds", [[0], [0, 1, 2]])
def test_folds_are_the_replicates_and_more_seeds_add_none(column, seeds):
    lines = (row for seed in seeds for row in rows(end=f",{seed}"))
    analysis = analysed(f"model,{column},jaccard,seed", *lines)
    analysis.results.table.to_csv("written.csv", index=False)
    for each in analysis, analyze(load_table(Path("written.csv"))):
        assert each.contrasts[["df", "p"]].to_numpy().tolist() == [[3, pytest.approx(PAIRED_P)]]
        assert "folds of each method" in findings(each)[1]
        assert "share training images" in " ".join(cautions(each))
