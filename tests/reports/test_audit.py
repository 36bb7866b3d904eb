import re
import subprocess
import sys
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path
from typing import get_args

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from PIL import Image
from sklearn.metrics import cohen_kappa_score

from lesion_agreement.agreement.worklist import worklist
from lesion_agreement.audit import AuditSettings, audit
from lesion_agreement.data.agreement import agreement_table, kappa_percentiles, threshold_counts
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.data.splits.selection import Selection, select
from lesion_agreement.errors import UserError
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.reports.audit_gallery import gallery_cards
from tests.lesions import crop, freckled_skin, write_photographs

SIDE = 32
ODD_ID, ODD_NAME = "=$_{$<b>", "@Ann_<i>&50%"
# For each image, the width of each annotator's box.
WIDTHS = {ODD_ID: [20, 2], "007": [20, 18, 3], "NA": [12]} | {f"img{n}": [20, 5 + n] for n in range(12)}


def box(width):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[6:24, 4 : 4 + width] = True
    return mask


def write_data(folder, widths, **columns):
    folder.mkdir()
    rows = []
    for number, (image_id, boxes) in enumerate(widths.items()):
        colors = np.random.default_rng(number).integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(colors).resize((SIDE, SIDE)).save(folder / f"{number}.png")
        for annotator, width in zip([ODD_NAME, "B", "C"], boxes, strict=False):
            name = f"{number}_{len(rows)}.png"
            Image.fromarray(np.roll(box(width), number % 5, axis=0)).save(folder / name)
            rows.append({"id": image_id, "image": f"{number}.png", "mask": name, "annotator": annotator})
    pd.DataFrame(rows).assign(**columns).to_csv(folder / "manifest.csv", index=False)
    return folder


