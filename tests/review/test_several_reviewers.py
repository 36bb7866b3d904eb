"""Several reviewers in the page, and one set of files that the page and the commands must read alike."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from lesion_agreement.data.decisions.table import read_decisions
from lesion_agreement.errors import UserError
from tests.review.pages import write_page
from tests.review.panel import AS_FOUND, Panel, photograph, save

TYPED = "image_id,mask,decision,reviewer\n"
DATED = "image_id,mask,decision,reviewer,date,overrules,origin,outline\n"
FIRST, SECOND = "2027-01-01T09:00:00.000Z", "2027-01-02T09:00:00.000Z"
NARROW, WIDE = "drawn,M12 16l10 0 0 32-10 0z 64x64", "drawn,M12 16l40 0 0 32-40 0z 64x64"
CONFLICT, REFUSED = "conflict", "refused"
ALL_OF_A = ("a", "ann"), ("a", "bob")
# The files, and the decision that stands on each mask, by its image and annotator.
FILES = [
    ([f"{TYPED}7,CY,Drop"], {("007", "cy"): "drop"}),
    (
        [f"{TYPED}7.0,cy\\007,drop\n007.png,masks/ann/007.png,keep"],
        {("007", "cy"): "drop", ("007", "ann"): "keep"},
    ),
    (
        ['Round 2\r\nDecision;"Why; if, at all";"Image ID";Mask\r\n;;;\r\nredo;"a;b"; A ;bob\r\n'],
        {("a", "bob"): "redo"},
    ),
    (
        ['"why, if so",image_id,mask,decision\nno,a,,drop\n"why, if so",image_id,mask,decision'],
        dict.fromkeys(ALL_OF_A, "drop"),
    ),
    ([f"{TYPED}a,bob,drop,Zoë".encode("cp1252")], {("a", "bob"): "drop"}),
    ([f"{TYPED}a,bob,drop,Zoë".replace(",", "\t").encode("utf-16")], {("a", "bob"): "drop"}),
    (
        ["\ufeffimage_id,mask,decision,note,reviewer,mask_digest,format_version\r\na,,drop,,,,1"],
        dict.fromkeys(ALL_OF_A, "drop"),
    ),
    ([f"{DATED}a,bob,drop,Di,last week"], {("a", "bob"): "drop"}),
    ([f"{TYPED}a,,keep\na,bob,drop"], {("a", "ann"): "keep", ("a", "bob"): "drop"}),
    ([f"{TYPED}a,,drop\na,bob,keep"], dict.fromkeys(ALL_OF_A, "drop")),
    ([f"{TYPED}a,bob,keep\na,bob,drop"], CONFLICT),
    ([f"{TYPED}a,,keep,Di\na,bob,drop,Ed"], CONFLICT),
    ([f"{TYPED}a,,keep", f"{TYPED}a,bob,drop"], CONFLICT),
    ([f"{TYPED}a,bob,keep,Di", f"{TYPED}a,bob,drop,Di"], CONFLICT),
    ([f"{DATED}a,bob,keep,Di,{SECOND}", f"{DATED}a,bob,drop,Di,{FIRST}"], {("a", "bob"): "keep"}),
    *(
        ([f"{DATED}a,bob,drop,Di,{FIRST}\na,bob,keep,Di,2027-01-01{time}"], expected)
        for time, expected in {
            " 09:00:00.001+00:00": {("a", "bob"): "keep"},
            "T05:00:00-05:00": {("a", "bob"): "keep"},
            "T14:00:00+0530": {("a", "bob"): "drop"},
            " 10:00:00": CONFLICT,
            "T25:00:00Z": CONFLICT,
        }.items()
    ),
    ([f"{DATED}a,bob,drop,Zo\u00eb,{FIRST}\na,bob,keep,Zoe\u0308,{SECOND}"], {("a", "bob"): "keep"}),
    ([f"{DATED}a,bob,drop,Di,{FIRST}", f"{DATED}a,bob,,Di,{SECOND}"], {}),
    ([f"{DATED}a,bob,drop,Di,{FIRST}\na,bob,keep,Ed,{FIRST},drop@{FIRST}"], {("a", "bob"): "keep"}),
    ([f"{DATED}a,bob,drop,Di,{SECOND}\na,bob,keep,Ed,{FIRST},drop@{FIRST}"], CONFLICT),
    ([f"{DATED}a,bob,redo,Di,{SECOND}\na,bob,draw,Ed,{FIRST},,{WIDE}"], {("a", "bob"): "draw"}),
    ([f"{DATED}a,bob,draw,Di,,,{NARROW}\na,bob,draw,Ed,,,{WIDE}"], CONFLICT),
    (
        [f"{DATED}new,,draw,Di,,,{NARROW}\nnew,,draw,Ed,,,{WIDE}"],
        {("new", "Di"): "draw", ("new", "Ed"): "draw"},
    ),
    ([f"{DATED}new,,draw,Di,,,{NARROW}\nnew,,drop,Ed"], CONFLICT),
    ([f"{DATED}a,bob,draw,Di,,,{WIDE[:-9]}"], REFUSED),
    (["rank,image_id\n1,a"], REFUSED),
    (["image_id,mask,decision,Decision\na,,drop,keep"], REFUSED),
    (["image_id,mask,decision,format_version\na,,drop,3"], REFUSED),
    (["image_id,mask,decision,mask_digest\na,,drop,12"], REFUSED),
    *(([TYPED + row], REFUSED) for row in ("a,,maybe", ",bob,drop", 'a,"open,drop', "a,,drop,Di,more")),
]
STANDING = """review.page.images.flatMap((image) =>
  verdictsOn(image, review.decisions).flatMap(({ mask, rows }) =>
    rows.map((row) => [image.id, mask?.annotator ?? row.reviewer, row.decision])))"""


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviewers")
    panel = Panel(folder, folder / "cache")
    save(photograph(9), panel.root / "images" / "new.png")
    (folder / "queue.csv").write_text("image_id\na\n007\nnew\na_1")
    panel.page = write_page(panel.root, folder / "page", f"queue={folder / 'queue.csv'}")
    return panel


@pytest.fixture
def reviewer(tab_of, panel):
    def opened(name, page=panel.page):
        tab = tab_of(page, stranger=True)
        tab.sign(name)
        return tab

    return opened


def as_the_commands_read(panel, files):
    try:
        review = panel.load(decisions=files).review
    except UserError as error:
        return CONFLICT if "conflict" in str(error).partition("\n")[0] else REFUSED
    changes = review.changes.values()
    found = {(each.original.image_id, each.original.annotator): each.decision.decision for each in changes}
    return found | {(each.image_id, each.annotator): "draw" for each in review.first_masks}


def test_the_page_and_the_commands_read_the_same_files_alike(tab_of, panel, tmp_path):
    tab = tab_of(panel.page)
    for texts, expected in FILES:
        files = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        assert as_the_commands_read(panel, files) == expected, texts

        tab.page.evaluate("review.clear()")
        tab["#file"].set_input_files(files)
        expect(tab["#notice"]).to_contain_text("Nothing was loaded" if expected == REFUSED else "Loaded ")
        assert tab["#conflicts"].is_visible() == (expected == CONFLICT), texts
        if isinstance(expected, dict):
            assert {(image, who): made for image, who, made in tab.page.evaluate(STANDING)} == expected, texts
        if expected != REFUSED:
            assert as_the_commands_read(panel, [tab.save()]) == expected, texts


def test_loading_keeps_everybodys_rows_and_a_lead_settles_their_conflicts(reviewer, panel):
    di, ed = reviewer("Di"), reviewer("Ed")
    di.note("both are fine")
    di.press("k k")
    ed.press("2 r Escape")
    ed.note("too narrow")
    ed.press("ArrowRight k")
    files = [di.save(), ed.save()]
    assert read_decisions(files[1:])[0][1:4] == ("masks/bob/a.png", "redo", "too narrow")

    di.load(files[1].read_bytes(), "The reviewers disagree on a.")
    expect(di["#unsaved"]).to_have_text("2 unsaved changes")
    di.press("j", shows="a")
    expect(di[".disputed .opinion"]).to_contain_text("Ed: redo “too narrow”")
    di.note("is it?")
    assert [(row.decision, row.reviewer, row.note) for row in read_decisions([di.save()])] == [
        ("keep", "Di", "both are fine"),
        ("redo", "Ed", "too narrow"),
        ("keep", "Di", ""),
        ("keep", "Ed", ""),
    ]

    lead = reviewer("Lead")
    lead["#file"].set_input_files(files)
    lead[".opinion"].filter(has_text="Di: keep").get_by_role("button", name="Take").click()
    expect(lead["#conflicts"]).to_be_hidden()
    assert panel.after([lead.save(), *files]) == AS_FOUND | {"new": []}
    lead.press("u j d")
    assert panel.after([*files, lead.save()])["a"] == [12]


@pytest.mark.slow
def test_a_colleagues_drawing_that_is_taken_and_mended_is_no_second_opinion(reviewer, panel):
    di, lead = reviewer("Di"), reviewer("Lead")
    for tab in di, lead:
        tab.press("ArrowRight ArrowRight", shows="new")
    di.stroke([(6, 8), (20, 8), (20, 24), (6, 24), (6, 8)])
    lead.load((first := di.save()).read_bytes(), "Loaded 1 row of Di")
    lead[".opinion button"].click()
    [taken] = panel.load(decisions=[first, lead.save()]).masks()["new"]
    assert {row.reviewer for row in taken.rows} == {"Di", "Lead"}
    lead.press("w w w")
    [mended] = panel.load(decisions=[first, lead.save()]).masks()["new"]
    assert (mended.annotator, mended.area > taken.area) == ("Lead", True)


@pytest.mark.slow
def test_a_reviewer_who_changes_their_name_or_mind_is_still_one(tab_of, panel):
    tab = tab_of(panel.page)
    tab.press("d d")
    files = [tab.save()]
    tab.sign("Dy")
    tab.press("ArrowLeft k")
    files.append(tab.save())
    tab.sign("Di")
    tab.page.get_by_text("Yes, it is me").click()
    expect(tab["#unsaved"]).to_contain_text("unsaved")
    tab.press("u u u Shift+U", shows="a")
    files.append(tab.save())
    assert [(*row[:3], row.reviewer) for row in read_decisions(files)] == [("a", "", "drop", "Di")]

    tab.sign("Ed")
    tab.page.get_by_text("somebody else").click()
    expect(tab[".opinion"]).to_contain_text("Di: drop")
    tab.press("k")
    assert [(row.decision, row.reviewer) for row in read_decisions([tab.save()])] == [
        ("drop", "Di"),
        ("keep", "Ed"),
    ]


def test_undo_brings_back_an_overwritten_note(reviewer):
    tab = reviewer("Di")
    tab.note("first")
    tab["#note"].fill("second")
    tab.press("Enter u")
    expect(tab["#note"]).to_have_value("first")


@pytest.mark.slow
def test_a_second_round_carries_the_first_rounds_rows(reviewer, panel, tmp_path):
    first = reviewer("Di")
    first.press("1 d e")
    first.stroke([(6, 8), (26, 8), (26, 24), (6, 24), (6, 8)])
    saved = first.save()
    keys = f"data.decisions={saved}", f"queue={panel.folder / 'queue.csv'}"
    second = reviewer("Di", write_page(panel.root, tmp_path, *keys))
    second.press("1 k")
    second.load(saved.read_bytes(), "are saved with the rest")
    expect(second["#unsaved"]).to_have_text("3 unsaved changes")
    assert panel.after(both := second.save())["a"] == [20]
    assert len(read_decisions([both])) == 3


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not on the PATH")
def test_a_file_that_libreoffice_saved_says_the_same(reviewer, panel, tmp_path):
    tab = reviewer("Zoë")
    tab.note('=1+1; "wide",\nand more')
    tab.press("d 3 e")
    tab.shows("007")
    tab.stroke([(6, 8), (26, 8), (26, 24), (6, 24), (6, 8)])
    original = shutil.copy(tab.save(), tmp_path / "decisions.csv")

    def convert(file, form, *options):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = (
            "soffice",
            profile,
            "--headless",
            *options,
            "--convert-to",
            form,
            "--outdir",
            tmp_path / "out",
        )
        subprocess.run([*command, file], check=True, capture_output=True, timeout=600)
        return tmp_path / "out" / f"decisions.{form.partition(':')[0]}"

    workbook = convert(original, "xlsx", "--infilter=CSV:44,34,76,1,,0,false,true")  # it detects dates
    text = convert(workbook, "csv:Text - txt - csv (StarCalc):59,34,1")  # semicolons, Windows-1252
    assert b"\n7;" in text.read_bytes().replace(b'"', b"")
    for file in workbook, text:
        assert [row[1:-2] for row in read_decisions([file])] == [
            row[1:-2] for row in read_decisions([original])
        ]
        assert panel.after([file, original]) == {"007": [10, 11, 20], "a_1": [13], "new": []}
    tab.load(text.read_bytes(), "Loaded 2 rows of yours.")
    expect(tab["#unsaved"]).to_have_text("All saved")
