"""What is sent away names nobody, and what comes back still finds its images."""

import base64
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from lesion_agreement import api
from lesion_agreement.errors import UserError
from lesion_agreement.review.naming import CODE_TABLE
from tests.review.pages import held_by
from tests.review.panel import bar, photograph, save, widths
from tests.review.test_corrections import DRAW

SECRETS = ("Smith", "Jones", "Clark", "Brown", "Lovelace", "Hopper", "Quill", "StMary", "1950-03-04")
# The images, each with the widths of its masks by Lovelace and Hopper.
WIDTHS = {"Smith_1": (10, 4), "ISIC_0000001_Jones": (11, 12), "ISIC_0000002": (13, 14), "Clark_1": ()}


@pytest.fixture
def clinic(tmp_path):
    root, rows = tmp_path / "StMary", []
    texts = PngInfo()
    texts.add_text("Patient", "Smith")
    for seed, (name, own) in enumerate(WIDTHS.items()):
        image = f"Brown/{name}.{'jpg' if seed % 2 else 'png'}"
        save(photograph(seed), root / image, comment="Jones", pnginfo=texts)
        row = {"id": name, "image": image, "born": ("1950-03-04", "1960-01-01")[seed % 2]}
        for annotator, width in zip(("Lovelace", "Hopper"), own, strict=False):
            save(bar(width), root / annotator / f"{name}.png")
            rows.append(row | {"mask": f"{annotator}/{name}.png", "annotator": annotator, "tool": "Quill"})
        rows += [] if own else [row]
    pd.DataFrame(rows).to_csv(root / "manifest.csv", index=False)
    return root


@pytest.fixture
def keys(clinic, shared_cache):
    return f"data.root={clinic}", f"cache_dir={shared_cache}", "data.size=32", "data.mask_size=32"


@pytest.fixture
def review(keys, tmp_path):
    return lambda *more: api.review(*keys, f"output_dir={tmp_path / 'out'}", *more).folder


def secrets_in(content):
    return [secret for secret in SECRETS if secret.encode() in content]


def codes_in(folder):
    table = pd.read_csv(folder / CODE_TABLE)
    return dict(zip(table["name"], table["code"], strict=True))


def decide(folder, *choices):
    """Write what the page in `folder` would save. A choice names its image and mask by their real names."""
    codes, rows = codes_in(folder), []
    images = {image["code"]: image for image in held_by(folder / "review.html")[0]["images"]}
    for image_id, mask, decision in choices:
        image = images[codes[image_id]]
        [target] = [each for each in image["masks"] if each["name"] == codes[mask]] if mask else [image]
        rows.append((image["id"], target.get("name", ""), decision, target["digest"]))
    path = folder.parent / "decisions.csv"
    pd.DataFrame(rows, columns=["image_id", "mask", "decision", "mask_digest"]).to_csv(path, index=False)
    return f"data.decisions={path}"


@pytest.mark.parametrize("blind", ["false", "true"])
def test_the_page_names_nobody_and_the_table_beside_it_tells_its_codes(review, blind):
    folder = review(f"blind={blind}")
    contents, pictures = held_by(folder / "review.html")
    jpegs = b"".join(base64.b64decode(picture.pop("jpeg")) for picture in pictures)
    assert not secrets_in((folder / "review.html").read_bytes() + jpegs)
    codes = codes_in(folder)
    expected = {name if name == "ISIC_0000002" else codes[name] for name in WIDTHS}
    assert {image["id"] for image in contents["images"]} == expected
    assert {mask["name"] for image in contents["images"] for mask in image["masks"]} < set(codes.values())
    assert set(contents["annotators"]) == (set() if blind == "true" else {codes["Hopper"], codes["Lovelace"]})


def test_names_and_metadata_are_there_if_asked_for(review):
    assert secrets_in((review("metadata=born") / "review.html").read_bytes()) == ["1950-03-04"]
    assert {"Smith", "Hopper", "StMary"} < set(
        secrets_in((review("names=true") / "review.html").read_bytes())
    )


def test_a_code_rests_on_no_name_or_place_and_no_filter_changes_it(review, clinic, tmp_path):
    codes = codes_in(review())
    assert codes_in(review("data.annotator=Lovelace")).items() < codes.items()
    other = tmp_path / "elsewhere"
    save(photograph(7), other / "images" / "a.png")
    save(bar(5), other / "masks" / "a.png")
    shutil.copy(clinic / "Brown" / "Smith_1.png", other / "images" / "renamed.png")
    save(bar(5), other / "masks" / "renamed.png")
    assert codes_in(review(f"data.root={other}"))["renamed"] == codes["Smith_1"]


