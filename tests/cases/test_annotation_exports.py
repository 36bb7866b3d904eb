"""The annotation tools' exports, as their sources write them."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.path import Path as Curve
from PIL import Image

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.pixels import read_mask
from tests.cases.files import SIZE, outline, photograph, write

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

SHARES = np.array([[0.125, 0.25], [0.5, 0.25], [0.5, 0.625], [0.125, 0.625]])
BLOCK = np.zeros(SIZE[::-1], bool)
BLOCK[16:40, 10:40] = True
POLYGON = {"points": (100 * SHARES).tolist(), "polygonlabels": ["lesion"]}
LINE = " ".join(map(str, SHARES.ravel()))


def load(*roots, **keys):
    return load_dataset(DataSettings(root=roots or "d", size=32, **keys), Path("cache"))


def masks(dataset):
    return [read_mask(source).lesion for source in dataset.mask_cache.sources]


def owners(dataset):
    return [tuple(row) for row in dataset.masks[["image_id", "annotator"]].to_numpy()]


def photographs(*paths, **options):
    for number, path in enumerate(paths):
        write(path, photograph(number), **options)


def region(value, **more):
    return {"original_width": SIZE[0], "original_height": SIZE[1], "to_name": "image", "value": value, **more}


def task(data, *regions):
    data = data if isinstance(data, dict) else {"image": f"/data/upload/2/{data}"}
    return {"data": data, "annotations": [{"completed_by": 1, "result": list(regions)}]}


def studio(*tasks, path="d/export.json"):
    write(path, json.dumps(tasks))


def studio_coco(path, names, size=SIZE):
    images = [
        {"id": at, "file_name": name, "width": size[0], "height": size[1]} for at, name in enumerate(names)
    ]
    ring = (SHARES * size).ravel().tolist()
    annotations = [{"image_id": image["id"], "segmentation": [ring]} for image in images]
    write(
        path,
        json.dumps({"images": images, "annotations": annotations, "info": {"contributor": "Label Studio"}}),
    )


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
@pytest.mark.parametrize("states", ["stored", "displayed"])
def test_coco_portrait_photos(orientation, turns, states):
    exif = Image.Exif()
    exif[274] = orientation
    photographs("d/images/a.jpg", exif=exif)
    width, height = SIZE[:: -1 if turns % 2 else 1]
    studio_coco("d/result.json", ["images/a.jpg"], SIZE if states == "stored" else (width, height))
    displayed = np.zeros((height, width), bool)
    displayed[height // 4 : height * 5 // 8, width // 8 : width // 2] = True
    np.testing.assert_array_equal(masks(load()), [np.rot90(displayed, turns)])


@pytest.mark.parametrize(
    ("written", "on_disk"),
    [
        ("0a1b2c3d-a", "a"),
        ("a", "0a1b2c3d-a"),
        ("0a1b2c3d-a", "ffee0011-a"),
        ("99aa88bb__0a1b2c3d-a", "a"),
        ("12345678-mole_1", "mole (1)"),
        ("0a1b2c3d-20240105-a", "20240105-a"),
    ],
)
@pytest.mark.parametrize("form", ["coco", "json", "yolo"])
def test_upload_prefixes_on_either_side(form, written, on_disk):
    photographs(f"d/images/{on_disk}.jpg")
    if form == "coco":
        studio_coco("d/result.json", [f"images\\{written}.jpg"])
    elif form == "json":
        studio(task(f"{written}.jpg", region(POLYGON)))
    else:
        write(f"d/labels/{written}.txt", f"0 {LINE}")
    dataset = load()
    assert dataset.images["image_id"].tolist() == [on_disk]
    np.testing.assert_array_equal(masks(dataset), [BLOCK])


def test_coco_upload_prefix():
    photographs("photos/a.jpg", "photos/b.jpg")
    studio_coco("result.json", ["0a1b2c3d-a.jpg", "0a1b2c3e-b.jpg"])
    assert owners(load("photos", "result.json")) == [("a", ""), ("b", "")]


def test_dates_are_no_upload_prefixes():
    photographs("d/20240105-a.jpg")
    studio_coco("d/result.json", ["20240105-a.jpg", "20240106-a.jpg"])
    with pytest.raises(UserError, match="the mask of 20240106-a has no image"):
        load()


def test_one_photograph_uploaded_by_two_annotators():
    for name, prefix in ("ann", "0a1b2c3d"), ("bob", "ffee0011"):
        photographs(f"d/{name}/images/{prefix}-a.jpg")
        studio_coco(f"d/{name}/result.json", [f"images/{prefix}-a.jpg"])
    assert owners(load()) == [("a", "ann"), ("a", "bob")]


def test_bitmask_regions():
    canvas, png = np.zeros((*BLOCK.shape, 4), np.uint8), io.BytesIO()
    canvas[..., 3] = 255 * outline(0)
    Image.fromarray(canvas).save(png, "PNG")
    address = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    photographs("d/a.jpg")
    studio(task("a.jpg", region({"imageDataURL": address, "bitmasklabels": ["lesion"]})))
    np.testing.assert_array_equal(masks(load()), [outline(0)])


def vertices(points):
    return [
        {"id": f"p{at}", "prevPointId": f"p{at - 1}" if at else None, "x": x, "y": y}
        for at, (x, y) in enumerate(points)
    ]


def test_vectors_follow_their_links_and_count_only_when_closed():
    photographs("d/a.jpg")
    first, second, third, fourth = vertices(100 * SHARES)
    closed = {"vertices": [third, first, second, fourth], "closed": True}
    studio(task("a.jpg", region(closed), region({"vertices": vertices([(0, 0), (99, 0), (99, 99)])})))
    np.testing.assert_array_equal(masks(load()), [BLOCK])


def test_a_curved_vector_is_the_curve_that_matplotlib_draws():
    photographs("d/a.jpg")
    points = vertices([(20, 50), (80, 50), (50, 90)])
    for vertex, before, after in (points[0], (20, 70), (20, 5)), (points[1], (80, 5), (95, 70)):
        vertex |= {"isBezier": True, "controlPoint1": dict(zip("xy", before, strict=True))}
        vertex["controlPoint2"] = dict(zip("xy", after, strict=True))
    studio(task("a.jpg", region({"vertices": points, "closed": True})))
    knots = [(20, 50), (20, 5), (80, 5), (80, 50), (95, 70), (59, 78), (50, 90), (41, 78), (20, 70), (20, 50)]
    curve = Curve(10 * np.array(knots), [Curve.MOVETO, *[Curve.CURVE4] * 9])
    centres = (np.indices(SIZE).T + 0.5) / SIZE * 1000
    inside = curve.contains_points(centres.reshape(-1, 2)).reshape(BLOCK.shape)
    assert (masks(load())[0] != inside).sum() < 0.01 * inside.sum()


@pytest.mark.parametrize(
    ("data", "first", "second"),
    [
        ({"pages": ["/x/a.jpg", "/x/b.jpg"]}, {"item_index": 0}, {"item_index": 1}),
        ({"image": "/x/a.jpg", "later": "/x/b.jpg"}, {}, {"to_name": "later"}),
    ],
)
def test_a_task_with_several_images(data, first, second):
    photographs("d/a.jpg", "d/b.jpg")
    mirrored = {**POLYGON, "points": [[100 - x, y] for x, y in POLYGON["points"]]}
    studio(task(data, region(mirrored, **second), region(POLYGON, **first)))
    np.testing.assert_array_equal(masks(load()), [BLOCK, BLOCK[:, ::-1]])


def test_image_tags_that_cannot_be_told_apart():
    photographs("d/a.jpg", "d/b.jpg")
    studio(task({"image": "a.jpg", "other": "b.jpg"}, region(POLYGON), region(POLYGON, to_name="right")))
    with pytest.raises(UserError, match="the images image, other, and a region was drawn on the tag right"):
        load()


@pytest.mark.parametrize("points", [[], [[5, 5]], [[5, 5], [50, 50]]])
def test_empty_polygon(points):
    photographs("d/a.jpg", "d/b.jpg")
    begun = region({**POLYGON, "points": points})
    studio(task("a.jpg", region(POLYGON), begun), task("b.jpg", begun))
    assert owners(load()) == [("a", "user 1")]
    np.testing.assert_array_equal(masks(load()), [BLOCK])


def cvat_project(tasks, images, path="d/annotations.xml"):
    """`tasks` are names and assignees. `images` are a name, a task's number and a subset."""
    meta = "".join(
        f"<task><id>{at}</id><name>{name}</name>"
        f"<assignee>{who and f'<username>{who}</username>'}</assignee></task>"
        for at, (name, who) in enumerate(tasks)
    )
    drawn = "".join(
        f'<image name="{name}" task_id="{at}" subset="{subset}" width="80" height="64">'
        f'<polygon label="lesion" points="10,16;40,16;40,40;{10 + at},40"/></image>'
        for name, at, subset in images
    )
    write(path, f"<annotations><meta><project><tasks>{meta}</tasks></project></meta>{drawn}</annotations>")


