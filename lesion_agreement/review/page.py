"""`review.html`: one file with its style, scripts and pictures."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from lesion_agreement.reports.page import TEMPLATES, write_page

_SCRIPTS = (
    "csv",
    "storage",
    "decisions",
    "table",
    "pictures",
    "viewer",
    "elements",
    "queue",
    "panel",
    "main",
)


def write_review(path: Path, contents: dict[str, Any], pictures: Iterable[dict[str, Any]]) -> None:
    folder = files("lesion_agreement.review") / "templates"
    script = '"use strict";\n' + "\n".join((folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    digest = b64encode(sha256(script.encode()).digest()).decode()  # the browser runs no other script
    values = {"contents": contents, "pictures": pictures, "script": Markup(script), "script_digest": digest}
    template = TEMPLATES.from_string((folder / "review.html").read_text("utf-8"))
    write_page(path, template, style=Markup((folder / "review.css").read_text("utf-8")), **values)
