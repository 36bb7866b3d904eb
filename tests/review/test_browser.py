"""The page in Chromium, opened from disk, and used through its keys and buttons."""

import csv
import json
import os
import shutil
import signal
from contextlib import suppress

import pytest
from PIL import Image
from playwright.sync_api import Error, expect

from benchmarks.browser import LAUNCH
from lesion_agreement import api
from lesion_agreement.data.decisions.table import mask_names, read_decisions, short_digest
from tests.review.pages import ANNOTATORS, MARKUP, held_by, rectangle, write_data, write_page


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("review") / "lesions")


@pytest.fixture(scope="module")
def file(root):
    masks = root.parent / "predicted"
    masks.mkdir()
    Image.fromarray(rectangle(110)).save(masks / "c.png")
    return write_page(root, root.parent / "page", f"predictions={masks}")


@pytest.fixture
def open_tab(tab_of, file):
    return lambda file=file, **options: tab_of(file, **options)


def test_decisions_by_keyboard_reach_the_packages_reader(open_tab, root):
    tab = open_tab()
    tab["#reviewer"].fill("Dr Ödön")
    tab.press("Enter 3")
    tab.note("too wide")
    tab.press("d 0 k", shows="-2+3")
    tab.press("r Enter 1 k k", shows="d")  # the last open mask leads on
    tab.press("ArrowRight ArrowRight", shows="bare")
    tab[".whole"].get_by_role("button", name="Drop").dblclick()  # counts once
    expect(tab["#reviewed"]).to_have_text("4 of 6 images reviewed")
    expect(tab["#unsaved"]).to_have_text("6 unsaved changes")
    tab.press("j", shows="d")
    saved = tab.save()
    rows = read_decisions([saved])
    assert [row[:5] for row in rows] == [
        (*row, "Dr Ödön")
        for row in [
            ("007", "", "keep", ""),
            ("007", "bob/2.png", "drop", "too wide"),
            ("-2+3", "", "redo", ""),
            ("c", "alice/0.png", "keep", ""),
            ("c", "bob/0.png", "keep", ""),
            ("bare", "", "drop", ""),
        ]
    ]
    data = api.load_dataset(f"data.root={root}", f"cache_dir={root.parent / 'cache'}", "data.min_masks=2")
    short = data.masks["digest"].map(short_digest)
    digests = dict(zip(mask_names(data), short, strict=True))
    digests |= dict(short.sort_values().groupby(data.masks["image_id"]).agg(" ".join))
    assert [row.mask_digest for row in rows] == [digests.get(row.mask or row.image_id, "") for row in rows]

    tab.reload("d")
    assert tab.dialogs == [], "saved work needs no warning"
    tab.press("?")
    tab["#clear"].click()
    expect(tab["#reviewed"]).to_contain_text("0 of 6")
    tab.load(saved.read_bytes(), "Loaded 6 rows")
    expect(tab["#unsaved"]).to_have_text("All saved")
    assert tab.save().read_bytes() == saved.read_bytes()


def test_the_reason_for_a_redo_goes_into_the_note_and_decides_nothing(open_tab):
    tab = open_tab()
    for _ in range(2):  # the key is held
        tab.page.keyboard.down("r")
    tab.page.keyboard.up("r")
    tab.page.keyboard.type("too dark")
    tab.press("Enter", shows="-2+3")
    tab.press("r Escape")
    tab.note("stays")
    tab.shows("-2+3")
    rows = [row[:4] for row in read_decisions([tab.save()])]
    assert rows == [("007", "", "redo", "too dark"), ("-2+3", "", "redo", "stays")]


