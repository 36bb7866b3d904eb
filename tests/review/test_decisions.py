import json
import shutil
from hashlib import sha256

import numpy as np
import pytest

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.decisions.lookup import known_images
from lesion_agreement.data.decisions.table import mask_names
from lesion_agreement.errors import UserError
from tests.review.panel import AS_FOUND, SIDE


def test_drop_and_an_unanswered_redo_take_masks_out_and_an_image_goes_with_its_last(panel):
    choices = ("007", 2, "drop"), ("007", 0, "keep"), ("a", 0, "redo"), ("a", 1, "drop")
    assert panel.after(panel.as_the_page(*choices)) == {"007": [10, 11], "a_1": [13]}
    assert panel.after() == AS_FOUND


@pytest.mark.parametrize(
    ("image_id", "mask"),
    [
        *(("007", "masks/cy/007.png"), ("7", "CY"), ("007.png", r"cy\007.png"), ("007", "cy/007")),
    ],
)
def test_a_typed_row_may_name_its_mask_in_any_plain_way(panel, image_id, mask):
    table = panel.table((image_id, mask, " Drop "), ("a", "", ""))
    assert panel.after(table) == AS_FOUND | {"007": [10, 11]}


def test_rows_that_name_nothing_stop_together(panel):
    table = panel.table(("b", "", "drop"), ("a", "cy", "drop"), ("a", "a.png", "drop"))
    with pytest.raises(UserError, match=r"(?s)line 2: drop b \(no such.*line 3.*masks are.*line 4.*any of"):
        panel.after(table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image_id,decision\na,drop", "no column mask"),
        ("image_id,mask,decision\na,,delete", "line 2: decision is 'delete'"),
        ("image_id,mask,decision\n,bob,drop", "image_id is empty"),
        ("image_id,mask,decision,mask_digest\na,,drop,12", "mask_digest is '12'"),
        ("image_id,mask,decision,format_version\na,,drop,3", "format version 3"),
        ("image_id,mask,decision\n007,,drop\na,,redo\na_1,,drop", "leaves no image"),
    ],
)
def test_bad_tables_are_refused(panel, text, message):
    (table := panel.folder / "typed.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        panel.after(table)


def test_a_masks_own_row_goes_before_its_images_unless_that_is_dropped(panel):
    rows = ("007", "", "redo"), ("007", "ann", "keep"), ("a", "", "drop"), ("a", "ann", "keep")
    assert panel.after(panel.table(*rows)) == {"007": [10], "a_1": [13]}
    assert panel.after(panel.table(("a", "", "keep"), ("a", "bob", "drop")))["a"] == [12]


def test_reviewers_add_up_and_their_conflicts_are_named_until_a_last_file_settles_them(panel):
    first = panel.table(("007", "cy", "drop"), ("a", "", "keep"), ("a_1", "", "keep"), name="first.csv")
    second = panel.table(("007", "cy", "drop"), ("a", "bob", "drop"), ("a_1", "", "redo"), name="second.csv")
    with pytest.raises(UserError, match=r"conflict \(2\)") as stop:
        panel.after([first, second])
    assert f"a masks/bob/a.png: keep in {first}, line 3; drop in {second}, line 3" in str(stop.value)

    final = panel.table(("a", "bob", "keep"), name="final.csv")
    with pytest.raises(UserError, match=r"conflict \(1\):\s+a_1 as a whole"):
        panel.after([first, second, final], conflicts="last")
    final = panel.table(("a", "bob", "keep"), ("a_1", "", "keep"), name="final.csv")
    assert panel.after([first, second, final], conflicts="last") == AS_FOUND | {"007": [10, 11]}


def test_the_last_file_may_save_a_mask_of_a_dropped_image_and_an_empty_one_settles_nothing(panel):
    tables = [panel.table(("a", "", "drop"), name="1.csv"), panel.table(("a", "ann", "keep"), name="2.csv")]
    assert panel.after(tables, conflicts="last")["a"] == [12]
    with pytest.raises(UserError, match="conflict"):
        panel.after([*tables, panel.table()], conflicts="last")


def test_masks_of_one_export_are_told_apart(panel):
    def annotation(user, right):
        points = np.array([(6, 8), (right, 8), (right, 24), (6, 24)]) * 100 / SIDE
        region = {"original_width": SIDE, "original_height": SIDE, "value": {"points": points.tolist()}}
        return {"completed_by": user, "result": [region]}

    task = {"data": {"image": "a.png"}, "annotations": [annotation(1, 16), annotation(2, 11)]}
    (export := panel.root / "export.json").write_text(json.dumps([task]))
    root = [panel.root / "images", export]
    assert list(mask_names(panel.load(root=root).before)) == ["export.json#user 1", "export.json#user 2"]
    for name in ("export.json#user 2", "User 2"):
        assert panel.after(panel.table(("a", name, "drop")), root=root) == {"a": [10]}


def test_two_reviewers_in_one_file_conflict_too(panel):
    columns = "image_id", "mask", "decision", "reviewer"
    table = panel.table(("a", "", "keep", "Di"), ("a", "bob", "drop", "Ed"), columns=columns)
    with pytest.raises(UserError, match=r"line 2 \(Di\); drop in .*line 3 \(Ed\)"):
        panel.after(table, conflicts="last")


@pytest.mark.parametrize("position", [1, None])
def test_a_mask_that_changed_since_stops_until_it_is_reviewed_again(panel, position):
    first = panel.as_the_page(("a", position, "drop"), name="first.csv")
    panel.draw("data/masks/bob/a.png", 14)
    with pytest.raises(UserError, match=r"changed or gone since.*\s.*first.csv, line 2"):
        panel.after(first)
    second = panel.as_the_page(("a", 1, "keep"), name="second.csv")
    assert panel.after([first, second])["a"] == ([12, 14] if position else [14])


def test_a_kept_mask_may_change(panel, caplog):
    table = panel.as_the_page(("a", 1, "keep"))
    panel.draw("data/masks/bob/a.png", 14)
    assert panel.after(table)["a"] == [12, 14]
    assert "changed since they were kept" in caplog.text


def test_a_blind_row_finds_one_of_two_equal_masks_and_notices_a_change(panel):
    panel.draw("data/masks/bob/a.png", 12)
    mask = known_images(panel.load().before)["a"].masks[1]
    table = panel.table(("a", mask.codes[0], "drop", mask.short_digest))
    assert list(panel.load(decisions=table).after().masks.query("image_id == 'a'")["annotator"]) == ["ann"]
    for annotator in ("ann", "bob"):
        panel.draw(f"data/masks/{annotator}/a.png", 9)
    with pytest.raises(UserError, match="changed or gone"):
        panel.after(table)


def test_a_blind_row_of_version_1_finds_one_of_two_equal_masks(panel):
    panel.draw("data/masks/bob/a.png", 12)
    image, mask = (file_digest(panel.root / name) for name in ("images/a.png", "masks/bob/a.png"))
    code = sha256(repr(("a", "bob", mask, "a.png", image, 0)).encode()).hexdigest()[:8]
    table = panel.table(("a", f"blind-{code}", "drop", f"m{mask[:12]}"))
    assert list(panel.load(decisions=table).after().masks.query("image_id == 'a'")["annotator"]) == ["ann"]


def test_a_decision_follows_its_mask_to_another_place_and_size(panel):
    table = panel.as_the_page(("007", 2, "drop"))
    moved = shutil.move(panel.root, panel.folder / "moved")
    (moved / "masks" / "cy").rename(moved / "masks" / "al")
    assert panel.after(table, root=moved, mask_size=64)["007"] == [20, 22]


def test_decisions_on_what_other_keys_leave_out_are_passed_over(panel):
    table = panel.table(("007", "cy", "drop"), ("a", "bob", "drop"), ("a_1", "", "drop"))
    assert panel.after(table, annotator="bob") == {"007": [11]}
    assert panel.after(table, min_masks=2) == {"007": [10, 11], "a": [12]}
    saved = panel.as_the_page(("a_1", None, "drop"), ("a", 1, "drop"))
    assert panel.after(saved, ignore="a_1.png") == {"007": [10, 11, 3], "a": [12]}
    with pytest.raises(UserError, match="root that was reviewed"):
        panel.after(saved, ignore=["a_1.png", "a.png"])


def test_an_image_that_was_dropped_under_a_filter_goes_whole(panel):
    table = panel.as_the_page(("007", None, "drop"), ("a", None, "redo"), annotator="bob")
    assert panel.after(table) == {"a": [12], "a_1": [13]}


def test_a_table_of_decisions_among_the_data_is_no_manifest(panel):
    table = panel.as_the_page(("a", 1, "drop"), name="data/decisions.csv")
    assert panel.after() == AS_FOUND
    assert panel.after(table)["a"] == [12]
