import pytest

from lesion_agreement.errors import UserError


def test_nnunet_folders_give_the_split(tree):
    tree.add("imagesTr/a.png", "labelsTr/a.png", "imagesTs/b.png", "labelsTs/b.png")
    assert tree.rows(columns=["image_id", "split"]) == [("a", "train"), ("b", "test")]


def test_nnunet_test_images_without_masks_split_nothing(tree):
    tree.add("imagesTr/a.png", "labelsTr/a.png", "imagesTs/b.png")
    assert tree.rows(columns=["split", "has_truth"]) == [("", False), ("", True)]


def test_a_wrappers_name_decides_for_no_folder(tree):
    for folder, name in ("train", "a"), ("other", "b"):
        tree.add(f"test_study/{folder}/{name}.jpg", f"test_study/{folder}/{name}_mask.png")
    with pytest.raises(UserError, match=r"other in .* lies beside a folder of training"):
        tree.load()


@pytest.mark.parametrize(
    ("name", "split"),
    [
        *((name, "test") for name in ("holdout", "heldout", "held_out", "Hold-Out", "HeldOutSet")),
        ("val_holdout", "validation"),
    ],
)
def test_a_held_out_folder_is_test_data(tree, name, split):
    tree.add("images/train/a.jpg", "masks/train/a.png", f"images/{name}/b.jpg", f"masks/{name}/b.png")
    assert tree.rows(columns=["image_id", "split"]) == [("a", "train"), ("b", split)]
    assert split != "test" or tree.rows(columns=["annotator"]) == [("",), ("",)]


def test_a_wrapper_that_decides_nothing_is_accepted(tree):
    for folder, name in ("train", "a"), ("test", "b"):
        tree.add(f"test_study/{folder}/{name}.jpg", f"test_study/{folder}/{name}_mask.png")
    assert tree.rows(columns=["image_id", "split"]) == [("a", "train"), ("b", "test")]


def test_an_annotator_called_val_is_no_split(tree):
    tree.add("images/a.jpg", "images/b.jpg", "masks/Val/a.png", "masks/Bob/a.png", "masks/Bob/b.png")
    assert tree.rows(columns=["image_id", "annotator", "split"]) == [
        ("a", "Bob", ""),
        ("a", "Val", ""),
        ("b", "Bob", ""),
    ]


def test_a_mask_folder_called_val_with_images_of_its_own_is_a_split(tree):
    tree.add("images/a.jpg", "images/b.jpg", "masks/val/a.png", "masks/rest/b.png")
    assert tree.rows(columns=["image_id", "split"]) == [("a", "validation"), ("b", "")]
