import pytest

from lesion_agreement.errors import UserError


def test_different_images_with_one_id_stay_apart_in_any_order(tree, caplog):
    tree.add("north/images/1.jpg", "north/masks/1.png", "south/images/1.jpg", "south/masks/1.png")
    expected = [("north_1", "north/masks/1.png", ""), ("south_1", "south/masks/1.png", "")]
    for roots in ["north", "south"], ["south", "north"], []:
        assert tree.rows(*roots, columns=["image_id", "mask", "annotator"]) == expected
    assert "stay apart" in caplog.text


def test_two_files_of_one_archive_image_share_a_group(tree):
    for root in "small", "large":
        tree.add(f"{root}/ISIC_0000001.jpg", f"{root}/ISIC_0000001_segmentation.png")
    assert tree.rows("small", "large", columns=["image_id", "group"]) == [
        ("large_ISIC_0000001", "ISIC_0000001"),
        ("small_ISIC_0000001", "ISIC_0000001"),
    ]


def test_a_mask_reached_twice_or_copied_counts_once(tree):
    tree.add("one/images/a.jpg", "copy/images/a.jpg", content="image")
    tree.add("one/masks/a.png", "copy/masks/a.png", content="mask")
    tree.add("list.csv", content="image,mask,annotator\none/images/a.jpg,one/masks/a.png,alice\n")
    (tree.root / "link").symlink_to(tree.root / "one")
    assert tree.rows("one", "one", "link", "copy", "list.csv", columns=["image_id", "annotator"]) == [
        ("a", "alice")
    ]


def test_annotators_who_agree_exactly_both_count(tree):
    tree.add("images/a.jpg").add("alice/a.png", "bob/a.png", content="empty")
    assert len(tree.load()) == 2


def test_a_copy_in_another_split_is_left_for_the_leak_check(tree):
    tree.add("train/a.jpg", "test/a.jpg", content="image").add("train/a_mask.png", "test/a_mask.png")
    for roots in [], ["train", "test"]:
        assert tree.rows(*roots, columns=["image_id", "split"]) == [("test_a", "test"), ("train_a", "train")]


def test_images_and_masks_in_roots_of_their_own(tree):
    tree.add("photos/a.jpg", "alice/a.png", "bob/a.png")
    assert tree.rows("photos", "alice", "bob", columns=["image", "annotator"]) == [
        ("photos/a.jpg", "alice"),
        ("photos/a.jpg", "bob"),
    ]


@pytest.mark.parametrize("extra", ["more/a_mask.png", "more_masks/a.png"])
def test_a_root_of_further_masks(tree, extra):
    tree.add("set/images/a.jpg", "set/masks/a.png", extra)
    assert tree.rows("set", extra.split("/")[0]) == [
        ("set/images/a.jpg", extra),
        ("set/images/a.jpg", "set/masks/a.png"),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,m.png,alice,\na.jpg,m.png,bob,", "mask of both alice and bob"),
        ("a.jpg,m.png,,\nb.jpg,m.png,,", "mask of two images"),
        ("a.jpg,m.png,,train\na.jpg,n.png,,test", "in the splits test and train"),
    ],
)
def test_contradictions(tree, rows, message):
    with pytest.raises(UserError, match=message):
        tree.add("m.csv", content=f"image,mask,annotator,split\n{rows}").load("m.csv")
