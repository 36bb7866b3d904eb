"""One self-contained HTML file from a template in `templates/`."""

import re
from base64 import b64encode
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import counted
from lesion_agreement.io.atomic import replacing
from lesion_agreement.scoring.intervals import RESAMPLES


def with_contents(page: Markup) -> Markup:
    """Fill a page's empty `<nav></nav>` with links to its `<h2>` headings."""
    links: list[str] = []

    def numbered(heading: re.Match) -> str:
        links.append(f'<a href="#part{len(links) + 1}">{heading[1]}</a>')
        return f'<h2 id="part{len(links)}">{heading[1]}</h2>'

    text = re.sub("<h2>(.*?)</h2>", numbered, str(page))
    return Markup(text.replace("<nav></nav>", f"<nav>{' '.join(links)}</nav>"))


TEMPLATES = Environment(
    loader=PackageLoader("lesion_agreement.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["resamples"] = RESAMPLES
TEMPLATES.filters |= {"thousands": "{:,}".format, "counted": counted, "with_contents": with_contents}
TEMPLATES.filters["percent"] = lambda share, digits=0: f"{share:.{digits}%}"


def render(template: str, /, **values: object) -> Markup:
    """A page, or a part of one. Every value but a `Markup` is escaped."""
    return Markup(TEMPLATES.get_template(template).render(**values))


def write_page(path: Path, template: str | Template, /, **values: object) -> Path:
    """Render a whole page, piece by piece: a value may be a generator of more than memory holds."""
    values |= {
        "package_version": version("lesion_agreement"),
        "has_figures": (path.parent / "figures").is_dir(),
    }
    pieces = TEMPLATES.get_template(template).generate(values)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(piece.encode(errors="replace") for piece in pieces)
    return path


def changed_keys(data: DataSettings) -> list[str]:
    """The `data.*` keys that a reader must know of, without the user's folders."""
    return [
        f"data.{key}={','.join(each.name if isinstance(each, Path) else str(each) for each in values)}"
        for key, values in data.changed().items()
        if key != "root"
    ]


def embed_image(content: bytes, media_type: str, alt: str) -> Markup:
    """An `<img>` that holds the file's content, so that the page needs nothing beside it."""
    return Markup('<img alt="{}" src="data:{};base64,{}">').format(
        alt, media_type, b64encode(content).decode()
    )


def embed_picture(pixels: NDArray[np.uint8], alt: str) -> Markup:
    """An `<img>` of a uint8 [H, W, 3] photograph. Colour is not subsampled, which would smear outlines."""
    content = BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=88, subsampling=0)
    return embed_image(content.getvalue(), "image/jpeg", alt)
