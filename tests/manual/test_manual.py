"""Every `sh` and `python` block of the manual runs, page by page and in order, on generated data."""

import re

import pytest

from tests.manual.commands import run_or_check
from tests.manual.pages import FENCE, PAGES, ROOT, blocks_of
from tests.manual.shell import run_script

# Sections with a command that cannot run here. Its keys, targets or extras are checked; the others run.
NOT_RUN = {
    "README.md#lesion_agreement": "make installs packages",
    "clusters.md#slurm": "needs pip and Slurm; see make test-launchers",
    "clusters.md#ray": "needs pip and Ray; see make test-launchers",
    "download.md#downloading-public-data": "needs the network",
    "download.md#challenges": "needs the network",
    "paper.md#less-is-more": "make installs packages, and paper-ima needs the network",
    "prediction.md#onnx": "pip needs the network",
    "statistics.md#contrasts": "1,000 simulated studies; tests/study/test_uncertainty.py runs them",
    "statistics.md#seeds": "3,000 simulated studies; tests/study/test_anova.py runs fewer",
}

# What a section takes the reader to have already.
GIVEN = {
    "decisions.md#decisions-and-corrections": """
        masks=(DIR/targets/*)
        mkdir REDRAWN
        echo image_id,mask,decision > decisions.csv
        for at in 0 2 4 6 8 10; do
            name=${masks[at]##*/}
            echo "${name%_segmentation*},$name,redo" >> decisions.csv
            if ((at < 6)); then cp "${masks[at + 1]}" "REDRAWN/$name"; fi
        done
    """,
    "diagnosis.md#diagnosis": "cp TRUTH/labels.csv .",
    "diagnosis.md#ensembles": """
        $M.train task=diagnosis data.root=DIR model=resnet152,densenet161 seed=0,1 output_dir=outputs/mine
    """,
    "diagnosis.md#recod-titans-task-3": """
        $M.train experiment=recod_synthesis data.root=ISIC2018 data.extra=EXTRA data.fold=0,1,2
        $M.synthesize checkpoint=outputs/recod_synthesis data.root=ISIC2018 data.extra=EXTRA output_dir=TWINS
    """,
    "download.md#ima": """
        manifest() {
            echo image,mask
            for mask in "$PWD/$1"/targets/*; do
                name=${mask##*/}; echo "$PWD/$1/inputs/${name%_segmentation*}.jpg,$mask"
            done
        }
        mkdir outputs/downloads/imapp
        manifest MULTI > outputs/downloads/imapp/multi.csv
        manifest ISIC > outputs/downloads/imapp/test.csv
    """,
    "evaluation.md#scoring-predictions": """
        $M.train data.root=MULTI output_dir=lesions
        $M.train data.root=MULTI output_dir=attributes task=attributes
        $M.train data.root=MULTI output_dir=classes task=diagnosis
        rm -r DIR
        for folder in DIR NEW masks; do $M.predict checkpoint=lesions images=TEST output_dir=$folder; done
        $M.predict checkpoint=lesions images=TEST output_dir=OLD flips=true
        $M.predict checkpoint=attributes images=TEST output_dir=DIR
        $M.predict checkpoint=classes images=TEST output_dir=classified
        cp classified/predictions.csv .
        cp TRUTH/labels.csv LABELS.csv
    """,
    "extending.md#your-own-parts": f"cp {ROOT / 'examples/own_method/my_method.py'} .",
    "labels.md#labels-and-classes": "rm -r photos; cp -r DIR/inputs photos; cp DIR/labels.csv .",
    "prediction.md#prediction": """
        $M.train data.root=DIR output_dir=outputs/mine
        cp PH2/inputs/*000.jpg photos/arm.jpg
    """,
    "review.md#queues": "$M.train data.root=DIR output_dir=outputs/mine",
    "statistics.md#statistics": """
        $M.train experiment=demo
        $M.analyze output_dir=elsewhere
        cp elsewhere/results.csv scores.csv
    """,
    "statistics.md#another-method": """
        $M.train data.root=DIR +test_sets.truth=TRUTH seed=0,1 output_dir=outputs/mine
        cp -r TRUTH/targets SEED0
        cp -r TRUTH/targets SEED1
        masks=(SEED1/*)
        cp --remove-destination "${masks[0]}" "${masks[1]}"
    """,
    "statistics.md#folds-and-splits": "$M.train experiment=recod_task1 data.root=ISIC2018 data.fold=0,1",
    "synthesis.md#what-the-generator-sees": """
        $M.train data.root=DIR output_dir=outputs/segmenter
        $M.train data.root=DIR output_dir=outputs/attributes task=attributes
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