def test_coded_decisions_apply_and_messages_give_the_real_names(review, keys, clinic):
    choices = ("Smith_1", "Hopper/Smith_1.png", "drop"), ("ISIC_0000001_Jones", "", "drop")
    decisions = decide(review(), *choices, ("Clark_1", "", "keep"))
    after = api.load_dataset(*keys, "data.min_masks=2", decisions)
    assert widths(after) == {"ISIC_0000002": [14, 13], "Smith_1": [10]}
    queue = held_by(review(decisions.replace("data.decisions", "queue"), "names=true") / "review.html")[0]
    assert [image["id"] for image in queue["images"]] == ["Smith_1", "ISIC_0000001_Jones", "Clark_1"]
    save(bar(6), clinic / "Hopper" / "Smith_1.png")
    with pytest.raises(UserError, match=r"drop img-\w+ \(Smith_1\)"):
        review(decisions)


def test_copies_of_one_file_are_told_apart_also_in_a_part_of_the_data(panel):
    shutil.copy(panel.root / "images" / "a.png", panel.root / "images" / "a_1.png")
    keys = f"data.root={panel.root}", f"cache_dir={panel.cache}", f"output_dir={panel.folder / 'out'}"
    for part in [], ["data.ignore=a.png"]:
        decide(api.review(*keys, *part).folder, ("a_1", "", "drop"))
        assert panel.after(panel.folder / "decisions.csv") == {"007": [10, 11, 3], "a": [12, 4]}


@pytest.mark.parametrize("tool", DRAW)
def test_an_export_names_nobody_and_its_corrections_find_their_masks(review, keys, tmp_path, tool):
    decisions = decide(
        review(), ("Smith_1", "Hopper/Smith_1.png", "redo"), ("ISIC_0000001_Jones", "", "redo")
    )
    folder = review(decisions, f"redraw={tool}")
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert not secrets_in(b"".join(str(path).encode() + path.read_bytes() for path in files))
    assert set(pd.read_csv(folder.with_name(f"{tool}_{CODE_TABLE}"))["of_image"]) < set(WIDTHS)
    back = DRAW[tool](folder, tmp_path / "back.json", [8, 8])
    after = api.load_dataset(*keys, "data.min_masks=2", decisions, f"data.corrections={back}")
    assert widths(after) == {"ISIC_0000001_Jones": [8], "ISIC_0000002": [14, 13], "Smith_1": [8, 10]}
    second_round = review(decisions, f"data.corrections={back}") / "review.html"
    assert not secrets_in(second_round.read_bytes())
    assert "Rater 1 corrected" in held_by(second_round)[0]["annotators"]


def test_a_coded_first_mask_is_filed_as_data_of_its_image(review, keys, tmp_path):
    [blank] = review(decide(review(), ("Clark_1", "", "redo")), "redraw=png").glob("masks/*")
    assert not secrets_in(blank.name.encode()) and not np.asarray(Image.open(blank)).any()
    corrections = f"data.corrections={save(bar(7), tmp_path / 'back' / blank.name)}"
    filed = api.export(*keys, corrections, f"output_dir={tmp_path / 'finished'}")
    after = api.load_dataset(*keys, f"data.root={filed}")
    assert widths(after)["Clark_1"] == [7]
    assert after.metadata().loc["Clark_1", "born"] == "1960-01-01"


@pytest.mark.parametrize(("tool", "names"), [*((tool, "false") for tool in DRAW), ("png", "true")])
def test_a_redraw_starts_from_the_draft_and_what_comes_back_stays_one(review, keys, tmp_path, tool, names):
    drafts = save(bar(9), tmp_path / "drafts" / "Clark_1_segmentation.png").parent
    redo = decide(review(), ("Clark_1", "", "redo"))
    sent = review(redo, f"redraw={tool}", f"predictions={drafts}", f"names={names}")
    for width, origin in (None, "unreviewed_draft"), (7, "corrected_draft"):
        back = DRAW[tool](sent, tmp_path / f"{origin}.json", [width])
        filed = api.export(*keys, f"data.corrections={back}", f"output_dir={tmp_path / 'finished'}")
        assert pd.read_csv(filed / "manifest.csv", index_col="id").at["Clark_1", "origin"] == origin
        assert widths(api.load_dataset(*keys, f"data.root={filed}"))["Clark_1"] == [width or 9]
