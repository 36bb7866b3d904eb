"""`export` on data that needs no drafts, and the audit's manifest after a review."""

from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from benchmarks.decision_files import write_decisions
from lesion_agreement import api
from lesion_agreement.data.decisions.outlines import trace
from lesion_agreement.data.decisions.table import Decision
from tests.review.panel import bar, photograph, save, widths


@pytest.fixture
def keys(panel):
    return f"data.root={panel.root}", f"cache_dir={panel.cache}", "data.size=32", "data.mask_size=32"


@pytest.fixture
def export(panel, keys):
    def export(*more):
        folder = api.export(*keys, f"output_dir={panel.folder / 'finished'}", *more)
        table = pd.read_csv(folder / "manifest.csv", dtype=str, keep_default_na=False).set_index("id")
        return table, api.load_dataset(*keys, f"data.root={folder}"), (folder / "datasheet.md").read_text()

    return export


def drawing(image_id, mask, reviewer, origin="drawn", orientation=1):
    date, outline = "2026-05-04T10:00:00.000Z", trace(mask, orientation, 1024)
    return Decision(image_id, "", "draw", reviewer=reviewer, date=date, origin=origin, outline=outline)


def test_each_image_gets_one_mask_and_no_file_of_the_data_changes(panel, export):
    files = {path: path.read_bytes() for path in panel.root.rglob("*.png")}
    table, data, sheet = export()
    assert widths(data) == {"007": [10], "a": [8], "a_1": [13]}  # of 3, 10 and 11; of 4 and 12
    assert table["origin"].tolist() == ["consensus", "consensus", "annotator"]
    assert table["mask_people"].tolist() == ["ann; bob; cy", "ann; bob", "ann"]
    for row in table.itertuples():
        assert row.mask == f"masks/{row.Index}_segmentation.png"
        assert sha256((panel.folder / "finished" / row.mask).read_bytes()).hexdigest() == row.mask_sha256
    assert data.metadata().empty
    dice = (np.mean([20 / 21, 6 / 13, 6 / 14]) + 8 / 16) / 2
    assert "On the 2 images" in sheet and f"the mean Dice {dice:.3f}" in sheet
    assert files == {path: path.read_bytes() for path in panel.root.rglob("*.png")}


def test_a_mask_that_began_as_a_draft_is_in_no_agreement(panel, export):
    for seed, name in enumerate(["both", "mixed", "own"], start=5):
        save(photograph(seed), panel.root / f"images/{name}.png")
    rows = [
        *(drawing("both", bar(6), "di", "accepted_draft"), drawing("both", bar(10), "ed", "corrected_draft")),
        *(drawing("mixed", bar(6), "di", "accepted_draft"), drawing("mixed", bar(15), "ed")),
        *(drawing("own", bar(6), "di"), drawing("own", bar(10), "ed")),
    ]
    write_decisions(rows, saved := panel.folder / "decisions.csv")
    table, data, sheet = export(f"data.decisions={saved}")
    assert table["origin"]["both":].tolist() == ["corrected_draft", "drawn", "consensus"]
    assert [widths(data)[name] for name in table.index[3:]] == [[8], [15], [8]]
    assert table.loc["both", ["mask_people", "mask_date"]].tolist() == ["di; ed", "2026-05-04"]
    assert "On the 3 images" in sheet and "Reviewers saw the drafts" in sheet


def test_masks_that_do_not_overlap_give_no_empty_truth(panel, export, caplog):
    save(np.roll(bar(4), 18, axis=1), panel.root / "masks/bob/a.png")
    table, _, sheet = export()
    assert table.index.tolist() == ["007", "a_1"]
    assert "do not overlap: a." in caplog.text and "The masks of 1 do not" in sheet


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_mask_fits_its_turned_photograph_at_full_size(panel, export, orientation):
    tags, lesion = Image.Exif(), np.zeros((64, 96), bool)
    tags[ExifTags.Base.Orientation], lesion[8:24, 12:42] = orientation, True
    save(photograph(9, (96, 64)), panel.root / "images/turned.jpg", exif=tags)
    write_decisions(
        [drawing("turned", lesion[::2, ::2], "di", orientation=orientation)], panel.folder / "d.csv"
    )
    _, data, _ = export(f"data.decisions={panel.folder / 'd.csv'}")
    written = np.asarray(Image.open(panel.folder / "finished/masks/turned_segmentation.png")) > 0
    assert (written ^ lesion).sum() <= 8  # a traced outline cuts the corners
    assert (data.conditioned("none")[3] ^ lesion[::2, ::3]).sum() <= 4


def test_the_audits_manifest_is_of_the_reviewed_data(panel, keys):
    decisions = panel.table(("007", "cy", "drop", ""), ("a", "bob", "redo", ""), ("a_1", "", "drop", ""))
    review = f"data.decisions={decisions}", f"data.corrections={panel.draw('back/a.png', 14)}"
    folder = api.audit(*keys, *review, f"output_dir={panel.folder / 'audit'}", "report=false").folder
    after = api.load_dataset(*keys, f"data.root={folder / 'manifest.csv'}")
    assert widths(after) == {"007": [10, 11], "a": [12, 14]}