def test_a_reload_warns_and_loses_neither_work_nor_undo(open_tab):
    tab = open_tab()
    tab.press("k d a")
    tab.note("first")
    tab.press("r Enter")
    tab.reload("d")
    assert tab.dialogs == ["beforeunload"]
    expect(tab["#unsaved"]).to_have_text("3 unsaved changes")
    expect(tab["#toggle-disputed"]).to_have_attribute("aria-pressed", "true")
    tab.press("u", shows="c")
    expect(tab["#note"]).to_have_value("first")
    tab.press("Control+z")
    expect(tab["#note"]).to_have_value("")
    tab.press("u u u", shows="007")
    expect(tab["#undo"]).to_be_disabled()
    tab.press("Shift+U Shift+U x u", shows="-2+3")
    tab.reload("-2+3")
    assert tab.decided() == [("007", "", "keep"), ("-2+3", "", "drop")]


def test_a_note_does_not_linger_while_the_next_image_loads(open_tab):
    tab = open_tab()
    tab.note("first")
    pressed = "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'k', bubbles: true}))"
    assert tab["#note"].evaluate(f"note => ({pressed}, note.value)") == ""


def test_a_killed_browser_loses_nothing(chromium, open_tab, tmp_path):
    context = chromium.launch_persistent_context(tmp_path, **LAUNCH)
    processes = context.browser.new_browser_cdp_session()
    tab = open_tab(context=context)
    tab.press("k d")
    tab.note("half a thought")
    tab.page.evaluate("review.storage.read()")  # comes after the writes, some milliseconds after the key
    for process in processes.send("SystemInfo.getProcessInfo")["processInfo"]:
        with suppress(ProcessLookupError):
            os.kill(process["id"], signal.SIGKILL)
    with suppress(Error):
        context.close()

    with chromium.launch_persistent_context(tmp_path, **LAUNCH) as context:
        tab = open_tab(context=context)
        tab.shows("c")
        expect(tab["#note"]).to_have_value("half a thought")
        assert tab.decided() == [("007", "", "keep"), ("-2+3", "", "drop")]


def test_each_copy_of_a_page_has_its_own_work_and_may_take_over_anothers(open_tab, root, file, tmp_path):
    first, again = open_tab(), open_tab()
    again.press("d", shows="-2+3")
    first.page.evaluate("dispatchEvent(new Event('focus'))")  # a browser without a window sends none
    expect(first["#reviewed"]).to_contain_text("1 of 6")

    moved = open_tab(shutil.copy(file, tmp_path / "moved.html"))
    expect(moved["#notice"]).to_contain_text(f"another copy of this page, {file}")
    expect(moved["#reviewed"]).to_contain_text("0 of 6")
    moved["#notice-action"].click()
    moved.press("k", shows="c")
    moved.reload("c")
    expect(moved["#reviewed"]).to_contain_text("2 of 6")
    moved.press("?")
    moved["#clear"].click()

    changed = shutil.copytree(root, tmp_path / root.name)
    Image.fromarray(rectangle(70)).save(changed / "bob" / "0.png")
    network = f"predictions={root.parent / 'predicted'}"
    open_tab(write_page(root, tmp_path / "page", network)).press("k")
    expect(open_tab(write_page(root, tmp_path / "page", network))["#reviewed"]).to_contain_text("1 of 6")
    for data, *keys in [changed, network], [root, network, "reviewer=Ann"], [root]:
        other = open_tab(write_page(data, tmp_path / "page", *keys))
        expect(other["#reviewed"]).to_contain_text("0 of 6")
        other.press("r")
    first.reload("-2+3")
    assert first.decided() == [("007", "", "drop")]


@pytest.mark.parametrize("state", ["full", "forbidden"])
def test_without_storage_the_page_warns_and_still_saves(state, chromium, open_tab, tmp_path):
    if state == "forbidden":
        (tmp_path / "Default").mkdir()
        no_site_data = {"profile": {"default_content_setting_values": {"cookies": 2}}}
        (tmp_path / "Default" / "Preferences").write_text(json.dumps(no_site_data))
    with chromium.launch_persistent_context(tmp_path, **LAUNCH) as context:
        if state == "full":
            quota = {"origin": "file:///", "quotaSize": 1}
            context.new_cdp_session(context.pages[0]).send("Storage.overrideQuotaForOrigin", quota)
        tab = open_tab(context=context)
        tab.press("k d r Enter u", shows="c")
        expect(tab["#not-stored"]).to_be_visible()
        tab.page.evaluate("review.catchUp()")
        assert tab.decided() == [("007", "", "keep"), ("-2+3", "", "drop")]


