"""Drawing in the page, from the pointer to the full-size mask that the package reads."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from playwright.sync_api import expect
from scipy.ndimage import distance_transform_edt, label
from skimage.draw import polygon2mask

from lesion_agreement.data.decisions.requests import outline_of
from lesion_agreement.data.decisions.table import read_decisions
from tests.review.pages import write_page
from tests.review.panel import Panel, photograph, save

SHAPE = 200, 300
SQUARE = [(100, 60), (200, 60), (200, 140), (100, 140), (100, 60)]
TRIANGLE = [(20, 20), (120, 30), (40, 150), (20, 20)]


def filled(corners, shape=SHAPE):
    return polygon2mask(shape, np.array(corners)[:, ::-1] - 0.5)


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


class Clinic(Panel):
    """The photographs `draft`, `masked`, `none`, `speckled` and `turned`, in this order."""

    def __init__(self, folder):
        self.folder, self.root, self.cache = folder, folder / "data", folder / "cache"
        names = "draft", "masked", "none", "speckled", "turned"
        for seed, name in enumerate(names[:4]):
            save(photograph(seed, SHAPE[::-1]), self.root / "images" / f"{name}.png")
        tags = Image.Exif()
        tags[ExifTags.Base.Orientation] = 6
        save(photograph(5, (600, 900)), self.root / "images" / "turned.jpg", exif=tags)
        save(filled(SQUARE), self.root / "masks" / "masked.png")
        save(filled(SQUARE), folder / "drafts" / "draft.png")
        save(np.random.default_rng(0).random(SHAPE) < 0.05, folder / "drafts" / "speckled.png")
        (folder / "queue.csv").write_text("\n".join(["image_id", *names]))
        keys = f"predictions={folder / 'drafts'}", f"queue={folder / 'queue.csv'}", "picture_size=300"
        self.page = write_page(self.root, folder / "page", *keys)

    def drawn(self, file, image_id="draft"):
        """The image's one mask, and its origin."""
        [mask] = self.load(decisions=file).masks()[image_id]
        return outline_of([mask]), mask.origin


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    return Clinic(tmp_path_factory.mktemp("clinic"))


@pytest.fixture
def tab(tab_of, clinic):
    return tab_of(clinic.page)


def test_one_key_accepts_a_draft_and_a_mended_mask_replaces_its_original(tab, clinic):
    tab.press("k", shows="masked")
    tab.stroke([(170, 50), (170, 150)])
    expect(tab["#unsaved"]).to_have_text("1 unsaved change")  # that only moved the image
    tab.press("e")
    tab.stroke([(170, 50), (170, 150)])
    tab.press("k", shows="none")
    tab.press("k")
    expect(tab["#last-action"]).to_contain_text("Draw the outline first")
    saved = tab.save()
    assert [bool(row.draft) for row in read_decisions([saved])] == [True, False]
    accepted, origin = clinic.drawn(saved)
    assert (origin, jaccard(accepted, filled(SQUARE)) > 0.998) == ("accepted_draft", True)
    mended, origin = clinic.drawn(saved, "masked")
    assert origin == "drawn"
    assert jaccard(mended, filled([(100, 60), (170, 60), (170, 140), (100, 140)])) > 0.985  # a pixel's width


@pytest.mark.slow
def test_a_stroke_adds_cuts_or_draws_anew_at_any_zoom(tab, clinic):
    square, small = filled(SQUARE), [(130, 80), (170, 80), (170, 120), (130, 120), (130, 80)]
    bulge = [(190, 70), (240, 70), (240, 130), (190, 130)]
    from_near_the_border = [(203, 70), *bulge[1:3], (203, 130)]
    bay = [(145, 50), (145, 110), (158, 110), (158, 50)]
    over_the_edge = [(120, 70), (120, -9), (180, -9), (180, 70)]
    for keys, stroke, expected, origin in [
        ("", bulge, square | filled(bulge), "corrected_draft"),
        ("", from_near_the_border, square | filled(bulge), "corrected_draft"),
        ("+ +", bay, square & ~filled(bay), "corrected_draft"),
        ("f", over_the_edge, square | filled(over_the_edge), "corrected_draft"),
        ("", small, filled(small), "drawn"),
        ("", [*SQUARE, (110, 60), (110, 70)], square, "drawn"),  # it overshoots its start
        ("Alt", small, square & ~filled(small), "corrected_draft"),
        ("Shift", TRIANGLE, square | filled(TRIANGLE), "corrected_draft"),
    ]:
        held = keys in ("Shift", "Alt")
        tab.page.keyboard.down(keys) if held else tab.press(keys)
        tab.stroke(stroke)
        if held:
            tab.page.keyboard.up(keys)
        mask, found = clinic.drawn(tab.save())
        assert (found, label(mask)[1], label(~mask)[1]) == (origin, label(expected)[1], label(~expected)[1])
        assert jaccard(mask, expected) > 0.985, stroke
        tab.press("u")
    tab["#tool-cut"].click()
    tab.stroke([(140, 90), (160, 90), (160, 110), (140, 110)])
    tab.press("e")
    tab.stroke(small)  # around that hole
    assert jaccard(clinic.drawn(tab.save())[0], square) > 0.998
    tab.page.get_by_text("Discard").click()
    assert tab.decided() == []
    tab.stroke([(20, 20), (60, 60)])
    expect(tab["#last-action"]).to_contain_text("Nothing changed")


