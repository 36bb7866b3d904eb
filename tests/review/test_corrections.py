import json
import shutil
from xml.etree.ElementTree import parse

import numpy as np
import pytest
from PIL import Image, ImageOps

from lesion_agreement.errors import UserError
from lesion_agreement.pixels.reading import read_mask
from tests.review.panel import AS_FOUND, SIDE, bar, photograph, save

REDO = ("007", 2, "redo"), ("a", None, "redo"), ("a_1", 0, "redo")


def drawn_in_label_studio(folder, target, widths, user=1):
    """An export in which each task has a polygon of its width, or for None the prediction as it was."""
    tasks = json.loads((folder / "tasks.json").read_text())
    for task, width in zip(tasks, widths, strict=True):
        [region] = task["predictions"][0]["result"]
        if width:
            corners = np.array([(6, 8), (6 + width, 8), (6 + width, 24), (6, 24)]) * 100 / SIDE
            region = region | {"value": {"points": corners.tolist(), "polygonlabels": ["lesion"]}}
        task["annotations"] = [{"completed_by": user, "result": [region]}]
    target.write_text(json.dumps(tasks))
    return target


def drawn_in_cvat(folder, target, widths):
    tree = parse(folder / "annotations.xml")
    for image, width in zip(tree.findall("image"), widths, strict=True):
        if width:
            image.find("mask").attrib |= {"rle": f"0, {16 * width}", "width": str(width)}
    tree.write(target := target.with_suffix(".xml"))
    return target


def painted(folder, target, widths):
    target = shutil.copytree(folder / "masks", target.with_suffix(""))
    for path, width in zip(sorted(target.iterdir()), widths, strict=True):
        if width:
            save(bar(width), path)
    return target


DRAW = {"label_studio": drawn_in_label_studio, "cvat": drawn_in_cvat, "png": painted}


def in_order(tool, widths):
    """The widths for 007, a and a_1, in the order in which the tool lists them."""
    return widths if tool == "label_studio" else [widths[at] for at in (0, 2, 1)]


@pytest.mark.parametrize("tool", DRAW)
def test_a_correction_replaces_what_it_answers_and_an_untouched_one_answers_nothing(panel, tool, caplog):
    table = panel.as_the_page(*REDO)
    folder = panel.export(tool, decisions=table)
    back = DRAW[tool](folder, panel.folder / "back.json", in_order(tool, [9, 14, None]))
    assert panel.after(table, back) == {"007": [10, 11, 9], "a": [14]}
    assert "came back unchanged, and still wait to be redrawn: a_1" in caplog.text
    assert panel.after(None, back) == {"007": [10, 11, 9], "a": [14], "a_1": [13]}
    assert panel.after(table, back, annotator="cy") == {"007": [9]}
    annotators = panel.load(decisions=table, corrections=back).after().masks["annotator"]
    assert list(annotators) == ["ann", "bob", "cy corrected", "corrected"]
    left = panel.export(tool, "again", decisions=table, corrections=back)
    assert [path.name[:8] for path in (left / "images").iterdir()] == ["a_1_redo"]


def test_cvats_mask_export_has_a_blank_where_nothing_was_drawn(panel):
    table = panel.as_the_page(*REDO)
    images = sorted((panel.export("cvat", decisions=table) / "images").iterdir())
    for image, width in zip(images, in_order("cvat", [9, 0, 13]), strict=True):
        for kind in ("SegmentationClass", "SegmentationObject"):
            save(bar(width)[..., None] * np.uint8([0, 229, 255]), panel.folder / "back" / kind / image.name)
    (panel.folder / "back" / "labelmap.txt").write_text("background:0,0,0::\nlesion:0,229,255::\n")
    assert panel.after(table, panel.folder / "back") == {"007": [10, 11, 9]}


@pytest.mark.parametrize(("pixel", "is_answer"), [((8, 10), False), ((15, 10), True), ((2, 2), True)])
def test_a_stray_pixel_on_the_edge_is_no_correction(panel, pixel, is_answer):
    mask = bar(13)
    mask[pixel] ^= True
    back = save(mask, panel.folder / "back" / "a_1.png")
    assert ("a_1" in panel.after(panel.table(("a_1", "", "redo")), back)) == is_answer


def test_a_second_round_answers_the_corrections_of_the_first(panel):
    first = panel.as_the_page(*REDO, name="first.csv")
    one = drawn_in_label_studio(
        panel.export("label_studio", decisions=first), panel.folder / "1.json", [9, 14, 15]
    )
    choices = ("007", None, "redo"), ("007", 0, "keep"), ("a", 0, "drop"), ("a_1", 0, "redo")
    both = [first, panel.as_the_page(*choices, name="second.csv", decisions=first, corrections=one)]
    assert panel.after(both, one) == {"007": [10]}

    folder = panel.export("label_studio", decisions=both, corrections=one)
    two = drawn_in_label_studio(folder, panel.folder / "2.json", [16, 17])
    expected = {"007": [10, 16], "a_1": [17]}
    assert panel.after(both, [one, two]) == expected
    # One project for both rounds gives one export with all tasks.
    (whole := panel.folder / "all.json").write_text(f"{one.read_text()[:-1]},{two.read_text()[1:]}")
    assert panel.after(both, whole) == panel.after(both, [one, whole]) == expected
    with pytest.raises(UserError, match="second round needs the corrections of the first"):
        panel.after(first, two)


def test_a_second_round_in_plain_folders(panel):
    first, one = panel.table(("a", "bob", "redo"), name="first.csv"), panel.draw("one/a.png", 9)
    second = panel.as_the_page(("a", 1, "redo"), decisions=first, corrections=one)
    assert panel.after([first, second], [one, panel.draw("two/a.png", 8)])["a"] == [12, 8]


