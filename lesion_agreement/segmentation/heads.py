"""What the planes of a network's last layer mean."""

from typing import NamedTuple, Self

import torch
from torch import Tensor


def n_planes(n_styles: int, n_outlines: int) -> int:
    """One for the common style, one for what each other style adds, the outlines, and one for `presence`."""
    return n_styles + (n_outlines + 1 if n_outlines else 0)


class Heads(NamedTuple):
    """Logits. With outlines, they say where a lesion lies if there is one, and `presence` whether there is.

    A loss on pixels alone cannot settle that: its outlines are empty for all images, or for none.
    """

    masks: Tensor  # [B, style, S, S]
    outlines: Tensor  # [B, K, S, S]
    presence: Tensor | None  # [B], of the share of annotators who see a lesion

    @classmethod
    def of(cls, planes: Tensor, n_styles: int) -> Self:
        masks, rest = planes.float().tensor_split([n_styles], 1)
        if n_styles > 1:
            masks = torch.cat([masks[:, :1], masks[:, :1] + masks[:, 1:]], 1)
        if not rest.shape[1]:
            return cls(masks, rest, None)
        outlines, lesion = rest[:, :-1], rest[:, :-1].detach().mean(1).sigmoid()
        return cls(masks, outlines, (lesion * rest[:, -1]).sum((1, 2)) / (lesion.sum((1, 2)) + 1e-3))

    def drawn(self) -> tuple[Tensor, Tensor]:
        """The masks, if most annotators see a lesion, and as many of the outlines as would see it."""
        if self.presence is None:
            return self.masks, self.outlines
        count, presence = self.outlines.shape[1], self.presence[:, None, None, None]
        shares = (torch.arange(count, device=presence.device)[:, None, None] + 0.5) / count
        return self.masks.minimum(presence), self.outlines.minimum(presence - (shares / (1 - shares)).log())
