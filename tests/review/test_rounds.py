"""`annotate`, from photographs alone to an export. The reviewer is simulated, and the network tiny."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage.measure import approximate_polygon, find_contours
from statsmodels.stats.proportion import proportion_confint

from benchmarks.decision_files import write_decisions
from lesion_agreement import api
from lesion_agreement.data.decisions.outlines import trace
from lesion_agreement.data.decisions.table import Decision
from lesion_agreement.review.rounds import Estimate
from tests.budgets import tiny_budget
from tests.lesions import write_lesions
from tests.review.pages import held_by


class Clinic:
    """24 photographs. Their true masks lie apart."""

    def __init__(self, folder, cache):
        self.folder, self.rounds = folder, folder / "rounds"
        self.data = f"data.root={write_lesions(folder, 24, n_masks=1) / 'inputs'}", f"cache_dir={cache}"

    def annotate(self, *keys):
        sizes = "first=10", "limit=3", "sample=4", "names=true"
        budget = tiny_budget("segmentation")
        return api.annotate(*self.data, f"output_dir={self.rounds}", *sizes, *budget, *keys)

    def export(self, *keys):
        places = f"rounds={self.rounds}", f"output_dir={self.folder / 'finished'}"
        folder = api.export(*self.data, *places, "data.size=32", *keys)
        return pd.read_csv(folder / "manifest.csv", index_col="id"), (folder / "datasheet.md").read_text()

    def page(self):
        """By id, in the page's order, the outline of each draft."""
        contents, pictures = held_by(self.rounds / "review.html")
        assert not any(image["scores"] for image in contents["images"])
        return {image["id"]: each["draft"] for image, each in zip(contents["images"], pictures, strict=True)}

    def truth(self, image_id):
        return np.asarray(Image.open(self.folder / f"targets/{image_id}_segmentation_0.png"))

    def save(self, name, outlines, origin="drawn", dropped=()):
        rows = [
            Decision(id, "", "draw", reviewer="simulated", origin=origin, outline=o)
            for id, o in outlines.items()
        ]
        write_decisions([*rows, *(Decision(id, "", "drop") for id in dropped)], self.rounds / name)

    def draw(self, name, ids):
        self.save(name, {id: trace(self.truth(id), 1, 1024) for id in ids})


@pytest.fixture
def clinic(tmp_path, shared_cache):
    return Clinic(tmp_path, shared_cache)


def test_too_few_masks_give_a_page_to_draw_on(clinic, caplog):
    assert clinic.annotate().n_left == 24
    first = clinic.page()
    assert len(first) == 10 and not any(first.values())
    with pytest.raises(api.UserError, match="has a mask yet"):
        clinic.export()
    clinic.annotate()
    assert "Nothing new has been saved" in caplog.text and clinic.page() == first

    clinic.draw("decisions (1).csv", list(first)[:4])
    (clinic.rounds / "saved/.~lock.decisions.csv#").write_text("of a spreadsheet")
    assert clinic.annotate().n_done == 4
    assert len(clinic.page()) == 6 and not clinic.page().keys() & list(first)[:4]
    assert "Next: outline the 6 images" in caplog.text

    clinic.draw("decisions (1).csv", list(clinic.page())[:2])
    assert clinic.annotate().n_done == 6  # though the file has replaced the earlier one


def test_two_rounds_through_the_page_in_a_browser(clinic, tab_of):
    def go_through(tab, ids, work):
        tab.sign("Dr Test")
        for at, image_id in enumerate(ids):
            tab.shows(image_id)
            work(tab, at, image_id)
        shutil.copy(tab.save(), clinic.rounds / "saved/decisions.csv")

    def outline(tab, _, image_id):
        border = approximate_polygon(find_contours(clinic.truth(image_id))[0], 1)
        tab.stroke(border[:, ::-1] + 0.5)
        tab.press("k")

    def mend(tab, at, _):
        tab.press(["q q k", "d"][at] if at < 2 else "k")

    clinic.annotate("names=false")
    drawn = [image["id"] for image in held_by(clinic.rounds / "review.html")[0]["images"]]
    names = pd.read_csv(clinic.rounds / "codes_do_not_send.csv", index_col="code")["name"][drawn]
    tab = tab_of(clinic.rounds / "review.html")
    go_through(tab, drawn, lambda tab, at, code: outline(tab, at, names[code]))
    assert clinic.annotate().n_done == 10
    go_through(tab_of(clinic.rounds / "review.html"), drafted := list(clinic.page()), mend)

    manifest, sheet = clinic.export()
    assert set(manifest["origin"][names]) == {"drawn"} and drafted[1] not in manifest.index
    assert (
        manifest["origin"][[drafted[0], *drafted[2:]]].tolist()
        == ["corrected_draft"] + ["accepted_draft"] * 5
    )
    assert set(manifest["mask_people"].dropna()) == {"Dr Test"} and "0 of 4 were poor" in sheet
    for image_id in names:
        mask = np.asarray(Image.open(clinic.folder / "finished" / manifest["mask"][image_id])) > 0
        assert api.cohens_kappa(mask, clinic.truth(image_id)) > 0.93