def test_users_text_stays_text(open_tab):
    notes = [f'=SUM(A1);"a",\n{MARKUP} ü🙂', "'+1", "@x\t|", "'quoted'"]
    tab = open_tab()
    tab["#reviewer"].fill("-me")
    tab.press("Enter")
    expect(tab[".mask b"]).to_have_text(sorted(ANNOTATORS))
    for note in notes:
        tab.note(note)
        tab.press("k")
    tab[".row"].nth(1).click()
    expect(tab["#metadata dd"]).to_have_text(MARKUP)
    saved = tab.save()
    assert [(row.note, row.reviewer) for row in read_decisions([saved])] == [(note, "-me") for note in notes]
    with saved.open(encoding="utf-8-sig", newline="") as text:
        assert not [cell for row in csv.reader(text) for cell in row if cell.startswith(tuple("=+-@"))]
    tab.load(f"image_id,mask,decision\nc,,{MARKUP}", MARKUP)
    tab.press("u " * 8)
    tab.load(saved.read_bytes(), "4 are older than")
    assert tab.decided() == []
    tab.press("?")
    tab["#clear"].click()
    tab.load(saved.read_bytes(), "Loaded 4 rows")
    expect(tab[".whole"]).to_contain_text(notes[0])
    assert tab.save().read_bytes() == saved.read_bytes()
    assert (tab["img"].count(), tab.dialogs) == (0, [])


def test_filters_choose_the_images_to_step_through(open_tab):
    tab = open_tab()
    tab.page.get_by_label("Decision").select_option("Decision: undecided")
    tab.page.get_by_label("Annotator").select_option("Annotator: alice")
    tab["summary"].click()
    tab.page.get_by_label("site").select_option("site: arm")
    assert tab.listed() == ["007", "c", "single"]
    tab.press("d", shows="c")
    tab.press("ArrowLeft", shows="007")
    assert tab.decided() == [("007", "alice/2.png", "drop")], "the others' masks are not meant"
    tab.reload("c")
    assert tab.listed() == ["c", "single"]
    tab["#search"].fill("nothing")
    tab.press("Enter k 1 n")
    expect(tab["#no-picture"]).to_have_text("No image passes the filters.")
    tab["#search"].fill("")
    tab.page.get_by_label("Decision").select_option("Decision: drop")
    assert tab.listed() == ["007"]
    tab.page.get_by_label("Annotator").select_option("Annotator: bob")
    assert tab.listed() == []
    tab.page.get_by_label("Decision").select_option("Decision: undecided")
    assert tab.listed() == ["007", "c"]


def test_outlines_lie_on_the_image_in_its_shape_and_keep_their_colours(open_tab):
    tab = open_tab()
    assert tab.drawn("photo").getchannel("A").crop((0, 1, 480, 239)).getextrema() == (255, 255)
    assert tab["#photo"].evaluate("c => c.getContext('2d').getImageData(200, 20, 1, 1).data[3]") == 0
    carol, alice, bob = colors = [tab.outline_at(x) for x in (44, 40, 100)]
    assert len({*colors, None}) == 4
    tab.press("ArrowRight ArrowRight", shows="c")
    assert [tab.outline_at(x) for x in (40, 60, 70, 80, 110)] == [None, alice, None, bob, (1, 1, 1)]
    tab.press("a")
    assert [bool(tab.outline_at(x)) for x in (10, 40, 70, 95, 115)] == [False, False, True, True, False]
    tab.press("m")
    assert [bool(tab.outline_at(x)) for x in (40, 70, 95, 110)] == [False, True, False, False]
    tab.press("Shift+Digit1")
    assert [tab.outline_at(x) for x in (60, 70, 80)] == [None, None, bob]
    tab.press("ArrowRight a", shows="d")
    assert [tab.outline_at(x) for x in (60, 64)] == [bob, carol]
    tab.press("+")  # by 1.4, about x=60
    assert [bool(tab.outline_at(x)) for x in (4, 20)] == [True, False]
    tab.page.mouse.move(500, 300)
    tab.page.mouse.down()
    tab.page.mouse.move(900, 300)  # as far as the image's edge
    assert [bool(tab.outline_at(x)) for x in (4, 28)] == [False, True]
    tab.press("f")
    assert tab.outline_at(20)
    tab.press("o")
    assert tab.drawn().getbbox() is None


