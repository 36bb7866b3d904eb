"""The built-in layouts, as patterns of names in any folder. In each table the first that fits wins."""

from collections.abc import Container, Iterator, Mapping

from lesion_agreement.data.discovery.listing import File
from lesion_agreement.data.discovery.patterns import Fields, Pattern

Layouts = Mapping[str, Pattern]

_GAP = "{:[-_. ]}"
_SUFFIX = r"{:[-_. ]?(?:mask|segmentation)|[-_. ](?:seg|gt|label|lesion)}{:(?:[-_ ]?\d+)?}"


def _anywhere(patterns: Mapping[str, str]) -> Layouts:
    return {name: Pattern(f"**/{text}") for name, text in patterns.items()}


# Neither images nor annotators' lesion masks.
OTHER_PICTURES = _anywhere(
    {
        "attribute masks": "{id}_attribute_{attribute}",
        "superpixel maps": "{id}_{attribute:superpixels}",
        "consensus masks": "*_{:ST_ST_ST_ST|MV_MV_MV_MV}",
    }
)
# Names that say that a picture is a mask.
MASK_NAMES = _anywhere(
    {
        "IMA++": r"{id}_{annotator:A\d\d}_{tool:T\d}_{skill:S\d}_{:[0-9a-f]+}",
        "Less is More": r"{id}_segmentation_{:\d+}",
        "ISIC": r"{id:ISIC_\d{7}}_segmentation",
        "ISIC Archive dump": r"{id:.+?}{:(?:_segmentation|_mask)?}_{skill:expert|novice}{:(?:_?\d+)?}",
        "PH2": r"{id:IMD\d+}_lesion",
        "Dermofit": r"{id:[A-Z]\d+[a-z]?}mask",
        "suffixed names": "{id:.+?}" + _SUFFIX,
        "suffixed names with annotators": "{id}" + _GAP + "{:mask|segmentation}{:[-_ ]}{annotator}",
        "a folder per case": "{id:}{:mask|segmentation}",
        "prefixed names": "{:mask|segmentation|seg|gt}{:[-_ ]}{id}",
    }
)
EQUAL_NAMES = _anywhere({"equal names": "{id}"})
# For a folder in which no mask has one of those names. Elsewhere `a_2.png` is the mask of an image `a_2`.
ANNOTATORS_IN_NAMES = _anywhere(
    {
        "annotators before a suffix": "{id}" + _GAP + "{annotator}" + _SUFFIX,
        "annotators in the names": "{id}" + _GAP + "{annotator}",
        "a folder per image": "{id}/{annotator}",
    }
)
# What an image may be called whose masks or lines in a table have a shorter id.
IMAGE_NAMES = _anywhere(
    {"nnU-Net": "{id}_0000", "prefixed names": "{:image|img}_{id}", "a folder per case": "{id:}image"}
)


def readings(layouts: Layouts, file: File, ids: Container[str] = ()) -> Iterator[tuple[str, Fields]]:
    """The layouts that a file's name fits, each with the fields that it gives."""
    for name, pattern in layouts.items():
        if (fields := pattern.match(file, ids)) is not None:
            yield name, fields


def fields_in(layouts: Layouts, stem: str) -> Fields | None:
    return next((fields for _, fields in readings(layouts, File("", "", (), stem, ""))), None)
