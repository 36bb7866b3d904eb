import logging
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_dir, version
from hydra.core.hydra_config import HydraConfig
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image
from scipy.ndimage import label

from lesion_agreement import api
from tests.annotated_lesions import write_annotated
from tests.budgets import tiny_budget
from tests.lesions import write_lesions


@pytest.fixture(autouse=True)
def notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["kernel", "-f", "connection.json"])


def process_state():
    loggers = logging.root, logging.getLogger("lesion_agreement"), logging.getLogger("__main__")
    logs = [(logger.level, list(logger.handlers)) for logger in loggers]
    hydra = version.getbase(), HydraConfig.initialized()
    return (
        list(sys.argv),
        Path.cwd(),
        logs,
        hydra,
        os.getenv("HYDRA_FULL_ERROR"),
        signal.getsignal(signal.SIGINT),
    )


def test_a_study_twice_beside_the_callers_own_hydra(tiny, other_lesions, shared_cache, tmp_path, monkeypatch):
    write_lesions(tmp_path / "data", 12)
    (tmp_path / "mine.yaml").write_text("answer: 42")
    keys = *tiny, "data.root=data", "seed=0,1", "jobs=1"
    with initialize_config_dir(str(tmp_path), version_base="1.2"), monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        before = process_state()
        study = api.train(*keys)
        assert study.folder == tmp_path / "study"
        assert list(study.runs["seed"]) == [0, 1]
        assert study.runs["work_left"].isna().all()
        assert api.train(*keys).runs.equals(study.runs)

        report = api.analyze(f"study={study.folder}")
        assert set(report.results["run"]) == set(study.runs["run"])
        assert (report.folder / "report.html").is_file()

        predicted = api.predict(f"checkpoint={study.folder}", f"images={other_lesions / 'inputs'}")
        mask = api.load_predictor(study.folder)(other_lesions / "inputs" / "other000.jpg")
        parts = np.bincount(label(mask, np.ones((3, 3)))[0][mask])
        assert predicted.table.set_index("image_id")["area_px"]["other000"] == parts.max()
        scores = api.evaluate(f"predictions={predicted.folder}", f"data.root={other_lesions}")
        assert scores.summary["jaccard"] == pytest.approx(scores.table["jaccard"].mean())

        write_lesions(tmp_path / "data", 12, seed=7)
        assert not set(api.train(*keys, "dry_run=true").runs["run"]) & set(study.runs["run"])
        assert process_state() == before
        assert compose("mine").answer == 42


@pytest.mark.parametrize("task", ["diagnosis", "attributes"])
def test_the_other_tasks_predict_a_row_an_image(task, shared_cache, tmp_path):
    write_annotated(tmp_path / "data", 12)
    keys = "data.root=data", f"cache_dir={shared_cache}"
    study = api.train(f"task={task}", *tiny_budget(task), *keys)
    table = api.predict(f"checkpoint={study.folder}", "images=data/inputs", keys[1]).table
    assert list(table.iloc[:, 0]) == list(api.load_dataset(*keys, task=task).images["image_id"])
    assert table.iloc[:, 1:].astype(float).stack().between(0, 1).all()


def test_a_second_call_sees_a_redrawn_mask(shared_cache, tmp_path):
    write_lesions(tmp_path / "data", 6)
    keys = "data.root=data", f"cache_dir={shared_cache}", "data.mask_size=64"

    def kappa():
        masks = api.load_dataset(*keys).conditioned("none")
        audited = api.audit(*keys, "gallery=0", "conditionings=none").agreement.set_index("image_id")
        assert audited.loc["img000", "kappa"] == pytest.approx(api.cohens_kappa(masks[0], masks[1]))
        return audited.loc["img000", "kappa"]

    assert kappa() < 1
    first, second = sorted(tmp_path.glob("data/targets/img000*"))
    Image.fromarray(np.asarray(Image.open(first))).save(second)
    assert kappa() == 1


@pytest.mark.parametrize("function", ["train", "audit", "analyze", "predict", "evaluate", "load_dataset"])
@pytest.mark.parametrize(("key", "named"), [("outputdir=x", "mean output_dir"), ("--help", "not a key")])
def test_a_mistake_raises_and_changes_nothing(function, key, named):
    before = process_state()
    with pytest.raises(api.UserError, match=named):
        getattr(api, function)(key)
    assert process_state() == before


def test_ctrl_c_interrupts_a_training_and_does_not_exit(tiny, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("lesion_agreement.segmentation.module.SegmentationModule.training_step", interrupt)
    before = process_state()
    with pytest.raises(KeyboardInterrupt):
        api.train(*tiny)
    assert process_state() == before


@pytest.mark.slow
def test_workers_of_a_second_call_in_a_kernel_read_the_changed_data(tiny, tmp_path):
    cell = f"""
write_lesions(Path("data"), 12, seed=next(seeds))
study = api.train(*{tiny}, "data.root=data", "cross_validation=2", "jobs=2")
assert list(study.runs["work_left"].isna()) == [True, True]
"""
    start = f"""
import sys
from pathlib import Path
sys.path.append({str(Path(__file__).parents[2])!r})
from lesion_agreement import api
from tests.lesions import write_lesions
seeds = iter(range(2))
"""
    notebook = new_notebook(cells=[new_code_cell(code) for code in (start, cell, cell)])
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert len(list(tmp_path.glob("study/runs/*/counts.csv"))) == 4
