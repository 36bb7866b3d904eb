import numpy as np
import pytest

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.results import load_study


def test_scoring_stores_what_the_ceiling_needs(train, lesions, other_lesions, shared_cache, tmp_path):
    overrides = (
        "data.always_hold_out=true",
        f"+test_sets.single={other_lesions}",
        "test_conditionings=[convex_hull]",
    )
    (run,) = train(*overrides)
    pairs = run.read_table("pairs")
    data = load_dataset(DataSettings(root=(lesions,), size=32, mask_size=64), shared_cache)
    held_out, masks = data.images[data.images["image_id"].isin(pairs["image_id"])], data.conditioned("none")
    between = [
        (masks[n] & masks[n + 1]).sum() / (masks[n] | masks[n + 1]).sum() for n in held_out["first_mask"]
    ]
    ceiling = analyze(load_study(tmp_path / "study")).ceiling
    assert set(ceiling.table["test_set"]) == {"holdout"} and not ceiling.lacking
    assert ceiling.table["human"].iloc[0] == pytest.approx(np.mean(between))

    # The way that the report gives to add pairs to an earlier run.
    trained = run.best_checkpoint.stat().st_mtime_ns
    for table in ("pairs", "counts"):
        run.table_path(table).unlink()
    train(*overrides, "test_conditionings=[none]")
    assert run.read_table("pairs").equals(pairs) and run.best_checkpoint.stat().st_mtime_ns == trained
    analysis = analyze(load_study(tmp_path / "study"))
    holdout = analysis.results.table.query("test_set == 'holdout'")
    assert analysis.ceiling.table["model"].iloc[0] == pytest.approx(holdout["jaccard"].item())
