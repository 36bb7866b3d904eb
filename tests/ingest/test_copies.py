import hashlib

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.manifest import load_manifest
from lesion_agreement.io.outputs import Outputs


def test_a_numbered_mask_is_a_copy_only_if_its_bytes_are_equal(tmp_path):
    files = {
        "a.jpg": "a",
        "a_mask.png": "1",
        "a_mask 2.png": "1",
        "b.jpg": "b",
        "b_mask.png": "2",
        "b_mask 2.png": "3",
    }
    for name, contents in files.items():
        (tmp_path / name).write_text(contents)
    assert load_manifest(DataSettings(root=tmp_path)).groupby("image_id").size().to_dict() == {"a": 1, "b": 2}


def test_masks_that_predict_wrote_are_no_annotators(tmp_path):
    for name in "images/a.jpg", "masks/a_segmentation.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    with Outputs(tmp_path / "new", "predict").writing() as staging:
        (staging / "a_segmentation.png").write_text("predicted")
    assert load_manifest(DataSettings(root=tmp_path))["mask"].tolist() == [
        str(tmp_path / "masks" / "a_segmentation.png")
    ]


def test_a_prediction_only_fills_a_gap(tree):
    tree.add("d/images/a.jpg", "d/images/b.jpg", "d/masks/a.png")
    with Outputs(tree.root / "drafts", "predict").writing() as staging:
        for name in "ab":
            (staging / f"{name}_segmentation.png").write_text(name)
    assert tree.rows("d", "drafts", columns=["mask"]) == [("d/masks/a.png",), ("drafts/b_segmentation.png",)]


def test_the_tables_of_predict_say_nothing_about_the_images(tree):
    tree.add("photos/a.jpg", "photos/b.jpg")
    with Outputs(tree.root / "drafts", "predict").writing() as staging:
        for name in "ab":
            (staging / f"{name}_segmentation.png").write_text(name)
        (staging / "verdicts.csv").write_text(
            "image_id,reason\na,Repeat train.\nb,Unlike the train images.\n"
        )
    manifest = load_manifest(DataSettings(root=[tree.root / "photos", tree.root / "drafts"]))
    assert len(manifest) == 2
    assert not [name for name in manifest if "reason" in name]


def test_a_link_to_another_folder_of_the_root_adds_nothing(tree):
    tree.add("v2/images/a.jpg", "v2/masks/a.png")
    (tree.root / "latest").symlink_to("v2")
    assert tree.rows(columns=["mask", "annotator"]) == [("v2/masks/a.png", "")]


def test_equal_files_of_one_name_are_each_read_a_few_times(tree, monkeypatch):
    tree.add(*(f"k{n}/a.jpg" for n in range(200)), content="image")
    tree.add(*(f"k{n}/a_mask.png" for n in range(200)), content="mask")
    reads, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: reads.append(1) or digest(*given))
    assert tree.load()["image_id"].nunique() == 1
    assert len(reads) < 1000
