import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesion_agreement.io.spreadsheets import escape_cell, read_csv, unescape_cell, write_csv
from lesion_agreement.reports.tables import html_table, latex_table, save_table


@given(st.text(alphabet="'=+-@\t\r a1", max_size=5))
def test_escaping_is_reversible_and_leaves_no_formula(text):
    assert unescape_cell(escape_cell(text)) == text
    assert not escape_cell(text).lstrip().startswith(("=", "+", "-", "@"))


def test_a_spreadsheet_gets_names_as_text_and_numbers_as_numbers(tmp_path):
    table = pd.DataFrame({"=id": ["=1+1", "@a", "'tis"], "gain": [-0.5, 1, 2], "mixed": [-1, "-x", None]})
    write_csv(table, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open() as file:
        assert list(csv.reader(file)) == [
            ["'=id", "gain", "mixed"],
            ["'=1+1", "-0.5", "-1"],
            ["'@a", "1.0", "'-x"],
            ["'tis", "2.0", ""],
        ]


@pytest.mark.parametrize("ids", [["007", "010", "1e3"], ["NA", "None", "null"], ["=a", "'=a", 'é,"\n']])
def test_reading_restores_what_was_written(tmp_path, ids):
    table = pd.DataFrame({"id": ids, "kappa": [0.1 + 0.2, np.nan, -1 / 3], "n": [1, 2, 3]})
    write_csv(table, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_csv(tmp_path / "t.csv", ["id"]), table, rtol=1e-14)


def test_latex_escapes_text_and_sets_a_minus():
    table = pd.DataFrame({"a_b": [r"[\input{x}", "5% & $--#"], "gain": [-0.25, np.nan], "n": [1200, 3]})
    assert latex_table(table, {"gain": ".0%"}).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"a\_b & gain & n \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\} & $-$25\% & 1,200 \\",
        r"5\% \& \$-{}-\# &  & 3 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_html_escapes_cells_and_headers():
    page = html_table(pd.DataFrame({"<b>": ["<i>&"], "p": [0.0001]}), {"p": lambda p: "<0.001"})
    assert '<th class="text">&lt;b&gt;</th>' in page
    assert '<td class="text">&lt;i&gt;&amp;</td><td class="number">&lt;0.001</td>' in page


def test_the_csv_keeps_the_digits_that_the_page_rounds(tmp_path):
    page = save_table(pd.DataFrame({"kappa": [0.123456]}), tmp_path / "tables" / "above_0.5")
    assert ">0.123<" in page
    assert "0.123456" in (tmp_path / "tables" / "above_0.5.csv").read_text()
    assert r"0.123 \\" in (tmp_path / "tables" / "above_0.5.tex").read_text()
