import base64
import io

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiwrite

from lesion_agreement.errors import UserError
from lesion_agreement.pixels.regions import rasterize

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

CORNERS = [[2, 1], [6, 1], [6, 4], [2, 4]]
BLOCK = np.zeros((6, 8), dtype=bool)
BLOCK[1:4, 2:6] = True
HOLED = BLOCK.copy()
HOLED[2, 3] = False
# HOLED, as encoded by label_studio_sdk's encode_rle and cvat_sdk's encode_mask.
BRUSH = [
    0,
    0,
    0,
    192,
    57,
    27,
    254,
    39,
    0,
    191,
    255,
    124,
    2,
    63,
    248,
    192,
    39,
    255,
    190,
    1,
    127,
    255,
    35,
    128,
    0,
]
CVAT_MASK = '<mask label="lesion" rle="0, 5, 1, 6" left="2" top="1" width="4" height="3"/>'


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def coco(*outlines, labels=("lesion",)):
    return {
        "images": [{"id": 9, "file_name": "a.jpg", "width": 8, "height": 6}],
        "categories": [{"id": number, "name": name} for number, name in enumerate(labels)],
        "annotations": [
            {"image_id": 9, "category_id": number % len(labels), "segmentation": outline}
            for number, outline in enumerate(outlines)
        ],
    }


def cvat(shapes):
    return f'<annotations><image name="x/a.jpg" width="8" height="6">{shapes}</image></annotations>'


def labelme(*shapes):
    shapes = [{"label": "lesion", **shape} for shape in shapes]
    return {"imagePath": "..\\images\\a.jpg", "imageWidth": 8, "imageHeight": 6, "shapes": shapes}


def annotation(*values, user=1, **more):
    result = [
        {"id": "r", "original_width": 8, "original_height": 6, "value": value, **more} for value in values
    ]
    return {"completed_by": user, "result": result}


def studio(*annotations, image="/data/upload/3/8f2a1b3c-a.jpg"):
    return [{"data": {"image": image}, "annotations": list(annotations)}]


def roi(points=CORNERS, **fields):
    made = ImagejRoi.frompoints(points, name="0002-0004")
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def masks(tree, *roots, label=()):
    return [rasterize(region, (8, 6)) for region in tree.load(*roots, label=label)["region"]]


RING = [np.ravel(CORNERS).tolist()]
PERCENT = {"points": (np.array(CORNERS) / [0.08, 0.06]).tolist()}
COMPRESSED = coco_mask.encode(np.asfortranarray(HOLED, dtype=np.uint8))["counts"].decode()
HOLE = [[3, 2], [4, 2], [4, 3], [3, 3]]
COMPOSITE = np.array(
    [x for ring in (CORNERS, HOLE) for x in (0, *ring[0], *(v for p in ring[1:] for v in (1, *p)), 4)],
    dtype="f4",
)
EXPORTS = {
    "COCO polygon": ("x.json", coco(RING), BLOCK),
    "COCO overlapping polygons": ("x.json", coco(RING * 2, RING), BLOCK),
    "COCO runs": ("x.json", coco({"size": [6, 8], "counts": [13, 3, 3, 1, 1, 1, 3, 3, 3, 3, 14]}), HOLED),
    "COCO compressed runs": ("x.json", coco({"size": [6, 8], "counts": COMPRESSED}), HOLED),
    "CVAT polygon": (
        "annotations.xml",
        cvat('<polygon label="l" points="2,1;6.0,1;6,4;2,4"/><tag label="t"/>'),
        BLOCK,
    ),
    "CVAT mask": ("annotations.xml", cvat(CVAT_MASK), HOLED),
    "CVAT mask in its box": (
        "annotations.xml",
        cvat(f'{CVAT_MASK}<box label="lesion" xtl="0" ytl="0" xbr="8" ybr="6"/>'),
        HOLED,
    ),
    "CVAT turned box": (
        "annotations.xml",
        cvat('<box label="l" xtl="2.5" ytl="0.5" xbr="5.5" ybr="4.5" rotation="90"/>'),
        BLOCK,
    ),
    "LabelMe polygon": (
        "a.json",
        labelme({"points": CORNERS}, {"points": HOLE, "shape_type": "linestrip"}),
        BLOCK,
    ),
    "LabelMe rectangle": ("a.json", labelme({"points": [[6, 4], [2, 1]], "shape_type": "rectangle"}), BLOCK),
    "LabelMe hole": (
        "a.json",
        labelme({"points": CORNERS}, {"points": HOLE, "label": "_background_"}),
        HOLED,
    ),
    "LabelMe mask": (
        "a.json",
        labelme(
            {
                "points": [[2, 1], [5, 3]],
                "shape_type": "mask",
                "mask": base64.b64encode(png(HOLED[1:4, 2:6].astype("u1"))).decode(),
            }
        ),
        HOLED,
    ),
    "Label Studio polygon": ("x.json", studio(annotation({**PERCENT, "polygonlabels": ["l"]})), BLOCK),
    "Label Studio separate labels": (
        "x.json",
        studio(annotation(PERCENT, {**PERCENT, "labels": ["l"]})),
        BLOCK,
    ),
    "Label Studio brush": (
        "x.json",
        studio(annotation({"rle": BRUSH}), image="/data/local-files/?d=my%20x/a.jpg"),
        HOLED,
    ),
    "ImageJ polygon": ("a.roi", roi().tobytes(), BLOCK),
    "ImageJ rectangle": (
        "a.roi",
        ImagejRoi(roitype=ROI_TYPE.RECT, left=2, top=1, right=6, bottom=4).tobytes(),
        BLOCK,
    ),
    "ImageJ composite": (
        "a.roi",
        ImagejRoi(
            roitype=ROI_TYPE.RECT, multi_coordinates=COMPOSITE, shape_roi_size=len(COMPOSITE)
        ).tobytes(),
        HOLED,
    ),
}


