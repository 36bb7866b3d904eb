"""From a file to its pixels: decoding, the forms of masks, orientation and polarity."""

from lesion_agreement.pixels.reading import MaskSource, read_image, read_mask

__all__ = ["MaskSource", "read_image", "read_mask"]
