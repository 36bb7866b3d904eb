import html
import re

import numpy as np
import pytest
from PIL import Image

from lesion_agreement import api


def bar(width):
    mask = np.zeros((40, 40), bool)
    mask[10:30, 5 : 5 + width] = True
    return mask


@pytest.fixture
def report(tmp_path):
    """Two annotators draw 12 bars 20 and 22 wide. Returns the page's text for predictions of one width."""

    def text(width, *keys):
        rows = ["image,mask,annotator"]
        (tmp_path / "model").mkdir()
        for number in range(12):
            Image.new("RGB", (40, 40), (20 * number, 90, 90)).save(tmp_path / f"i{number}.png")
            Image.fromarray(bar(width)).save(tmp_path / "model" / f"i{number}.png")
            for name, drawn in ("ann", 20), ("bob", 22):
                Image.fromarray(bar(drawn)).save(tmp_path / f"i{number}_{name}.png")
                rows.append(f"i{number}.png,i{number}_{name}.png,{name}")
        (tmp_path / "manifest.csv").write_text("\n".join(rows))
        places = f"data.root={tmp_path / 'manifest.csv'}", f"predictions={tmp_path / 'model'}"
        api.evaluate(*places, f"output_dir={tmp_path / 'out'}", f"cache_dir={tmp_path / 'cache'}", *keys)
        page = (tmp_path / "out" / "report.html").read_text("utf-8").partition("<body>")[2]
        return re.sub(r"\s+", " ", html.unescape(re.sub("<[^>]+>", "", page)))

    return text


def test_a_poor_model_is_called_worse_than_people_and_no_chart_is_promised(report, tmp_path):
    text = report(10)
    assert f"by {(10 / 20 + 10 / 22) / 2:.0%} on average" in text and "fail on 12 of the 12 images" in text
    assert "worse than these match each other" in text and "can beat" not in text
    assert "PDF" not in text and "Left out" not in text and str(tmp_path) not in text


def test_images_that_a_review_dropped_are_said_to_be_left_out(report, tmp_path):
    (tmp_path / "decisions.csv").write_text("image_id,mask,decision\ni0,,drop\ni1,,drop\n")
    text = report(21, f"data.decisions={tmp_path / 'decisions.csv'}")
    assert "Left out: 2 images that the review dropped" in text
    assert "better than these match each other" in text and str(tmp_path) not in text
