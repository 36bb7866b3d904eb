"""Batches of cached images and conditioned masks. Nothing is decoded or conditioned inside an epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.augmentation.grids import draw_motions, moved
from lesion_agreement.augmentation.pipelines import Augmenter
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.runs.own_parts import Part
from lesion_agreement.segmentation.settings import Augmentation
from lesion_agreement.segmentation.targets import Target, Targets, Weighting, kappa_weights
from lesion_agreement.training.batches import Batch, stacked
from lesion_agreement.training.datamodule import BatchDataModule


class SegmentationDataModule(BatchDataModule):
    """A sample is one view of an image. `batching` has the arguments of `BatchDataModule`."""

    def __init__(
        self,
        training: Dataset,
        validation: Dataset,
        *,
        augmentation: Augmentation | Part = "standard",
        conditioning: Conditioning = "none",
        target: Target = "random",
        weighting: Weighting = "none",
        epoch_images: int | None = None,  # an epoch is as long as a pass over this many
        outlines: int = 1,
        styles: Sequence[int] = (),  # for each training mask, its place among the network's styles
        annotators: Sequence[int] = (),  # for each training mask, who drew it; a batch then has every mask
        **batching: Any,
    ) -> None:
        super().__init__(training, validation, **batching)
        self.outlines, self.styles, self.annotators = outlines, np.array(styles), np.array(annotators)
        self.pixels, self.targets = training.pixels(), Targets(training, target, conditioning)
        self.weights = kappa_weights(training.kappas("none")) if weighting == "kappa" else None
        self.augment, self.moves_features = Augmenter(augmentation), augmentation == "features"
        self.n_views = (self.training_features or self.augment).n_views
        self.pass_samples = np.arange(len(training.images) * self.n_views)
        self.epoch_samples = (epoch_images or len(training.images)) * self.n_views
        self.validation_pixels = validation.pixels()
        self.validation_masks = validation.conditioned(conditioning)
        self.validation_spans = validation.images[["first_mask", "n_masks"]].to_numpy()

    def training_batch(self, samples: NDArray[np.int64], generator: np.random.Generator) -> Batch:
        """Give `image` uint8 [B, S, S, 3], `mask` uint8 [B, S, S] from `Targets`, and any `weight` [B].

        Outlines and styles add `masks` uint8 [B, K, S, S] of annotators in random order, the first one's
        `style`, and for outlines the `n_masks` and `share` that show a lesion. With `annotators` [B, K],
        `masks` has all of an image's, and empty ones where that is -1. A probe's cached views take the
        augmentation's place. They add `features`, and shrink all pictures.
        """
        rows, views = np.divmod(samples, self.n_views)
        drawn = self.targets.draw(rows, generator)
        if has_more := self.outlines > 1 or len(self.styles) or len(self.annotators):
            takes_all = len(self.annotators)
            chosen, facts = self._every_mask(rows) if takes_all else self._draw_for_heads(rows, generator)
            drawn = [  # as further channels, which move alike
                np.dstack([one, *map(self.targets.levels, more)])
                for one, more in zip(drawn, chosen, strict=True)
            ]
        if features := self.training_features:
            batch = features.batch(samples) | stacked(mask=list(map(features.shrunk_mask, samples, drawn)))
            if self.moves_features:
                motions = draw_motions(len(samples), generator)
                batch = {name: moved(squares, motions) for name, squares in batch.items()}
        else:
            self.augment.draw_from(generator)
            augmented = map(self.augment, (self.pixels[row] for row in rows), drawn, views)
            images, masks = zip(*augmented, strict=True)
            batch = stacked(image=images, mask=masks)
        if has_more:
            planes = batch["mask"].permute(0, 3, 1, 2).contiguous()
            batch |= facts | {"mask": planes[:, 0], "masks": planes[:, 1:]}
        if "annotators" in batch:  # not before, since an augmentation may fill masks with any level
            batch["masks"][batch["annotators"] < 0] = 0
        return batch if self.weights is None else batch | stacked(weight=self.weights[rows])

    def validation_batch(self, rows: Sequence[int]) -> Batch:
        """Give `image`, `masks` bool [B, K, M, M] and `n_masks` [B]. An image's last mask fills up K."""
        first, n_masks = self.validation_spans[rows].T
        places = first[:, None] + np.minimum(np.arange(n_masks.max()), n_masks[:, None] - 1)
        masks = [[self.validation_masks[place] for place in own] for own in places]
        features, pixels = self.validation_features, self.validation_pixels
        inputs = features.batch(rows) if features else stacked(image=[pixels[row] for row in rows])
        return inputs | stacked(masks=masks, n_masks=n_masks)

    def _every_mask(self, rows: NDArray) -> tuple[NDArray, Batch]:
        """Give [image, K] rows of masks. K is the same in every batch, as a compiled network wants."""
        most = self.targets.n_masks.max()
        chosen = np.array([np.resize(self.targets.spans[row], most) for row in rows])
        is_repeat = np.arange(most) >= self.targets.n_masks[rows, None]
        return chosen, stacked(annotators=np.where(is_repeat, -1, self.annotators[chosen]))

    def _draw_for_heads(self, rows: NDArray, generator: np.random.Generator) -> tuple[NDArray, Batch]:
        """Draw [image, K] rows of masks, repeated where there are too few. Outlines take no empty ones."""
        masks = [generator.permutation(self.targets.spans[row]) for row in rows]
        facts: dict[str, NDArray] = {}
        if self.outlines > 1:
            marked = [own[[self.targets.masks[mask].any() for mask in own]] for own in masks]
            facts["n_masks"] = np.array([len(own) for own in marked])
            facts["share"] = (facts["n_masks"] / self.targets.n_masks[rows]).astype(np.float32)
            masks = [some if len(some) else own for some, own in zip(marked, masks, strict=True)]
        chosen = np.array([np.resize(own, self.outlines) for own in masks])
        if len(self.styles):
            facts["style"] = self.styles[chosen[:, 0]]
        return chosen, stacked(**facts)
