import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.study.imported import load_table


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "scores.csv").write_text(text, encoding="utf-8")
        return load_table(tmp_path / "scores.csv", **options)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "model,seed,jaccard\na,0,0.5\na,1,0.625\nnone,0,0.75\n",
        "\ufeffScores\r\nModel;Seed;Jaccard\r\na;0;0,5\r\n;;\r\nA;1,0;0,625\r\nNone;0;0,75\r\n",
        "model,seed,jaccard\na,0,\uff10.5\na.,1,0.625\nNone.,0,0.75\n",
        "model,replicate,jaccard\na,0,50%\na,1,62.5 %\nnone,0,75%\n",
        "model,seed,jaccard\na,0,50\na,1,62.5\nnone,0,75\nnone,1,NA\n",
    ],
)
def test_tables_as_people_save_them(load, text):
    rows = load(text).table[["model", "seed", "jaccard"]].values.tolist()
    assert rows == [["a", "0", 0.5], ["a", "1", 0.625], ["none", "0", 0.75]]


def test_a_column_is_a_factor_only_if_it_is_named(load):
    rows = [f"{lr},{seed},{seed + lr},0.5" for lr in (0.1, 0.2) for seed in (0, 1)]
    results = load("\n".join(["lr,seed,seconds,IoU", *rows]), outcome="IoU", factors=["lr"])
    assert results.settings == ["seed", "lr"]
    assert "Columns not used: seconds" in results.notes[0]


def test_a_level_keeps_its_first_spelling(load):
    rows = load("test_set,seed,jaccard\nPH2 é,0,0.5\nph2 e\u0301,1,0.6\n").table
    assert rows["test_set"].tolist() == ["PH2 é", "PH2 é"]


def test_a_column_added_to_our_table_is_no_factor(load):
    header = "seed,jaccard,augmentation,n_images,run,outcome,format_version,remark\n"
    results = load(header + "0,0.5,flip,9,a,jaccard,1,odd\n1,0.6,none,9,b,jaccard,1,\n")
    assert results.settings == ["seed", "augmentation"]


def test_a_factor_can_be_named(load):
    assert load("Loss name,jaccard\nbce,0.5\ndice,0.6\n", factors=["Loss name"]).settings == [
        "seed",
        "loss_name",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model,iou\na,0.5\n", "no column 'jaccard'"),
        ("model,jaccard\n", "no rows"),
        ("model,jaccard\na,high\n", "'high'"),
        ('model,jaccard\na,"1,204.25"\n', "no separator of thousands"),
        ("model,jaccard\na,0.5\nb,75\nc,80\n", "all in percent"),
        ("model,jaccard\na,0.5\n,0.6\n", "model is empty"),
        ("model,jaccard\na,0.5\na,0.6\n", "several rows for model=a"),
        ("model,jaccard,format_version\na,0.5,3\n", "format version 3"),
    ],
)
def test_a_refusal_names_the_cause(load, text, cause):
    with pytest.raises(UserError, match=cause):
        load(text)
