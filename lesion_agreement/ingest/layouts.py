"""The built-in layouts, as patterns of names in any folder. In each table the first that fits wins."""

from lesion_agreement.ingest.patterns import Layouts, Pattern

_GAP = "{:[-_. ]}"
# Those of ISIC, Less is More, PH2 and Dermofit are among these.
_SUFFIX = r"{:[-_. ]?(?:mask|segmentation)|[-_. ](?:seg|gt|label|lesion)}{:(?:[-_ ]?\d+)?}"


# Neither images nor annotators' lesion masks.
OTHER_PICTURES = Layouts(
    {
        "attribute masks": "{id}_attribute_{attribute}",
        "superpixel maps": "{id}_{attribute:superpixels}",
        "probability maps": "*_probability",
        "consensus masks": "*_{:ST_ST_ST_ST|MV_MV_MV_MV}",
    }
)
# Names that say that a picture is a mask.
MASK_NAMES = Layouts(
    {
        "IMA++": r"{id}_{annotator:A\d\d}_{tool:T\d}_{skill:S\d}_{:[0-9a-f]+}",
        "ISIC Archive dump": r"{id:.+?}{:(?:_segmentation|_mask)?}_{skill:expert|novice}{:(?:_?\d+)?}",
        "suffixed names": "{id:.+?}" + _SUFFIX,
        "suffixed names with annotators": "{id}" + _GAP + "{:mask|segmentation}{:[-_ ]}{annotator}",
        "a folder per case": "{id:}{:mask|segmentation}",
        "prefixed names": "{:mask|segmentation|seg|gt}{:[-_ ]}{id}",
    }
)
# For a folder in which no mask has one of those names. Elsewhere `a_2.png` is the mask of an image `a_2`.
ANNOTATORS_IN_NAMES = Layouts(
    {
        "annotators before a suffix": "{id}" + _GAP + "{annotator}" + _SUFFIX,
        "annotators in the names": "{id}" + _GAP + "{annotator}",
    }
)
FOLDER_PER_IMAGE = Pattern("**/{id}/{annotator}")
# What an image may be called whose masks or lines in a table have a shorter id.
IMAGE_NAMES = Layouts(
    {"nnU-Net": "{id}_0000", "prefixed names": "{:image|img}_{id}", "a folder per case": "{id:}image"}
)