@pytest.mark.parametrize(("name", "content", "expected"), EXPORTS.values(), ids=EXPORTS)
def test_one_export_per_annotator(tree, name, content, expected):
    tree.add("images/a.jpg", "images/b.jpg").add(f"alice/{name}", f"bob/{name}", content=content)
    drawn = [("images/a.jpg", f"alice/{name}", "alice"), ("images/a.jpg", f"bob/{name}", "bob")]
    columns = ["image", "mask", "annotator"]
    assert tree.rows(columns=columns) == [*drawn, ("images/b.jpg", "", "")]
    assert tree.rows("images", "alice", "bob", columns=columns) == [*drawn, ("images/b.jpg", "", "")]
    roots = ["images", f"alice/{name}", f"bob/{name}"]
    assert tree.rows(*roots, columns=columns) == drawn
    np.testing.assert_array_equal(masks(tree, *roots), [expected] * 2)


def test_exports_are_named_by_their_files_and_splits_too(tree):
    tree.add("images/a.jpg").add(
        "annotations/alice_train.json", "annotations/bob_train.json", content=coco(RING)
    )
    tree.add("images/b.jpg").add(
        "annotations/alice_val.json", content=studio(annotation(PERCENT), image="b.jpg")
    )
    assert tree.rows(columns=["image_id", "annotator", "split"], label=["lesion", "unnamed"]) == [
        ("a", "alice", "train"),
        ("a", "bob", "train"),
        ("b", "alice", "validation"),
    ]
    assert tree.rows("annotations/bob_train.json", columns=["image"]) == [("images/a.jpg",)]


def test_exports_that_bring_their_images(tree):
    tree.add("alice/a.jpg", "bob/a.jpg", content="same")
    tree.add("alice/a.json", "bob/a.json", content=labelme({"points": CORNERS}))
    assert tree.rows(columns=["image_id", "annotator", "frame"]) == [
        ("a", "alice", "displayed"),
        ("a", "bob", "displayed"),
    ]


def test_label_studio_users_but_not_their_skips_or_predictions(tree):
    skipped = {**annotation(PERCENT, user=3), "was_cancelled": True}
    tasks = studio(
        annotation(PERCENT), annotation(PERCENT, user={"id": 2, "email": "b@example.org"}), skipped
    )
    tasks[0]["predictions"] = [annotation(PERCENT)]
    tree.add("a.jpg").add("project.json", content=tasks)
    assert tree.rows(columns=["annotator"]) == [("b@example.org",), ("user 1",)]


