"""The style in which `predict` draws: by name, or the one that fits a few of the user's masks."""

import logging
from collections.abc import Sequence

import pandas as pd

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings, default_cache_dir
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.segmentation.testing import jaccard_by_style

log = logging.getLogger(__name__)


def choose_style(members: Sequence[Segmenter], settings: PredictSettings) -> tuple[str, Seen]:
    """One that all members have, and the images that had a say in the choice."""
    known = [style for style in members[0].styles if all(style in member.styles for member in members)]
    if len(known) < 2:
        raise UserError(
            "The checkpoint has no styles to choose from, or its members share none. Train with "
            "model.styles=annotator, or another column."
        )
    if settings.style:
        if not (named := [style for style in known if style.casefold() == settings.style.casefold()]):
            raise UserError(f"style={settings.style} is none of the checkpoint's: {some_of(known, 40)}.")
        return named[0], Seen()
    scores = []
    for member in members:
        keys = DataSettings(root=settings.style_from, size=member.description["size"])
        try:
            examples = load_dataset(keys, settings.cache_dir or default_cache_dir())
        except UserError as error:
            raise UserError(f"style_from: {error}") from error
        scores.append(jaccard_by_style(member, examples).mean())
    ranked = pd.DataFrame(scores)[known].mean().sort_values(ascending=False, kind="stable")
    listed = ", ".join(f"{style} {score:.3f}" for style, score in ranked.items())
    log.info("Jaccard with the masks of %d images, by style: %s.", len(examples.images), listed)
    return ranked.index[0], Seen.of(examples)
