"""However a stored file is damaged, the user gets a message that names it, and no traceback."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from lesion_agreement.data.splits.seen import SEEN_FILE, Seen, read_seen
from lesion_agreement.diagnosis.combiners import EnsembleRecord, read_ensemble
from lesion_agreement.errors import UserError
from lesion_agreement.review.rounds import TABLE, _read_round
from lesion_agreement.runs.folder import RunFolder


def with_each_byte_changed(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        yield


def test_a_changed_byte_in_the_sketches_gives_a_message_or_changes_nothing(tmp_path):
    run, masks = RunFolder(tmp_path), np.arange(40, dtype=np.uint8)
    run.write_sketches("holdout", ["a"], masks=masks)
    for _ in with_each_byte_changed(run.sketches("holdout")):
        with suppress(UserError):
            assert run.read_sketches("holdout", "masks")[0].tolist() == masks.tolist()


def test_a_changed_byte_in_the_seen_images_gives_a_message_or_changes_nothing(tmp_path):
    seen, path = Seen.by_name(pd.DataFrame({"image_id": ["a"]})), tmp_path / SEEN_FILE.format("diagnosis")
    path.write_bytes(seen.to_bytes())
    for _ in with_each_byte_changed(path):
        with suppress(UserError):
            assert read_seen(tmp_path, "diagnosis").images.keys.tolist() == seen.images.keys.tolist()


@pytest.mark.parametrize(
    "text", ["", "image_id,digest\na,1\n", "image_id,digest,round,format_version\na,1,1,x\n"]
)
def test_a_damaged_table_of_a_round_is_named(tmp_path, text):
    (path := tmp_path / TABLE).write_text(text)
    with pytest.raises(UserError, match=r"round\.csv is damaged"):
        _read_round(path, pd.DataFrame({"image_id": ["a"], "digest": ["1"]}))


@pytest.mark.parametrize(
    "calibration", [{"scale": [1, 1]}, {"scale": [1], "offset": [0, 0]}, {"scale": [1], "offset": [0]}]
)
def test_an_ensembles_calibration_needs_both_numbers_for_each_class(tmp_path, calibration):
    record = EnsembleRecord(
        method="mean", classes=("a", "b"), checkpoints=["best.ckpt"], calibration=calibration
    )
    (path := tmp_path / "ensemble.json").write_text(record.model_dump_json())
    with pytest.raises(UserError, match="is damaged"):
        read_ensemble(path)
