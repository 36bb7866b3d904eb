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
