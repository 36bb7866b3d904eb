"""The house style of figures, and saving one as PNG and PDF."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from lesion_agreement.process import log_level
from lesion_agreement.reports.page import embed_image

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
WIDTH = 9.0  # inches; a figure of this width fills the page's column
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#8a939c",
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.dpi": 160,
    "figure.figsize": (WIDTH, 3.4),
    "font.size": 9,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "text.parse_math": False,  # a user's name may hold dollar signs
}


@contextmanager
def house_style() -> Iterator[None]:
    """Build and save figures inside this block; it also works as a decorator.

    No text is read as mathematics, so a logarithmic axis needs a plain formatter (`LogFormatter`).
    """
    # fontTools would log every glyph of every PDF.
    with matplotlib.style.context(["default", _STYLE]), log_level(logging.WARNING, "fontTools"):
        yield


@house_style()
def save_figure(figure: Figure, stem: Path, alt: str, synthetic: bool = False) -> Markup:
    """Write `<stem>.png` and `<stem>.pdf`, and return the PNG as an `<img>` for a page."""
    if synthetic:  # a figure travels without its page
        figure.suptitle("Synthetic data", x=0.99, ha="right", fontsize=8, color="0.4")
    stem.parent.mkdir(parents=True, exist_ok=True)
    png = Path(f"{stem}.png")
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    # While a figure has any layout engine, even "none", saving it draws it twice.
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        figure.savefig(png, pil_kwargs={"compress_level": 1})
        figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
    return embed_image(png.read_bytes(), "image/png", alt)
