"""What is drawn in the page, from the rows of decisions.csv to masks."""

import csv

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from benchmarks.decision_files import write_decisions
from lesion_agreement.data.decisions.outlines import trace
from lesion_agreement.data.decisions.requests import outline_of
from lesion_agreement.data.decisions.table import Decision, read_decisions
from lesion_agreement.errors import UserError
from tests.review.panel import AS_FOUND, SIDE, bar, photograph, save


def drawing(image_id, width, reviewer="Di", day=1, mask="", origin="drawn", **cells):
    outline, date = trace(bar(width), 1, 1024), f"2027-01-{day:02}T09:00:00.000Z"
    return Decision(image_id, mask, "draw", "", reviewer, date=date, origin=origin, outline=outline, **cells)


def saved(panel, *rows, name="decisions.csv"):
    write_decisions(rows, panel.folder / name)
    return panel.folder / name


def digests(panel, image_id, **keys):
    return " ".join(sorted(mask.short_digest for mask in panel.load(**keys).masks()[image_id]))


def standing(panel, image_id, decisions):
    masks = panel.load(decisions=decisions).masks()[image_id]
    return [
        (outline_of([mask]).any(axis=0).sum(), mask.origin, [row.reviewer for row in mask.rows])
        for mask in masks
    ]


def test_a_drawing_replaces_its_mask_or_all_that_were_shown_and_answers_a_redo(panel):
    whole = drawing("a", 7, mask_digest=digests(panel, "a"))
    table = saved(panel, drawing("007", 9, mask="cy"), Decision("007", "cy", "redo", reviewer="Ed"), whole)
    assert panel.after(table) == AS_FOUND | {"007": [10, 11, 9], "a": [7]}
    assert not panel.load(decisions=table).review.requests


def test_a_study_tells_two_drawings_apart(panel):
    levels = [
        panel.load(decisions=saved(panel, drawing("a", width, mask="bob"))).review.levels for width in (5, 6)
    ]
    assert levels[0] != levels[1]


def test_everybody_may_draw_a_first_mask_and_only_their_latest_counts(panel):
    save(photograph(9), panel.root / "images" / "new.png")
    accepted = [drawing("new", 8, name, origin="accepted_draft") for name in ("Ed", "Flo")]
    first = saved(panel, drawing("new", 5), *accepted, name="1.csv")
    second = saved(panel, drawing("new", 6, day=2), name="2.csv")
    expected = [(8, "accepted_draft", ["Ed", "Flo"]), (6, "drawn", ["Di"])]
    assert standing(panel, "new", [first, second]) == standing(panel, "new", [second, first]) == expected

    withdrawn = saved(panel, Decision("new", "", "", "", "Di", date="2027-01-03"), name="3.csv")
    assert standing(panel, "new", [first, second, withdrawn]) == expected[:1]
    dropped = saved(panel, Decision("new", "", "drop", "", "Gus"), name="4.csv")
    assert "new" not in panel.load(decisions=dropped).masks()
    with pytest.raises(UserError, match="new as a whole: draw in"):
        panel.load(decisions=[first, dropped])


def test_a_mask_that_began_as_a_draft_never_stands_beside_another(panel):
    accepted = drawing("a", 7, origin="accepted_draft", mask_digest=digests(panel, "a"))
    assert panel.after(saved(panel, accepted, Decision("a", "ann", "keep", reviewer="Di")))["a"] == [12]

    first = saved(panel, accepted, name="1.csv")
    mended = drawing("a", 8, day=2, mask_digest=digests(panel, "a", decisions=first))
    tables = [first, saved(panel, mended, name="2.csv")]
    assert standing(panel, "a", tables) == [(8, "corrected_draft", ["Di"])]
    again = accepted._replace(mask_digest=digests(panel, "a", decisions=tables))
    assert panel.after([*tables, saved(panel, again, name="3.csv")])["a"] == [7]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_drawing_lines_up_with_the_full_size_image(panel, orientation):
    lesion = np.zeros((240, 360), bool)
    lesion[30:120, 60:150] = lesion[30:60, 150:330] = True
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    path = save(np.uint8(lesion) * 255, panel.root / "images" / "new.png", exif=tags)
    seen = np.asarray(ImageOps.exif_transpose(Image.open(path)))[::3, ::3] > 0
    table = saved(panel, drawing("new", 1)._replace(outline=trace(seen, 1, 1024)))
    [mask] = panel.load(decisions=table, mask_orientation="stored").masks()["new"]
    assert np.mean(outline_of([mask]) != lesion) < 0.002


def test_a_long_outline_takes_several_cells_and_a_cut_one_is_noticed(panel):
    save(photograph(9, (6 * SIDE, 6 * SIDE)), panel.root / "images" / "new.png")
    speckles = np.random.default_rng(0).random((6 * SIDE, 6 * SIDE)) < 0.1
    row = drawing("new", 1)._replace(outline=trace(speckles, 1, 1024))
    table = saved(panel, drawing("a", 5, mask="bob"), row)
    cells = list(csv.reader(table.read_text().splitlines()))
    assert max(map(len, cells[2])) <= 32_767 < len(row.outline)
    assert read_decisions([table])[1].outline == row.outline
    assert np.array_equal(outline_of(panel.load(decisions=table).masks()["new"]), speckles)
    with pytest.raises(UserError, match=r"line 3: outline is 'M.*cut short"):
        read_decisions([panel.table(*(line[:-1] for line in cells[1:]), columns=cells[0][:-1])])
