"""Networks whose answers are known without training, and photographs to try them on."""

import numpy as np
import torch
from PIL import ExifTags, Image

from lesion_agreement.training.checkpoints import write_checkpoint


class Darkness(torch.nn.Module):
    """Lesion is what is darker than `level`. `tilt` favours the top left, so that flips matter."""

    def __init__(self, size=64, level=128, tilt=0.0, outlines=0):
        super().__init__()
        self.n_outlines, self.styles = outlines, ["common"]
        self.description, self.level = {"size": size}, level
        ramp = torch.linspace(1, -1, size)
        self.register_buffer("bias", tilt * (ramp[:, None] + 2 * ramp))

    def forward(self, images):
        return (self.level - images.float().mean(-1)) / 20 + self.bias

    def with_outlines(self, images):
        """Each outline takes in lighter skin than the one before."""
        return torch.stack([self(images) + number for number in (0, *range(self.n_outlines))], 1)


def known_checkpoint(path, monkeypatch, **arguments):
    """A file that predict loads as `Darkness(**arguments)`."""
    write_checkpoint(path, {"description": {"task": "segmentation"}, "arguments": arguments})
    monkeypatch.setattr(
        "lesion_agreement.segmentation.inference.load_network",
        lambda stored, _: Darkness(**stored.contents["arguments"]),
    )
    return path


def ellipse(height=150, width=210, x=0.35, y=0.4, radius=0.2):
    rows, columns = np.ogrid[:height, :width]
    return np.hypot(rows / height - y, columns / width - x) <= radius


def painted(lesion):
    noise = np.random.default_rng(0).integers(-6, 7, (*lesion.shape, 3))
    return (np.where(lesion[..., None], (70, 55, 43), (225, 195, 180)) + noise).astype(np.uint8)


def photograph(path, lesion, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    Image.fromarray(painted(lesion)).save(path, exif=tags, quality=95)
    return path


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


class Blank(torch.nn.Module):
    """Predicts no lesion, whatever it is taught."""

    def __init__(self):
        super().__init__()
        self.level = torch.nn.Parameter(torch.tensor(-50.0))

    def forward(self, images):
        return self.level + 0 * images[:, :1]
