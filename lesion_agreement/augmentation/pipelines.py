"""albumentations' pipelines for an image with its mask: ours, and a user's."""

import random
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.augmentation.phones import from_afar
from lesion_agreement.augmentation.warps import Pixels
from lesion_agreement.errors import UserError
from lesion_agreement.process import environment
from lesion_agreement.runs.own_parts import TARGET, Part, build
from lesion_agreement.settings import as_list

with environment(NO_ALBUMENTATIONS_UPDATE="1"):  # its import otherwise asks the network for news
    import albumentations as A


_NOISE_SD = 2.0
_FACTOR_MEAN, _FACTOR_SD = 0.5, 0.1
_NOISE_WINDOWS = 2**20
_FROM_AFAR = 0.3  # the share of `wide`'s images


@cache
def _noise(size: int) -> NDArray[np.int8]:
    """Each view takes a random window of these values, which is far faster than drawing its own."""
    return np.rint(np.random.default_rng(0).normal(0, _NOISE_SD, size + _NOISE_WINDOWS)).astype(np.int8)


class Noise(A.ImageOnlyTransform):
    """Gaussian noise in grey levels, clipped. `A.GaussNoise` gives too little of it on uint8."""

    def apply(self, img: Pixels, **_: Any) -> Pixels:
        start = self.random_generator.integers(_NOISE_WINDOWS)
        noise = _noise(img.size)[start : start + img.size].reshape(img.shape)
        return cv2.add(img, noise, dtype=cv2.CV_8U)  # type: ignore[return-value]


class _Enhancement(A.ImageOnlyTransform):
    def get_params(self) -> dict[str, float]:
        return {"factor": self.random_generator.normal(_FACTOR_MEAN, _FACTOR_SD)}


class Contrast(_Enhancement):
    """Pillow's `ImageEnhance.Contrast`: a blend with the image's mean grey."""

    def apply(self, img: Pixels, factor: float, **_: Any) -> Pixels:
        grey = round(cv2.mean(cv2.cvtColor(img, cv2.COLOR_RGB2GRAY))[0])
        levels = np.clip(grey + factor * (np.arange(256) - grey), 0, 255).astype(np.uint8)
        return cv2.LUT(img, levels)  # type: ignore[return-value]


class Colour(_Enhancement):
    """Pillow's `ImageEnhance.Color`: a blend with the image in grey."""

    def apply(self, img: Pixels, factor: float, **_: Any) -> Pixels:
        grey = cv2.cvtColor(cv2.cvtColor(img, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        # The paper's version of Pillow truncated, where OpenCV rounds.
        return cv2.addWeighted(img, factor, grey, 1 - factor, -0.499)  # type: ignore[return-value]


class FromAfar(A.DualTransform):
    def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        return {"seen": from_afar(data["image"], data["mask"], self.random_generator)}

    def apply(self, img: Pixels, seen: tuple[Pixels, Pixels], **_: Any) -> Pixels:
        return seen[0]

    def apply_to_mask(self, mask: Pixels, seen: tuple[Pixels, Pixels], **_: Any) -> Pixels:
        return seen[1]


def _standard() -> list[A.BasicTransform]:
    return [
        A.D4(),
        A.Affine(
            scale=(0.6, 1.7),  # in other clinics' images, lesions are much smaller or fill the frame
            keep_ratio=False,
            rotate=(-45, 45),
            translate_percent=(-0.1, 0.1),
            border_mode=cv2.BORDER_REPLICATE,
            p=0.9,
        ),
        A.ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3, hue=0.05, p=0.9),
    ]


class Augmenter:
    """An epoch shows each image once in each of `n_views` views."""

    def __init__(self, augmentation: str | Part) -> None:
        views: Sequence[list[Any]] = [[]]
        if isinstance(augmentation, dict):
            views = [list(as_list(build(augmentation)))]
            if not all(isinstance(each, A.BasicTransform | A.BaseCompose) for each in views[0]):
                raise UserError(f"{augmentation[TARGET]} must give albumentations' transforms.")
        elif augmentation == "paper":
            views = [[], [Noise(p=1)], [Contrast(p=1)], [Colour(p=1)]]
        elif augmentation == "standard":
            views = [_standard()]
        elif augmentation == "wide":
            turn, zoom, colours = _standard()
            views = [[turn, A.OneOrOther(FromAfar(p=1), A.Sequential([zoom], p=1), p=_FROM_AFAR), colours]]
        self._views = [A.Compose(transforms) for transforms in views]
        self.n_views = len(views)

    def draw_from(self, generator: np.random.Generator) -> None:
        """A pipeline otherwise keeps its own generator, which every worker and epoch would repeat."""
        python_generator = random.Random(generator.bytes(8))
        for view in self._views:
            view.set_random_state(generator, python_generator)

    def __call__(self, image: Pixels, mask: Pixels, view: int) -> tuple[Pixels, Pixels]:
        """image [S, S, 3], mask [S, S]. Its levels are moved and never blended."""
        augmented = self._views[view](image=image, mask=mask)
        if (found := (augmented["image"].dtype, augmented["image"].shape)) != (image.dtype, image.shape):
            raise UserError(
                f"The augmentation must keep images uint8 {image.shape}, not {found[0]} {found[1]}. "
                "The network does the normalising, and data.size sets the size."
            )
        return augmented["image"], augmented["mask"]
