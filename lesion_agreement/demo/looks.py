"""How the demo's sets differ in equipment and in the lesions they show."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Look:
    """Pairs are ranges to draw from; shares are of the set's images."""

    radius: tuple[float, float]  # of the lesion, in pixels
    exposure: tuple[float, float]
    halo_share: float  # a dark core in a faint halo, which annotators disagree on
    hair_share: float
    rim_share: float  # the dark rim of the dermoscope's tube
    contact: bool = True  # a glass plate with fluid shows the pigment network; without it the skin shines


DERMOSCOPE = Look(radius=(32, 78), exposure=(0.8, 1.1), halo_share=0.27, hair_share=0.45, rim_share=0.25)
BRIGHT_DERMOSCOPE = Look(
    radius=(66, 96), exposure=(1.08, 1.22), halo_share=0.1, hair_share=0.25, rim_share=0.9
)
CLINICAL_CAMERA = Look(
    radius=(48, 84), exposure=(0.85, 1.05), halo_share=0.1, hair_share=0.2, rim_share=0, contact=False
)
