import shutil
import subprocess
import sys

import pytest

from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.commands import COMMANDS
from lesion_agreement.errors import UserError


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("data.root=no such folder", "no such folder"),
        ("+test_sets.ph2=nowhere", r"test_sets.ph2.*nowhere"),
        ("test_sets.ph2=.", r"\+test_sets.ph2="),
        ("conditioning=none,openning", "conditioning=openning.*'opening'"),
        ("data.corrections=", "data.corrections= is empty"),
        ("+logger._target_=no.Logger", "Cannot import _target_=no.Logger"),
        ("model=linknt", r"(?s)model/linknt.*linknet"),
        ("trainer.max_epoch=3", "Did you mean trainer.max_epochs"),
        ("+trainer.epochs=3", "no key trainer.epochs"),
        ("data.size=100", "data.size=100.*multiple of 32"),
        ("optimizer.lr=fast", "optimizer.lr=fast"),
        ("trainer.devices=2", "trainer.devices=2: Input should be 1"),
        ("seed=(1", r"Cannot read seed=\(1"),
        ("selection.threshold=0.5,-1", "would remove nothing"),
        ("selection.ids=gone.txt", "gone.txt"),
        ("test_conditionings=none,opening", "as one list"),
        ("experiment=less_is_more_as_run", "give paper_lists=DIR"),
    ],
)
def test_a_mistake_is_named_before_anything_is_trained(train, tmp_path, override, named):
    with pytest.raises(SystemExit, match=named):
        train("training_set=best", override)
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("override", ["experiment=less_is_more", "+test_sets.ph2=."])
def test_real_work_is_not_done_on_demo_data_unasked(train, override):
    with pytest.raises(SystemExit, match=r"needs data\.root"):
        train(override, base=[])


def test_an_unreadable_file_exits_without_a_traceback(tiny, lesions, tmp_path):
    root = shutil.copytree(lesions, tmp_path / "broken")
    (root / "inputs" / "img007.jpg").write_text("not a picture")
    command = [sys.executable, "-m", "lesion_agreement.train", *tiny, f"data.root={root}"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert "img007.jpg" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("typed", "passed"),
    [
        ("data.root=my data/é", "data.root='my data/é'"),
        ("data.root=a,b c", "data.root='a','b c'"),
        ("data.root=[a (1), b]", "data.root=['a (1)', 'b']"),
        ("data.root=['a,b',c]", "data.root=['a,b',c]"),
        ("data.root=null", "data.root=null"),
        ("output_dir=lr=1,2", "output_dir='lr=1,2'"),
        ("+test_sets.x=Anna's", r"+test_sets.x='Anna\'s'"),
        ("seed=0,1", "seed=0,1"),
        ("data.decisions=révision/d (1).csv", "data.decisions='révision/d (1).csv'"),
        ("data.annotator=José,007", "data.annotator='José','007'"),
        ("data.annotator=range(1,4)", "data.annotator=range(1,4)"),
        ("data.masks={id}.png", "data.masks='{id}.png'"),
        ("init=null,.", "init=null,'.'"),
        ("paper_lists=2020", "paper_lists='2020'"),
    ],
)
def test_paths_need_no_quoting(typed, passed):
    assert Arguments.parse(["-m", typed]).overrides == (passed,)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_key_that_holds_a_path_takes_any_text_but_none(command):
    kinds = [pair for each in COMMANDS[command].settings_types() for pair in each.key_types()]
    keys = {key.replace("*", "a") for key, kind in kinds if "Path" in str(kind) and "dict[" not in str(kind)}
    assert keys
    for key in keys:
        assert Arguments.parse([f"{key}=é (1)"], command).overrides == (f"{key}='é (1)'",)
        for empty in "", "''":
            with pytest.raises(UserError, match="is empty"):
                Arguments.parse([f"{key}={empty}"], command)