@pytest.mark.parametrize(
    ("name", "roi_name"),
    [("a.zip", "0001-0002"), ("a_RoiSet.zip", "x"), ("a/RoiSet.zip", "x"), ("RoiSet.zip", "a.jpg")],
)
def test_imagej_sets_find_their_image(tree, name, roi_name):
    tree.add("a.jpg", "a/notes.txt")
    roiwrite(tree.root / name, [roi(name=roi_name)])
    assert tree.rows() == [("a.jpg", name)]
    np.testing.assert_array_equal(masks(tree), [BLOCK])


def test_a_label_is_chosen_among_several(tree):
    tree.add("a.jpg").add(
        "x.json", content=coco(RING, [[0, 0, 8, 0, 8, 1, 0, 1]], labels=["Lesion", "ruler"])
    )
    with pytest.raises(UserError, match=r"several labels: lesion \(1\), ruler \(1\).*data.label"):
        tree.load()
    with pytest.raises(UserError, match="label is mole, but"):
        tree.load(label=["mole"])
    np.testing.assert_array_equal(masks(tree, label=["lesion"]), [BLOCK])
    assert masks(tree, label=["lesion", "ruler"])[0].sum() == 12 + 8


def test_cvat_masks_by_colour(tree):
    pixels = (BLOCK[..., None] * [128, 0, 0]).astype("u1")
    pixels[2, 3] = 0, 0, 9
    tree.add("images/a.jpg").add(
        "alice/SegmentationClass/a.png", "alice/SegmentationObject/a.png", content=png(pixels)
    )
    tree.add(
        "alice/labelmap.txt",
        content="# label:color_rgb:parts:actions\nbackground:0,0,0::\nhair:0,0,9::\nlesion:128,0,0::\n",
    )
    np.testing.assert_array_equal(masks(tree, label=["lesion"]), [HOLED])
    tree.add("alice/SegmentationClass/a.png", content=png(pixels // 2))
    with pytest.raises(UserError, match="colours that labelmap"):
        masks(tree, label=["lesion"])


def test_an_ellipse_holds_the_pixels_whose_centres_it_holds(tree):
    shape = '<ellipse label="l" cx="200" cy="150" rx="120" ry="50" rotation="30"/>'
    tree.add("a.jpg").add("x.xml", content=cvat(shape).replace('"8"', '"400"').replace('"6"', '"300"'))
    y, x = np.mgrid[:300, :400] + 0.5
    turned = (x - 200 + 1j * (y - 150)) * np.exp(-1j * np.radians(30))
    inside = (turned.real / 120) ** 2 + (turned.imag / 50) ** 2 <= 1
    assert (masks(tree)[0] != inside).sum() < 0.005 * inside.sum()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.json", '{"images": [], "annotations": [{"id"', "Cannot read the export .*x.json"),
        ("x.json", {"images": [], "annotations": [{"segmentation": RING}]}, "'image_id' is missing"),
        ("x.xml", "<annotations><image", "Cannot read the export"),
        ("x.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("a.roi", "text", "Cannot read the export"),
        ("RoiSet.zip", "text", "Cannot read the export"),
        ("a.roi", roi(options=ROI_OPTIONS.SPLINE_FIT).tobytes(), "spline"),
        ("x.json", studio(annotation(PERCENT, image_rotation=90)), "rotated view"),
        ("x.json", studio(annotation({"rle": BRUSH[:-6]})), "damaged"),
        ("x.json", coco({"size": [6, 8], "counts": [13, 3]}), "cover 16 pixels of 48"),
        ("x.json", coco([[0, 0, 1e12, 0, 5, 5]]), "far outside"),
        ("x.xml", cvat(CVAT_MASK).replace('"8"', '"90000000"'), "the limit is"),
    ],
)
def test_damaged_exports(tree, name, content, message):
    with pytest.raises(UserError, match=message):
        masks(tree.add("a.jpg").add(name, content=content))


def test_an_export_beside_mask_files_is_two_readings(tree):
    tree.add("images/a.jpg", "masks/a.png").add("x.json", content=coco(RING))
    with pytest.raises(UserError, match="two readings"):
        tree.load()
    assert tree.rows("images", "x.json") == tree.rows("x.json") == [("images/a.jpg", "x.json")]
    assert tree.rows("images", "masks") == [("images/a.jpg", "masks/a.png")]