DAMAGED = {
    "d/x.json": lambda: studio(
        task("a.jpg", region(POLYGON)), task("b.jpg", region({**POLYGON, "points": [[1, 2], [3], [4, 5]]}))
    ),
    "d/annotations.xml": lambda: write(
        "d/annotations.xml",
        '<annotations><image name="a.jpg"><polygon points="10,16;40,16;40,40;10,40"/></image>'
        '<image name="b.jpg"><ellipse cx="4"/></image></annotations>',
    ),
    "d/labels": lambda: (write("d/labels/a.txt", f"0 {LINE}"), write("d/labels/b.txt", f"0 {LINE} 0.93")),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_shape_names_its_image_and_spares_the_others(command, name):
    photographs("d/a.jpg", "d/b.jpg")
    DAMAGED[name]()
    with pytest.raises(UserError, match="the mask of b has a damaged shape"):
        load()
    np.testing.assert_array_equal(masks(load(skip_bad_files=True)), [BLOCK])
    write("p/a.png", BLOCK)
    with pytest.raises(SystemExit, match="the mask of b has a damaged shape"):
        command("evaluate", "predictions=p", "data.root=d")


REPEATED = [(f"{name}{suffix}.jpg", at, "default") for at, suffix in enumerate(["", "_1"]) for name in "ab"]


@pytest.mark.parametrize("with_renamed_files", [True, False])
@pytest.mark.parametrize(
    "tasks", [[("one", "ann"), ("two", "bob")], [("ann", ""), ("bob", "")], [("ann", "eve"), ("bob", "eve")]]
)
def test_cvat_project(tasks, with_renamed_files):
    cvat_project(tasks, REPEATED)
    photographs("d/images/default/a.jpg", "d/images/default/b.jpg")
    if with_renamed_files:
        photographs("d/images/default/a_1.jpg", "d/images/default/b_1.jpg")
    expected = [("a", "ann"), ("a", "bob"), ("b", "ann"), ("b", "bob")]
    assert owners(load()) == owners(load("d/images", "d/annotations.xml")) == expected


def test_a_repeat_that_was_skipped_is_no_image_without_a_mask():
    cvat_project([("one", "ann"), ("two", "bob")], REPEATED[:3])
    for suffix in "", "_1":
        photographs(f"d/images/a{suffix}.jpg", f"d/images/b{suffix}.jpg")
    assert owners(load()) == [("a", "ann"), ("a", "bob"), ("b", "ann")]


def test_another_photograph_under_a_repeated_name_stays_apart():
    cvat_project([("one", "ann"), ("two", "bob")], REPEATED[::2])
    photographs("d/images/a.jpg", "d/images/a_1.jpg")
    assert owners(load()) == [("a", "ann"), ("a_1", "bob")]


def test_a_numbered_name_within_one_task_is_no_repeat():
    cvat_project([("one", "ann")], [("a.jpg", 0, "default"), ("a_1.jpg", 0, "default")])
    photographs("d/images/a.jpg")
    with pytest.raises(UserError, match="the mask of a_1 has no image"):
        load()


def test_cvat_subsets_are_splits():
    cvat_project([("one", ""), ("two", "")], [("a.jpg", 0, "Train"), ("b.jpg", 1, "Test")])
    photographs("d/images/a.jpg", "d/images/b.jpg")
    assert load().images["split"].tolist() == ["train", "test"]
    photographs("e/test/a.jpg", "e/train/b.jpg")
    with pytest.raises(UserError, match="has a in the split train, but its folder says test"):
        load("e", "d/annotations.xml")


@pytest.mark.parametrize("pattern", ["d/{part}/{kind}/x_jpg.rf.{at}", "d/{kind}/{part}/x{at}"])
@pytest.mark.parametrize("names", ["['ruler', 'mole']", "\n  0: ruler\n  1: mole"])
def test_yolo_labels(pattern, names):
    ruler = "0 0 0 1 0 1 1e-1"
    contents = [("train", f"1 {LINE}\r\n{ruler}\r\n"), ("train", ""), ("valid", f"1 {LINE}"), ("test", ruler)]
    for at, (part, text) in enumerate(contents):
        write(pattern.format(part=part, kind="images", at=at) + ".jpg", photograph(at))
        write(pattern.format(part=part, kind="labels", at=at) + ".txt", text)
    write("d/data.yaml", f"nc: 2\nnames: {names}\n")
    write("d/README.roboflow.txt", "4 images")
    with pytest.raises(UserError, match=r"several labels: ruler \(2\), mole \(2\)"):
        load()
    dataset = load(label="mole")
    assert dataset.images["split"].tolist() == ["train", "train", "validation", "test"]
    np.testing.assert_array_equal(masks(dataset), [BLOCK, BLOCK & False] * 2)


@pytest.mark.parametrize(("classes", "text"), [("classes.txt", ""), ("data.yaml", "0 0.5 0.5 0.2 0.2")])
def test_a_task_that_was_not_done_or_a_bare_box_is_no_empty_mask(classes, text):
    photographs("d/images/a.jpg", "d/images/b.jpg")
    write("d/labels/a.txt", f"0 {LINE}")
    write("d/labels/b.txt", text)
    write(f"d/{classes}", "names: [mole]" if classes == "data.yaml" else "mole\n")
    assert owners(load(label="mole")) == [("a", "")]


def test_yolo_boxes_and_notes_beside_masks_are_passed_over():
    photographs("d/images/a.jpg")
    write("d/masks/a.png", BLOCK)
    write("d/labels/a.txt", "0 0.5 0.5 0.2 0.2")
    write("d/images/a.txt", "12 40 33 18 7 9 21")
    np.testing.assert_array_equal(masks(load()), [BLOCK])


def test_one_task_in_two_formats_is_no_pair_of_annotators():
    photographs("d/images/a.jpg")
    cvat_project([("one", "")], [("a.jpg", 0, "default")])
    studio_coco("d/instances.json", ["a.jpg"])
    with pytest.raises(UserError, match="hold the same outlines"):
        load(label=["lesion", "unnamed"])
    assert len(load(ignore="instances.json").masks) == 1


def test_a_closed_polyline_outlines_an_area_and_any_label_is_a_choice():
    photographs("d/a.jpg")
    shapes = '<polyline label="lesion" points="10,16;40,16;40,40;10,40;10,16"/>'
    shapes += '<box label="dish" xtl="0" ytl="0" xbr="9" ybr="9"/>'
    write("d/annotations.xml", f'<annotations><image name="a.jpg">{shapes}</image></annotations>')
    with pytest.raises(UserError, match="several labels: lesion"):
        load()
    np.testing.assert_array_equal(masks(load(label="lesion")), [BLOCK])


@pytest.mark.parametrize("field", ["patient_id", "Akte"])
def test_patients_in_an_exports_fields(field):
    photographs(*(f"d/x{n}.jpg" for n in range(20)))
    studio(
        *(task({"image": f"x{n}.jpg", "extra": {field: f"K{n % 10}"}}, region(POLYGON)) for n in range(20))
    )
    groups = load().images.groupby("group")["image_id"].agg(sorted)
    assert sorted(groups) == sorted(sorted([f"x{n}", f"x{n + 10}"]) for n in range(10))