def settings_for(root, data=(), **values):
    return AuditSettings(
        data={"root": root, "size": SIDE, "mask_size": SIDE, **dict(data)},
        cache_dir=root.parent / "cache",
        output_dir=root.parent / "audit",
        **values,
    )


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.text, self.tags = "", []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = re.sub(r"\s+", " ", self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    root = write_data(tmp_path_factory.mktemp("audit") / "data", WIDTHS)
    settings = settings_for(
        root,
        {"split_seed": 3, "val_fraction": 0.4},
        conditionings=get_args(Conditioning),
        gallery=3,
        consensus="staple",
    )
    return settings, audit(settings)


def oracle(widths):
    return [cohen_kappa_score(box(a).ravel(), box(b).ravel()) for a, b in combinations(widths, 2)]


def test_agreement_csv_has_scikit_learns_kappa_for_every_image(audited):
    table = read_csv(audited[1] / "agreement.csv", ["image_id"])
    assert list(table.columns[:4]) == ["image_id", "conditioning", "n_masks", "kappa"]
    assert set(table["format_version"]) == {1}
    assert table["conditioning"].value_counts().to_dict() == dict.fromkeys(
        get_args(Conditioning), len(WIDTHS)
    )
    kappas = table[table["conditioning"] == "none"].set_index("image_id")["kappa"]
    expected = {image_id: np.mean(oracle(widths) or np.nan) for image_id, widths in WIDTHS.items()}
    assert kappas.to_dict() == pytest.approx(expected, nan_ok=True)


def test_the_tables_count_masks_thresholds_and_annotators(audited):
    tables = audited[1] / "tables"
    assert read_csv(tables / "mask_counts.csv").to_numpy().tolist() == [
        ["1", 1],
        ["2", 13],
        ["3", 1],
        ["total", 15],
    ]
    kappas = np.array([np.mean(oracle(widths)) for widths in WIDTHS.values() if len(widths) > 1])
    thresholds = read_csv(tables / "thresholds.csv")
    assert list(thresholds["kept"]) == [(kappas > threshold).sum() for threshold in thresholds["threshold"]]
    percentiles = read_csv(tables / "percentiles.csv").iloc[0]
    assert list(percentiles["min":"max"]) == pytest.approx(np.percentile(kappas, [0, 5, 25, 50, 75, 95, 100]))
    third = read_csv(tables / "annotator.csv").set_index("annotator").loc["C"]
    assert (third["pairs"], third["mean"]) == pytest.approx((2, np.mean(oracle(WIDTHS["007"])[1:])))


def test_the_training_sets_are_those_that_train_uses(audited):
    settings, folder = audited
    images = prepare_data(settings.data, {}, settings.cache_dir).images
    table = read_csv(folder / "tables" / "training_sets.csv").set_index("split")
    for name in ("all", "best"):
        used = images[select(images, name, settings.selection, seed=0)]
        assert table[name].to_dict() == {**used["split"].value_counts().to_dict(), "total": len(used)}
    assert table.loc["total", "best"] < table.loc["total", "all"] == 12


def test_the_page_stands_alone_with_the_worst_first_and_names_as_text(audited):
    folder, page = audited[1], Page(audited[1])
    addresses = [value for _, given in page.tags for name, value in given.items() if name in ("src", "href")]
    links = [address for address in addresses if address.startswith("#")]
    assert links == [f"#{given['id']}" for tag, given in page.tags if tag == "h2"]
    addresses = [address for address in addresses if address not in links]
    assert len(addresses) == 7
    assert all(address.startswith("data:image/") for address in addresses)
    shown = [given["alt"].split()[0] for _, given in page.tags if "outlines" in given.get("alt", "")]
    assert shown == [ODD_ID, "img0", "img1"]
    assert ODD_ID in page.text
    assert ODD_NAME in page.text
    assert "data.split_seed=3" in page.text
    assert "synthetic" not in page.text.lower()
    assert f"\n'{ODD_ID}," in (folder / "agreement.csv").read_text()
    assert r"@Ann\_\textless{}i\textgreater{}\&50\%" in (folder / "tables" / "annotator.tex").read_text()
    assert len(list(folder.glob("figures/*.p[dn][fg]"))) == 8


def test_annotators_worklist_and_consensus_reach_the_page_and_the_files(audited):
    folder, text = audited[1], Page(audited[1]).text
    assert re.search(rf"{re.escape(ODD_NAME)} draws \d+% larger areas", text)
    assert "rests on images with three or more, and there are too few" in text
    assert re.search(r"Two masks barely identify STAPLE.*\(13 of the 15 images have two\)", text)
    assert all(name in text for name in ("Fleiss", "Bland-Altman", "sensitivity", "specificity"))
    assert {path.name for path in folder.glob("consensus/*.png")} == {
        f"{id}_segmentation.png" for id in WIDTHS
    }
    to_redo = read_csv(folder / "worklist.csv", ["image_id"]).set_index("image_id")
    assert (len(to_redo), to_redo.index[0]) == (14, ODD_ID)
    assert list(to_redo.loc["007", ["odd_mask", "odd_annotator", "image"]]) == ["1_4.png", "C", "1.png"]


def test_the_page_opens_with_the_answer_and_the_worst_images_and_no_jargon(audited):
    opening = Page(audited[1]).text.rpartition("How well the annotators")[2].partition("The worst images")[0]
    dice = [
        np.mean([2 * min(pair) / sum(pair) for pair in combinations(w, 2)]) for w in WIDTHS.values() if w[1:]
    ]
    assert f"share {np.median(dice):.0%} of their area" in opening
    assert f"differ most on {ODD_ID}, img0, img1" in opening
    assert not re.search("convex_hull|training_set|data\\.", opening)


def test_an_annotator_keeps_one_colour_and_shares_it_with_nobody(tmp_path):
    names = [f"doctor{number}" for number in range(20)]
    root = write_data(tmp_path / "data", {f"img{n}": [20, 5 + n] for n in range(20)})
    table = pd.read_csv(root / "manifest.csv")
    table.assign(annotator=[names[(row // 2 + 7 * (row % 2)) % 20] for row in range(40)]).to_csv(
        root / "manifest.csv", index=False
    )
    data = load_dataset(DataSettings(root=root, size=SIDE, mask_size=SIDE), tmp_path / "cache")
    cards = gallery_cards(data, worklist(data, Selection()), 20)
    legends = {(name, color) for card in cards for color, name, _ in card["legend"]}
    assert len(legends) == len({color for _, color in legends}) == 20


def test_the_data_is_loaded_once(tmp_path, caplog):
    caplog.set_level("INFO")
    root = write_data(tmp_path / "data", {f"img{n}": [9] for n in range(6)})
    audit(settings_for(root, conditionings="none", report=False))
    assert caplog.text.count("using 6 images") == 1


def test_single_masks_get_a_plain_sentence_and_no_leftovers_of_an_earlier_audit(tmp_path):
    root = write_data(tmp_path / "data", {"a": [9, 9], "b": [5], "c": [12]})
    folder = audit(settings_for(root, conditionings="none"))
    assert "median kappa of 1.00" in Page(folder).text
    assert (folder / "figures" / "kappas.pdf").exists()
    audit(settings_for(root, {"annotator": ODD_NAME}, conditionings="none"))
    assert "Every image has only one mask, so agreement cannot be measured" in Page(folder).text
    assert "from the smallest lesion to the largest" in Page(folder).text
    assert read_csv(folder / "agreement.csv")["kappa"].isna().sum() == 3
    assert not (folder / "figures" / "kappas.pdf").exists()


def test_problems_are_listed_without_the_users_folders(tmp_path):
    root = write_data(tmp_path / "data", {"empty": [0], "copy": [5], "broken": [7]}, synthetic="true")
    Image.open(root / "0.png").resize((64, 64)).save(root / "1.png")
    (root / "2.png").write_bytes(b"not a picture")
    folder = audit(settings_for(root, {"skip_bad_files": True}, conditionings="none"))
    assert read_csv(folder / "problems.csv")[["kind", "file"]].to_numpy().tolist() == [
        ["skipped files", "2.png"],
        ["odd masks", "0_0.png"],
    ]
    text = Page(folder).text
    assert "the same lesion in 1 pair of images" in text
    assert str(tmp_path) not in text
    assert "Training would stop with these settings: 2 images of 1 separate" in text
    assert "simulated annotators" in text


def test_images_of_one_lesion_are_listed_and_a_few_shown_side_by_side(tmp_path):
    skins = [freckled_skin(seed) for seed in range(3)]
    root = write_photographs(tmp_path / "data", [*skins, crop(skins[0]), skins[1].resize((80, 60))])
    tests = {"other": write_photographs(tmp_path / "other", [crop(skins[2])], "t")}
    folder = audit(settings_for(root, conditionings="none", test_sets=tests, gallery=2))
    assert read_csv(folder / "same_lesion.csv").iloc[:, :5].to_numpy().tolist() == [
        ["p2", "data.root", "t0", "test_sets.other", "same skin"],
        ["p0", "data.root", "p3", "data.root", "same skin"],
        ["p1", "data.root", "p4", "data.root", "copy"],
    ]
    page = Page(folder)
    assert "same lesion in 3 pairs of images. Pairs across data sets: 1." in page.text
    assert [values["alt"] for tag, values in page.tags if tag == "img"][2:] == ["p2", "t0", "p0", "p3"]


def test_a_selection_that_train_refuses_is_flagged(tmp_path, audited):
    root = write_data(tmp_path / "data", {f"img{n}": [20, 19] for n in range(6)})
    text = Page(audit(settings_for(root, conditionings="none", gallery=0))).text
    assert re.search("Training refuses this selection: .* would remove nothing", text)
    assert "refuses" not in Page(audited[1]).text


def test_a_mistyped_test_set_is_an_error(audited):
    with pytest.raises(UserError, match=r"test_sets\.ph2: .*nowhere.* not exist"):
        audit(audited[0].model_copy(update={"test_sets": {"ph2": (Path("nowhere"),)}}))


def test_the_command_without_data_audits_the_demo_and_says_so(tmp_path, shared_cache):
    check = "import runpy, sys; runpy.run_module('lesion_agreement.audit', run_name='__main__'); "
    check += "assert 'torch' not in sys.modules"
    keys = [f"cache_dir={shared_cache}", "data.size=32", "data.mask_size=32", "conditionings=opening"]
    done = subprocess.run([sys.executable, "-c", check, *keys], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "synthetic lesions with simulated annotators" in done.stdout
    folder = tmp_path / "outputs" / "demo" / "audit"
    assert "generated lesions with simulated annotators" in Page(folder).text
    table = read_csv(folder / "agreement.csv")
    assert table["synthetic"].all()
    assert set(table["conditioning"]) == {"none", "opening"}


def test_the_notebook_is_stored_clean_and_runs(audited, tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "explore_agreement.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    cells[0].source = f"ROOT, CACHE_DIR = {str(audited[0].data.root[0])!r}, {str(tmp_path)!r}"
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert sum("image/png" in output.get("data", {}) for cell in cells for output in cell.outputs) == 2


@pytest.mark.realdata
def test_real_kappas_equal_the_reference(shared_data, tmp_path):
    dataset = load_dataset(DataSettings(root=shared_data / "isic_multi"), tmp_path)
    agreement = agreement_table(dataset)
    ours = agreement.pivot(index="image_id", columns="conditioning", values="kappa")
    reference = pd.read_csv(shared_data / "reference" / "isic_multi_kappa.csv", index_col="image_id")
    np.testing.assert_allclose(ours.loc[reference.index], reference[ours.columns], rtol=0, atol=1e-9)
    assert list(kappa_percentiles(agreement)["50%"].round(3)) == [0.820, 0.817, 0.845]
    assert list(threshold_counts(dataset, [0.5, 0.7])["dropped"]) == [4, 29]


def test_without_a_report_the_tables_are_the_same_and_an_earlier_report_goes(tmp_path):
    keys = {"data": {"root": write_data(tmp_path / "data", {"a": [9, 7], "b": [5]}), "mask_size": SIDE}}
    keys |= {"cache_dir": tmp_path / "cache", "output_dir": tmp_path / "audit", "conditionings": "none"}
    tables = {file.name: file.read_bytes() for file in audit(AuditSettings(**keys)).glob("*.csv")}
    folder = audit(AuditSettings(**keys, report=False))
    assert {file.name: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()} == tables