def test_the_estimate_speaks_of_the_drafts_that_are_exported(clinic, caplog):
    clinic.annotate()
    clinic.draw("saved/alice.csv", clinic.page())
    assert clinic.annotate().estimate is None
    page, table = clinic.page(), pd.read_csv(clinic.rounds / "round_2/round.csv", index_col="image_id")
    least_trusted, sample, rest = list(page)[:3], list(page)[3:], table.index.difference(page)
    assert table["doubt"][least_trusted].min() >= table["doubt"].drop(least_trusted).max()
    assert table.index[table["part"] == "sample"].tolist() == sample and len(rest) == 7
    assert "Nothing says how good 14 unreviewed drafts are" in clinic.export()[1]

    clinic.save("saved/bob.csv", {id: page[id] for id in least_trusted[1:] + sample[:2]}, "accepted_draft")
    speck = {sample[2]: "M2 2l4 0 0 4-4 0z 128x128"}
    clinic.save("saved/bob (1).csv", speck, "corrected_draft", dropped=sample[3:])
    result = clinic.annotate()
    assert (result.n_done, result.n_left, result.estimate[:2]) == (15, 8, (2, 4))
    assert "Next: accept or mend the drafts of the 7 images" in caplog.text

    manifest, sheet = clinic.export()
    counts = {"drawn": 10, "accepted_draft": 4, "corrected_draft": 1, "unreviewed_draft": 8}
    assert manifest["origin"].value_counts().to_dict() == counts
    exported, checked, newest = (
        [(clinic.folder / folder / f"{id}_segmentation.png").read_bytes() for id in rest]
        for folder in ("finished/masks", "rounds/round_2", "rounds/round_3")
    )
    assert exported == checked != newest
    assert "2 of 4 were poor" in sheet and "7 of the 8 unreviewed drafts" in sheet and "img0" not in sheet
    assert len(clinic.export("drafts=false")[0]) == 15
    assert len(list((clinic.folder / "finished/masks").iterdir())) == 15

    write_decisions([Decision(rest[0], "", "redo")], clinic.rounds / "saved/carol.csv")
    assert set(manifest.index) - set(clinic.export()[0].index) == {rest[0]}
    clinic.annotate()
    assert next(iter(clinic.page())) == rest[0]


@pytest.mark.slow
def test_a_half_outlined_set_is_drafted_at_once_and_its_export_trains(clinic, caplog):
    for path in sorted((clinic.folder / "targets").iterdir())[12:]:
        path.unlink()
    clinic.data = f"data.root={clinic.folder}", clinic.data[1]
    clinic.annotate()
    clinic.save("saved/bob.csv", clinic.page(), "accepted_draft")
    clinic.annotate("tolerance=0.7")
    assert "Next: run export" in caplog.text
    manifest, _ = clinic.export()
    shutil.rmtree(clinic.rounds)
    keys = f"data.root={clinic.folder / 'finished'}", f"output_dir={clinic.folder / 'study'}"
    run = api.train(*keys, clinic.data[1], "data.lesion_color=white", *tiny_budget("segmentation"))
    parts = pd.read_csv(run.runs["folder"][0] / "split.csv", index_col="image_id")["split"]
    assert parts[manifest["origin"] == "unreviewed_draft"].tolist() == ["train"] * 5


@pytest.mark.parametrize("n_poor", [0, 1, 7, 60])
def test_the_interval_is_clopper_and_pearsons(n_poor):
    estimate = Estimate.of([at < n_poor for at in range(60)])
    assert estimate[2:] == pytest.approx(proportion_confint(n_poor, 60, method="beta"))


@pytest.mark.parametrize("stop", ["export", "conflict"])
def test_a_file_is_copied_whenever_it_is_read(clinic, stop):
    clinic.draw("saved/decisions.csv", ["img000", "img001"])
    if stop == "export":
        clinic.export()
    else:
        clinic.save("saved/other.csv", {}, dropped=["img000"])
        with pytest.raises(api.UserError, match="conflict"):
            clinic.annotate()
        clinic.save("saved/other.csv", {}, dropped=["img005"])
    clinic.draw("saved/decisions.csv", ["img002"])
    write_decisions([Decision("img000", "", "drop")], last := clinic.folder / "last.csv")
    assert list(clinic.export(f"data.decisions={last}", "data.conflicts=last")[0].index) == [
        "img001",
        "img002",
    ]


@pytest.mark.parametrize("row", ["img001,,dorp", "imgg001,,drop"])
def test_a_faulty_file_stops_nothing_once_it_is_gone_and_loses_no_other(clinic, row):
    clinic.draw("saved/decisions.csv", ["img000"])
    (clinic.rounds / "saved/typed.csv").write_text(f"image_id,mask,decision\n{row}\n")
    with pytest.raises(api.UserError, match=r"typed\.csv, line 2"):
        clinic.export()
    shutil.rmtree(clinic.rounds / "saved")
    assert list(clinic.export()[0].index) == ["img000"]


def test_outlines_that_do_not_overlap_wait_until_one_is_taken(clinic, caplog, tab_of):
    def row(id, reviewer, outline, origin="drawn"):
        date = f"2026-05-04T10:00:0{len(reviewer)}.000Z"
        return Decision(id, "", "draw", reviewer=reviewer, date=date, origin=origin, outline=outline)

    left, right = "M2 2l20 0 0 20-20 0z 128x128", "M90 90l20 0 0 20-20 0z 128x128"
    clinic.draw("saved/alice.csv", [f"img{number:03}" for number in range(10)])
    rows = [row("img020", "Di", left), row("img020", "Eve", right)]
    rows += [row("img021", "Di", left, "accepted_draft"), row("img021", "Eve", right)]
    write_decisions(rows, both := clinic.rounds / "saved/both.csv")
    assert clinic.annotate().n_done == 11 and next(iter(clinic.page())) == "img020"
    assert "do not overlap: img020. To settle" in caplog.text and "reviewed draft: img021." in caplog.text
    assert "img020" not in clinic.export()[0].index

    tab = tab_of(clinic.rounds / "review.html")
    tab.sign("Lead")
    tab.load(both.read_bytes(), "Loaded")
    tab.page.get_by_role("button", name="Take", exact=True).first.click()
    shutil.copy(tab.save(), clinic.rounds / "saved/lead.csv")
    assert clinic.export()[0]["origin"]["img020"] == "drawn"
