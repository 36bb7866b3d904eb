"""Reports on A4, as Chromium prints them and as poppler reads the PDF back."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from benchmarks.browser import CHROMIUM, LAUNCH
from lesion_agreement.reports.page import TEMPLATES, write_page
from lesion_agreement.reports.tables import html_table

pytestmark = pytest.mark.skipif(
    not (CHROMIUM and shutil.which("pdftotext")), reason="needs Chromium and pdftotext"
)

PAGE = """{% extends "base.html" %}{% block title %}Title{% endblock %}{% block content %}
<figure>{{ wide }}</figure>
<details><summary>Outer</summary><details><summary>Inner</summary>
<figure>{{ long }}</figure></details></details>
{% endblock %}"""


def printed_words(file):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(**LAUNCH).new_page()
        page.goto(file.as_uri())
        pdf = page.pdf(prefer_css_page_size=True)
    layout = subprocess.run(["pdftotext", "-bbox", "-", "-"], input=pdf, capture_output=True, check=True)
    found = re.findall(r'xMax="([\d.]+)"[^>]*>([^<]+)</word>', layout.stdout.decode())
    assert b'<page width="59' in layout.stdout  # points of A4
    assert max(float(right) for right, _ in found) < 560  # inside the margin
    return [word for _, word in found]


def test_wide_tables_long_tables_and_closed_sections_print_whole(tmp_path):
    columns = [f"sensitivity_{number}" for number in range(14)]
    wide = pd.DataFrame(np.arange(28).reshape(2, 14) + 0.125, columns=columns)
    wide.insert(0, "file", ["begin" + "x" * 150 + "end", "short"])
    long = pd.DataFrame({"row": [f"row{number}" for number in range(150)]})
    tables = {"wide": html_table(wide), "long": html_table(long)}
    words = printed_words(write_page(tmp_path / "page.html", TEMPLATES.from_string(PAGE), **tables))
    assert {*columns, *(f"{number}.125" for number in range(28)), *long["row"]} <= set(words)
    assert "".join(words).count("x") == 150
