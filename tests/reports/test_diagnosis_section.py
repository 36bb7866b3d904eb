import pandas as pd

from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.reports.diagnosis import diagnosis_section


def test_pooled_runs_a_tie_an_absent_class_and_names_that_stay_text(tmp_path):
    run = pd.DataFrame(
        {
            "image_id": ["a", "b", "c"],
            "group": "",
            "label": ["<b>$x$", "<b>$x$", "=A1"],
            "p_<b>$x$": [0.75, 0.5, 0.25],
            "p_=A1": [0.25, 0.5, 0.75],
            "p_absent": 0.0,
        }
    )
    section = diagnosis_section(pd.concat([run, run]), tmp_path, "holdout", synthetic=True)
    for text in ("Balanced accuracy is 0.750", "on 3 images", "6 predictions", "No image is of absent"):
        assert text in section
    assert "50% of its 2 images are recognised" in section and "count as a tie" in section
    assert "not for diagnosing patients" in section
    assert "are synthetic" in section
    assert "<b>$x$" not in section
    confusion = read_csv(tmp_path / "tables" / "holdout_confusion.csv")
    assert confusion.to_numpy().tolist() == [
        ["<b>$x$", 2, 0, 0, 2],
        ["=A1", 0, 2, 0, 0],
        ["absent", 0, 0, 0, 0],
    ]
    calibration = read_csv(tmp_path / "tables" / "holdout_calibration.csv")
    assert calibration[["images", "confidence", "accuracy"]].to_numpy().tolist() == [
        [2, 0.5, 0],
        [4, 0.75, 1],
    ]
