import pandas as pd
import pytest

from lesion_agreement.evaluate import evaluate
from lesion_agreement.scoring.settings import EvaluateSettings
from tests.scoring.mask_files import box, grey, save_all


def test_annotators_and_the_model_meet_the_same_remaining_masks(tmp_path):
    save_all(tmp_path / "truth" / "masks" / "first", grey(box(height=20)))
    save_all(tmp_path / "truth" / "masks" / "second", grey(box(height=10)).repeat(2, 0).repeat(2, 1))
    save_all(tmp_path / "model", grey(box(height=15)))
    keys = {"predictions": tmp_path / "model", "output_dir": tmp_path / "out", "report": False}

    ceiling = evaluate(EvaluateSettings(**keys, data={"root": tmp_path / "truth"}))["ceiling"]
    assert (ceiling["human"], ceiling["model"]) == pytest.approx((0.5, (15 / 20 + 10 / 15) / 2))
    table = pd.read_csv(tmp_path / "out" / "ceiling.csv", index_col="annotator")
    assert table.loc["first", "model"] == pytest.approx(10 / 15)

    alone = evaluate(EvaluateSettings(**keys, data={"root": tmp_path / "truth", "annotator": "first"}))
    assert "ceiling" not in alone
    assert not (tmp_path / "out" / "ceiling.csv").exists()