def test_growing_is_even_and_one_step_to_undo_and_sliding_back_loses_nothing(tab, clinic):
    square = filled(SQUARE)
    depth = np.where(square, 0.5 - distance_transform_edt(square), distance_transform_edt(~square) - 0.5)
    step = 0.025 * np.sqrt(square.sum() / np.pi)
    tab.press("w " * 8)
    assert jaccard(clinic.drawn(tab.save())[0], depth < 8 * step) > 0.99
    tab["#grow"].fill("-12")
    assert jaccard(clinic.drawn(tab.save())[0], depth < -12 * step) > 0.99
    tab["#grow"].fill("0")
    assert tab.decided() == []
    tab.press("q q u")
    assert tab.decided() == []


def test_corners_may_be_clicked_and_the_drawing_lines_up_with_a_turned_photograph(tab, clinic):
    tab[".row"].last.click()
    tab.shows("turned")
    for at, corner in enumerate(tab.on_screen([*TRIANGLE[:2], (280, 180), *TRIANGLE[2:]])):
        tab.page.mouse.click(*corner)
        tab.press("u" if at == 2 else "")
    tab.reload("turned")
    stored = Image.fromarray(clinic.drawn(tab.save(), "turned")[0])
    stored.getexif()[ExifTags.Base.Orientation] = 6
    expected = filled(3 * np.array(TRIANGLE), (600, 900))
    assert jaccard(np.asarray(ImageOps.exif_transpose(stored)), expected) > 0.99


@pytest.mark.slow
def test_on_a_tablet_one_finger_or_a_pen_draws_and_two_fingers_zoom(browser, tab_of, clinic):
    with browser.new_context(viewport={"width": 768, "height": 1024}, has_touch=True) as context:
        tab = tab_of(clinic.page, context)
        for control in "#stage", "#grow", "#next", ".whole .keep", "#save":
            expect(tab[control]).to_be_in_viewport(ratio=1)
        session = context.new_cdp_session(tab.page)

        def touch(*moments):
            for at, fingers in enumerate([*map(tab.on_screen, moments), []]):
                kind = "touchEnd" if not fingers else "touchMove" if at else "touchStart"
                points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        def pen(kind, point):
            [(x, y)] = tab.on_screen([point])
            pressed = {"button": "left", "buttons": 1, "pointerType": "pen", "clickCount": 1}
            session.send("Input.dispatchMouseEvent", {"type": kind, "x": x, "y": y} | pressed)

        touch(*([point] for point in TRIANGLE))
        assert jaccard(clinic.drawn(tab.save())[0], filled(TRIANGLE)) > 0.98
        before = tab.on_screen(SQUARE)
        touch([(120, 100), (180, 100)], [(105, 100), (195, 100)])
        zoomed = tab.on_screen(SQUARE)
        assert zoomed[1][0] - zoomed[0][0] == pytest.approx(1.5 * (before[1][0] - before[0][0]), 0.02)
        expect(tab["#unsaved"]).to_have_text("All saved")
        assert (tab.save(), tab.on_screen(SQUARE))[1] == zoomed, "a message keeps the zoom"

        pen("mousePressed", SQUARE[0])
        touch([(150, 170)], [(160, 150)])  # the hand that holds it
        for point in SQUARE[1:]:
            pen("mouseMoved", point)
        pen("mouseReleased", SQUARE[0])
        touch(*([point] for point in SQUARE[:3]))
        assert jaccard(clinic.drawn(tab.save())[0], filled(SQUARE)) > 0.98


@pytest.mark.slow
def test_a_long_outline_is_saved_in_several_cells_and_loaded_again(tab, tab_of, clinic):
    tab[".row"].nth(3).click()
    tab.shows("speckled")
    tab.press("k")
    saved = tab.save()
    assert max(map(len, saved.read_text("utf-8").split(","))) <= 32_767
    assert len(read_decisions([saved])[0].outline) > 32_767
    other = tab_of(clinic.page, stranger=True)
    other.load(saved.read_bytes(), "Loaded 1 row")
    assert other.save().read_bytes() == saved.read_bytes()
