"""One self-contained HTML file from a template in `templates/`."""

from base64 import b64encode
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.io.atomic import replacing

TEMPLATES = Environment(
    loader=PackageLoader("lesion_agreement.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["thousands"] = "{:,}".format
TEMPLATES.filters["percent"] = lambda share, digits=0: f"{share:.{digits}%}"


def render(template: str, /, **values: object) -> Markup:
    """A page, or a part of one. Every value but a `Markup` is escaped."""
    return Markup(TEMPLATES.get_template(template).render(**values))


def write_page(path: Path, template: str | Template, /, **values: object) -> Path:
    """Render a whole page, piece by piece: a value may be a generator of more than memory holds."""
    pieces = TEMPLATES.get_template(template).generate(package_version=version("lesion_agreement"), **values)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(piece.encode(errors="replace") for piece in pieces)
    return path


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
