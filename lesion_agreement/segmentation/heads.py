"""What the planes of a network's last layer mean."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad


class Heads(NamedTuple):
    """Logits. With `presence`, the others say where a lesion lies if there is one.

    Where some annotators see no lesion, a loss on pixels alone gives masks that are nearly always empty, or
    nearly never.
    """

    masks: Tensor  # [B, style, S, S]
    outlines: Tensor  # [B, K, S, S]
    presence: Tensor | None  # [B], of the share of annotators who see a lesion

    @classmethod
    def of(cls, planes: Tensor, n_styles: int, n_outlines: int, prior: float = 0) -> Self:
        """The planes are the common style, what each other style adds, the outlines, and any presence.

        With presence, the masks and outlines start from the logit `prior`.
        """
        masks, outlines, presence = planes.float().tensor_split([n_styles, n_styles + n_outlines], 1)
        if n_styles > 1:
            masks = torch.cat([masks[:, :1], masks[:, :1] + masks[:, 1:]], 1)
        if not presence.shape[1]:
            return cls(masks, outlines, None)
        masks, outlines = masks + prior, _smoothed(outlines) + prior if n_outlines else outlines
        lesion = (outlines if n_outlines else masks).detach().mean(1).sigmoid()
        return cls(masks, outlines, (lesion * presence[:, 0]).sum((1, 2)) / (lesion.sum((1, 2)) + 1e-3))

    def drawn(self) -> tuple[Tensor, Tensor]:
        """The masks, if most annotators see a lesion, and as many of the outlines as would see it."""
        if self.presence is None:
            return self.masks, self.outlines
        count, presence = self.outlines.shape[1], self.presence[:, None, None, None]
        shares = (torch.arange(count, device=presence.device)[:, None, None] + 0.5) / count
        return self.masks.minimum(presence), self.outlines.minimum(presence - (shares / (1 - shares)).log())


def _smoothed(planes: Tensor) -> Tensor:
    """A 3x3 binomial filter. Outlines otherwise show the checkerboard of a decoder's upsampling."""
    planes = pad(planes, (1, 1, 1, 1), "replicate")
    for _ in range(2):
        planes = planes[..., 1:, :] + planes[..., :-1, :]
        planes = planes[..., 1:] + planes[..., :-1]
    return planes / 16