@pytest.mark.parametrize(
    "name", ["a.png", "a_mask.png", "mask_a.png", "a_v2.png", "bob/a.png", "masks/A.PNG", "a/mask.png"]
)
def test_a_plain_file_answers_its_images_only_redo(panel, name):
    save(photograph(1), panel.folder / "fixed" / "images" / "a.png")
    fixed = panel.draw(f"fixed/{name}", 9)
    assert panel.after(panel.table(("a", "bob", "redo")), fixed) == AS_FOUND | {"a": [12, 9]}


def test_without_a_decision_a_file_replaces_the_mask_that_it_names_or_the_only_one(panel):
    fixed = shutil.copytree(panel.root / "masks", panel.folder / "fixed")
    panel.draw("fixed/bob/007.png", 9)
    assert panel.after(None, fixed) == AS_FOUND | {"007": [10, 9, 3]}
    assert panel.after(None, panel.draw("one/a_1_mask.png", 8)) == AS_FOUND | {"a_1": [8]}
    assert panel.after(None, panel.draw("two/a_ann.png", 8)) == AS_FOUND | {"a": [8, 4]}
    with pytest.raises(UserError, match=r"(?s)do not say which mask.*a has masks/ann/a.png, masks/bob/a.png"):
        panel.after(None, panel.draw("three/a.png", 8))


def test_keep_and_drop_go_before_a_correction(panel, caplog):
    panel.draw("fixed/bob/a.png", 9)
    table = panel.table(("a", "", "keep"), ("a_1", "", "drop"))
    assert panel.after(table, panel.draw("fixed/a_1.png", 9)) == {"007": [10, 11, 3], "a": [12, 4]}
    assert "not used, as the decision is keep or drop, not redo: a, a_1" in caplog.text


def test_two_corrections_of_one_mask_conflict(panel):
    roots = panel.draw("one/a_1.png", 9), panel.draw("two/a_1.png", 8)
    with pytest.raises(UserError, match=r"two different corrections \(1\):\s+a_1 .*one.* and .*two"):
        panel.after(None, roots)
    assert panel.after(None, roots, conflicts="last")["a_1"] == [8]


def test_a_correction_of_a_mask_that_changed_since_stops(panel):
    folder = panel.export("png", decisions=panel.table(("a", "bob", "redo")))
    back = painted(folder, panel.folder / "back", [9])
    panel.draw("data/masks/bob/a.png", 5)
    with pytest.raises(UserError, match="changed or gone since the export"):
        panel.after(None, back)


def test_corrections_that_cannot_be_used_stop(panel):
    (panel.folder / "export.zip").write_bytes(b"")
    save(np.ones((10, 40), bool), panel.folder / "shape" / "a_1.png")
    for root, message in (
        (panel.folder / "absent", "does not exist"),
        (panel.folder / "export.zip", "once it is unpacked"),
        (panel.draw("other/b.png", 9), "named after no image"),
        (panel.folder / "shape", "another shape than its image"),
        (panel.root / "masks" / "cy", "lies within data.root"),
    ):
        with pytest.raises(UserError, match=message):
            panel.after(None, root)
    panel.draw("data/fixed/a_1.png", 9)
    assert panel.after(None, panel.root / "fixed", ignore="fixed")["a_1"] == [9]
    assert panel.after(None, panel.root / ".." / panel.draw("beside/a_1.png", 8).name, ignore="fixed")[
        "a_1"
    ] == [8]


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_tagged_image_is_exported_upright_and_its_correction_is_turned_back(panel, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    root, stored = panel.folder / "phone", np.pad(bar(9), ((0, 0), (0, 16)))
    path = save(photograph(0, (48, SIDE)), root / "images" / "x.jpg", exif=exif, quality=95)
    save(stored, root / "masks" / "x.png")
    keys = {"root": root, "mask_orientation": "stored", "decisions": panel.table(("x", "", "redo"))}
    folder = panel.export("png", **keys)
    [image], [mask] = (list((folder / name).iterdir()) for name in ("images", "masks"))
    shown = np.asarray(ImageOps.exif_transpose(Image.open(path)), int)
    assert np.abs(np.asarray(Image.open(image)) - shown).mean() < 3 and not Image.open(image).getexif()
    turns = {3: 2, 6: -1}[orientation]
    assert np.array_equal(np.asarray(Image.open(mask)) > 0, np.rot90(stored, turns))

    wanted = np.roll(stored, 5, axis=1)
    back = save(np.rot90(wanted, turns), panel.folder / "back" / mask.name)
    [source] = panel.load(**keys, corrections=back).after().mask_cache.sources
    assert np.array_equal(read_mask(source).lesion, wanted)


def test_an_image_without_a_mask_is_exported_apart_and_comes_back_as_data(panel):
    save(photograph(9), panel.root / "images" / "new.png")
    folder = panel.export("png", decisions=panel.table(("new", "", "redo"), ("a", "bob", "redo")))
    assert [path.name for path in folder.with_name("png_new").glob("*/*")] == ["new.png"] * 2
    assert len(list(folder.glob("*/*"))) == 2


def test_an_export_needs_something_to_redraw_and_follows_the_annotator_filter(panel):
    with pytest.raises(UserError, match="decisions=FILE"):
        panel.export("cvat")
    with pytest.raises(UserError, match="Nothing waits"):
        panel.export("cvat", decisions=panel.table(("a", "", "drop")))
    folder = panel.export("cvat", decisions=panel.as_the_page(*REDO), annotator="cy")
    assert [path.name[:8] for path in (folder / "images").iterdir()] == ["007_redo"]
