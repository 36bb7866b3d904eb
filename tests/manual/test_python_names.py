"""Every Python name that the manual and the notebooks show, or showed in 0.2.0, can be imported."""

import json
import re
from pkgutil import resolve_name

import pytest

from lesion_agreement import api
from tests.manual.pages import PAGES, ROOT

OF_RELEASE_0_2 = {
    "audit": "AuditSettings audit",
    "data.agreement": "agreement_table kappa_by_trait kappa_percentiles pair_table threshold_counts",
    "data.dataset": "load_dataset",
    "data.demo": "demo_data",
    "data.settings": "DataSettings default_cache_dir",
    "evaluate": "evaluate",
    "masks.consensus": "majority soft_mean staple",
    "reports.audit_figures": "plot_kappas",
    "reports.audit_gallery": "outlined_image",
    "reports.figures": "house_style",
    "reports.study": "write_report",
    "reports.study_figures": "interaction_figure",
    "reports.tables": "read_csv",
    "scoring.settings": "EvaluateSettings",
    "study.analysis": "analyze",
    "study.findings": "cautions findings",
    "study.results": "load_study",
}


def names_in(text):
    yield from re.findall(r"\blesion_agreement(?:\.\w+)+", text)
    yield from (f"lesion_agreement.{name}" for name in re.findall(r"(?<![\w./])api\.(?!py\b)\w+", text))
    for module, names in re.findall(r"from (lesion_agreement[\w.]*) import (\([^)]*\)|.*)", text):
        yield from (f"{module}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", names))


def shown_names():
    texts = [page.read_text(encoding="utf-8") for page in PAGES.values()]
    for notebook in ROOT.glob("notebooks/*.ipynb"):
        texts += ["".join(cell["source"]) for cell in json.loads(notebook.read_bytes())["cells"]]
    names = {name for text in texts for name in names_in(text)}
    for module, own in (OF_RELEASE_0_2 | {"api": " ".join(api.__all__)}).items():
        names |= {f"lesion_agreement.{module}.{name}" for name in own.split()}
    return sorted(names)


@pytest.mark.parametrize("name", shown_names())
def test_the_name_can_be_imported(name):
    assert resolve_name(name) is not None