def test_blind_decisions_find_their_masks(open_tab, root, tmp_path):
    named, blind = open_tab(), open_tab(write_page(root, tmp_path, "blind=true"))
    named.press("b")
    blind.press("b")
    for tab in named, blind:
        shown = tab.page.evaluate(
            "document.body.innerText + [...document.querySelectorAll('[title]')].map(e => e.title)"
        )
        assert not [word for word in ("alice", "bob", "carol", "kappa", "odd", "arm") if word in shown]
    assert named.drawn() == blind.drawn()
    blind[".mask"].filter(has_text="33%").get_by_role("button", name="Drop").click()
    named.load(blind.save().read_bytes(), "Loaded 1 row")
    expect(named[".mask"].filter(has_text="33%")).to_contain_text("drop")
    blind.load(named.save().read_bytes(), "Loaded 1 row")

    blind.press("ArrowRight", shows="-2+3")
    blind[".mask"].filter(has_text="the same as").get_by_role("button", name="Drop").click()
    saved = blind.save()
    named.load(saved.read_bytes(), "Loaded 2 rows")
    named.press("b")
    dropped = set()
    for image_id in "007", "-2+3":
        named.shows(image_id)
        card = named[".mask"].filter(has=named[".opinion"])
        dropped.add(card.locator(".title b").get_attribute("title").rpartition(" ")[2])
        named.press("ArrowRight")
    assert dropped - {"bob/2.png"} in ({"alice/3.png"}, {"bob/3.png"})
    before, after = (
        {
            mask["name"]
            for image in held_by(write_page(root, tmp_path, *keys))[0]["images"]
            for mask in image["masks"]
        }
        for keys in ([], [f"data.decisions={saved}"])
    )
    assert before - after == dropped


def test_a_page_with_codes_and_one_with_names_read_each_others_decisions(open_tab, root, tmp_path):
    named, coded = open_tab(), open_tab(write_page(root, tmp_path, "names=false"))
    coded.press("3 d 0 k ArrowRight ArrowRight ArrowRight ArrowRight r Escape")
    saved = coded.save()
    assert not [name for name in ("007,", "bare", "bob", ".png") if name in saved.read_text("utf-8")]
    named.load(saved.read_bytes(), "Loaded 3 rows")
    assert named[".row .verdict"].all_text_contents() == ["keep", "drop", "redo"]
    expect(named[".mask"].filter(has_text="bob")).to_contain_text("drop")
    keys = f"data.root={root}", f"cache_dir={root.parent / 'cache'}", "data.min_masks=2"
    assert "bob/2.png" not in set(mask_names(api.load_dataset(*keys, f"data.decisions={saved}")))

    named.press("ArrowRight ArrowRight d", shows="d")
    coded.load(named.save().read_bytes(), "Loaded 4 rows")
    expect(coded[".row"].nth(2)).to_contain_text("drop")


def test_a_file_that_was_cut_short_says_so(open_tab, file, tmp_path):
    text = file.read_text("utf-8")
    (tmp_path / "cut.html").write_text(text[: text.index('id="picture-1"') + 100], "utf-8")
    tab = open_tab(tmp_path / "cut.html")
    tab.press("k")
    expect(tab["#no-picture"]).to_contain_text("cut short")
