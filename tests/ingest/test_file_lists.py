import pytest

from lesion_agreement.errors import UserError


def line(id, *numbers):
    masks = (f"/their data/targets/{id}_segmentation_{number}.png" for number in numbers)
    return " ".join([f"/their data/inputs/{id}.jpg", *masks]) + "\r\n"


@pytest.fixture
def paper(tree):
    tree.add(*(f"data/photos/{id}.JPG" for id in "abc"))
    tree.add(*(f"data/m/{id}_segmentation_{number}.png" for id in "abc" for number in (0, 1)))
    return tree.add("train_full.txt", content=line("a", 1, 0)).add(
        "validation_full.txt", content=line("b", 1)
    )


def test_lists_pick_the_files_and_give_the_split(paper):
    assert paper.rows(
        "data", "train_full.txt", "validation_full.txt", columns=["image", "mask", "split"]
    ) == [
        ("data/photos/a.JPG", "data/m/a_segmentation_0.png", "train"),
        ("data/photos/a.JPG", "data/m/a_segmentation_1.png", "train"),
        ("data/photos/b.JPG", "data/m/b_segmentation_1.png", "validation"),
    ]


def test_a_list_alone_looks_in_its_folder_and_a_folder_ignores_its_lists(paper):
    assert len(paper.load("train_full.txt")) == 2
    assert len(paper.load()) == 6


def test_a_folder_that_no_list_uses_is_read_whole(paper):
    paper.add("other/x.jpg", "other/x_mask.png")
    assert paper.load("data", "other", "validation_full.txt")["image_id"].tolist() == ["b", "x"]


def test_listed_files_that_are_missing_stay_for_the_check(paper):
    paper.add("test.txt", content=line("a", 0, 7) + line("z", 0))
    assert paper.load("data", "test.txt")["image_id"].tolist() == ["a", "a", "z"]


def test_the_split_of_a_list_applies_to_other_masks_of_its_images(tree, caplog):
    tree.add("ima/a.jpg", "ima/b.jpg", "ima/a_A01_T1_S1_ab.png", "ima/b_A01_T1_S1_cd.png")
    tree.add("validation.txt", content=line("a", 0, 1))
    assert tree.rows("ima", "validation.txt", columns=["mask", "split"]) == [
        ("ima/a_A01_T1_S1_ab.png", "validation")
    ]
    assert "folder's own masks" in caplog.text


def test_equal_names_are_told_apart_by_their_folders(tree):
    tree.add("images/a.png", "masks/a.png").add(
        "all.txt", content="C:\\x\\images\\a.png\tC:\\x\\masks\\a.png"
    )
    assert tree.rows("all.txt") == [("images/a.png", "masks/a.png")]


@pytest.mark.parametrize(
    ("text", "message"), [("a\nb", "line 1.*selection.ids"), (line("z", 0), "None of the images")]
)
def test_bad_lists(paper, text, message):
    with pytest.raises(UserError, match=message):
        paper.add("list.txt", content=text).load("data", "list.txt")
