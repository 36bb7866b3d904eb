"""Writes `review.html`: one file with its style, scripts and pictures."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from markupsafe import Markup

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.reports.page import TEMPLATES, write_page
from lesion_agreement.review.contents import contents
from lesion_agreement.review.pictures import Drafts, pictures
from lesion_agreement.review.queue import Entry
from lesion_agreement.review.settings import ReviewSettings

PAGE = "review.html"
# In the order in which they need each other.
_SCRIPTS = """csv storage decisions verdicts table outlines mending pictures sketch viewer elements queue
    styles panel editor files review main"""


def write_review_page(
    path: Path, dataset: Dataset, queue: Sequence[Entry], drafts: Drafts, settings: ReviewSettings
) -> None:
    """The page shows the queue's images in its order, each with its masks and its draft, if it has any."""
    folder = files("lesion_agreement.review") / "templates"
    parts = [(folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split()]
    script = "\n".join(['"use strict";', *parts])
    write_page(
        path,
        TEMPLATES.from_string((folder / "review.html").read_text("utf-8")),
        contents=contents(dataset, queue, settings, drafts.paths),
        pictures=pictures(queue, drafts, settings.picture_size),
        style=Markup((folder / "review.css").read_text("utf-8")),
        script=Markup(script),
        script_digest=b64encode(sha256(script.encode()).digest()).decode(),  # the browser runs no other
    )
