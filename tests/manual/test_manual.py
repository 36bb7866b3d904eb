"""Every `sh` and `python` block of the manual runs, page by page and in order, on generated data."""

import re
import runpy

import pytest
from markdown.extensions.toc import slugify

from tests.manual.commands import run_or_check
from tests.manual.pages import FENCE, PAGES, ROOT, blocks_of
from tests.manual.shell import run_script

# Sections with a command that cannot run here. Its keys, targets or extras are checked; the others run.
NOT_RUN = {
    "README.md#lesion_agreement": "make installs packages",
    "clusters.md#slurm": "needs pip and Slurm; see make test-launchers",
    "clusters.md#ray": "needs pip and Ray; see make test-launchers",
    "data.md#public-data": "needs the network",
    "index.md#installing": "pip needs the network",
    "less_is_more.md#reproduce-less-is-more": "make installs packages, and paper-ima needs the network",
}

# What a section takes the reader to have already.
GIVEN = {
    "analysis.md#analyse-a-study": """
        $M.train data.root=isic_multi +test_sets.phone=phone target=random,soft seed=0,1 \
            output_dir=outputs/mine
    """,
    "analysis.md#add-another-method": """
        cp -r phone/targets SEED0
        cp -r phone/targets SEED1
        masks=(SEED1/*)
        cp --remove-destination "${masks[0]}" "${masks[1]}"
    """,
    "analysis.md#analyse-a-table-made-elsewhere": "cp outputs/mine/results.csv scores.csv",
    "annotate.md#draw-the-first-twenty": "cp DIR/inputs/* PHOTOS",
    "annotate.md#check-the-drafts": """
        saved=outputs/PHOTOS/annotate/saved/decisions.csv
        echo image_id,mask,decision,origin,outline > $saved
        for file in DIR/inputs/*.jpg; do
            echo "${file##*/},,draw,drawn,M8 8l16 0 0 16-16 0z 32x32" >> $saved
        done
    """,
    "extending.md#bring-your-own-model": f"cp {ROOT / 'examples/own_method/my_method.py'} .",
    "prediction.md#predict-and-score": """
        $M.train data.root=DIR output_dir=outputs/mine
        cp outputs/mine/runs/*/best.ckpt .
        mv phone/inputs phone/images
        mv phone/targets phone/masks
        cp PH2/inputs/*000.jpg photos/arm.jpg
    """,
    "review.md#apply-the-decisions": """
        masks=(DIR/targets/*)
        mkdir REDRAWN
        echo image_id,mask,decision > decisions.csv
        for at in 0 2 4 6 8 10; do
            name=${masks[at]##*/}
            echo "${name%_segmentation*},$name,redo" >> decisions.csv
            if ((at < 6)); then cp "${masks[at + 1]}" "REDRAWN/$name"; fi
        done
    """,
}

WITH_BLOCKS = [page for page in PAGES if blocks_of(page)]


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_BLOCKS)
def test_the_page_runs(page, readers_folder):
    given, names, skipped = dict(GIVEN), {}, set()
    for block in blocks_of(page):
        if script := given.pop(block.section, None):
            run_script(f"M='python -m lesion_agreement'\n{script}", run_or_check)
        if block.language == "python":
            exec(compile(block.code, block.section, "exec"), names)
        elif not _runs_whole(block):
            skipped.add(block.section)
    assert skipped == {section for section in NOT_RUN if section.startswith(f"{page}#")}


def _runs_whole(block):
    ran = []
    run_script(block.code, lambda words: ran.append(run_or_check(words)))
    return all(ran)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("python -m lesion_agreement.audit data.root=nowhere", "nowhere does not exist"),
        ("python -m lesion_agreement.train data.root=DIR data.size=100", "multiple of 32"),
        ("python -m lesion_agreement.download datset=imapp", "datset"),
        ("make paper DATA=DIR ARGS=sede=1", "sede"),
        ('pip install ".[nothing]"', "nothing"),
        ("ls nowhere | sort", "bash failed"),
    ],
)
def test_a_wrong_block_fails(script, named, readers_folder):
    with pytest.raises((Exception, pytest.fail.Exception), match=named):
        run_script(script, run_or_check)


def test_the_listed_sections_exist():
    assert {*NOT_RUN, *GIVEN} <= {block.section for page in PAGES for block in blocks_of(page)}


@pytest.mark.parametrize("page", PAGES)
def test_no_command_stands_outside_the_blocks_that_run(page):
    text = PAGES[page].read_text(encoding="utf-8")
    rest = FENCE.sub(lambda block: "" if block["language"] in ("sh", "python") else block[0], text)
    assert not re.findall(r"^ *python -[mc] .*", rest, re.MULTILINE)


def test_the_reference_is_that_of_the_source():
    for name, page in runpy.run_path(ROOT / "docs/generate_reference.py")["PAGES"].items():
        assert PAGES[name].read_text(encoding="utf-8") == page(), "Run make docs."


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md", "examples/own_method/README.md"])
def test_the_links_from_outside_the_manual_lead_somewhere(name):
    """MkDocs checks those within it."""
    text = (ROOT / name).read_text(encoding="utf-8")
    for path, anchor in re.findall(r"]\((?!http)([^)#]+)#?([^)]*)\)", text):
        target = (ROOT / name).parent / path
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [slugify(heading, "-") for heading in headings], anchor
