from pathlib import Path

import pytest
from PIL import Image

from lesion_agreement.data.attributes.files import ATTRIBUTES, find_attribute_files
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.io.ledger import Entry, write_ledger
from lesion_agreement.io.outputs import Outputs
from tests.lesions import disk, write_lesions


def write_masks(folder, *names, radius=9, predicted=False):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.fromarray(disk(30, 30, radius)).convert("L").save(folder / f"{name}.png")
    if predicted:
        write_ledger(folder, {f"{name}.png": Entry("predict") for name in names})
    return folder


@pytest.fixture
def root(tmp_path):
    return write_lesions(tmp_path / "data", 3, n_masks=1)


@pytest.fixture
def load(tmp_path):
    def load(*roots, need="attributes", **keys):
        return load_dataset(DataSettings(root=roots, size=32, **keys), tmp_path / "cache", need)

    return load


def known(images):
    return {row["image_id"]: [name for name in ATTRIBUTES if row[name]] for _, row in images.iterrows()}


def test_a_missing_file_is_unknown(root, load):
    names = "img000_attribute_streaks", "img000_attribute_globules", "img001_attribute_milia_like_cysts"
    truth = write_masks(root / "truth", *names)
    write_masks(root / "inputs", "img000_superpixels")
    expected = {"img000": ["streaks", "globules"], "img001": ["milia_like_cyst"]}
    for dataset in load(root), load(root / "inputs", truth):
        assert known(dataset.images) == expected
        assert [Path(path).name for path in dataset.images["superpixels"]] == ["img000_superpixels.png", ""]
        assert dataset.notes == ("Left out 1 image with no attribute mask: img002",)
    assert known(find_attribute_files(DataSettings(root=truth))) == expected


def test_a_manifest_names_the_files(root, load):
    write_masks(root, "one", "two")
    lines = "image,streaks,Pigment Network\ninputs/img000.jpg,one.png,\ninputs/img001.jpg,,two.png"
    (root / "manifest.csv").write_text(lines)
    assert known(load(root).images) == {"img000": ["streaks"], "img001": ["pigment_network"]}


def test_the_digest_follows_the_masks(root, load):
    write_masks(root, "img000_attribute_streaks")
    before = load(root).digest
    write_masks(root, "img000_attribute_streaks", radius=5)
    assert load(root).digest != before


def test_a_mask_without_its_image_and_two_masks_for_one_are_refused(root, load):
    write_masks(root / "a", "img000_attribute_streaks", "gone_attribute_streaks")
    with pytest.raises(UserError, match=r"gone_attribute_streaks\.png: has no image"):
        load(root)
    write_masks(root / "b", "img000_attribute_streaks", radius=5)
    with pytest.raises(UserError, match="img000 has several files for streaks"):
        load(root)


def test_a_skipped_mask_becomes_unknown(root, load):
    write_masks(root, "img000_attribute_streaks")
    (root / "img000_attribute_globules.png").write_text("damaged")
    dataset = load(root, skip_bad_files=True)
    assert known(dataset.images) == {"img000": ["streaks"]}
    assert [Path(problem.path).name for problem in dataset.skipped] == ["img000_attribute_globules.png"]


def test_predictions_below_a_root_are_no_truth(root, load):
    write_masks(root / "outputs", "img000_attribute_streaks", predicted=True)
    with pytest.raises(UserError, match="No attribute masks"):
        load(root)


@pytest.mark.parametrize("images", ["inputs", "labels.csv"])
def test_maps_join_images_with_predicted_masks_and_attributes(root, load, tmp_path, images):
    lines = [f"inputs/img00{at}.jpg,{label},L{at}" for at, label in enumerate("xyx")]
    (root / "labels.csv").write_text("\n".join(["image,label,lesion_id", *lines]))
    with Outputs(masks := tmp_path / "predictions", "predict").writing() as staging:
        write_masks(staging, *(f"img00{at}_segmentation" for at in range(3)))
        write_masks(staging / "probabilities", "img000_probability")
        (staging / "measurements.csv").write_text("image_id,a,b\nimg000,1,0")
    textures = write_masks(tmp_path / "textures", "img001_attribute_streaks", predicted=True)
    dataset = load(root / images, masks, textures, need="maps")
    assert known(dataset.images) == {"img000": [], "img001": ["streaks"], "img002": []}
    assert dataset.images[["label", "group", "n_masks"]].to_numpy().tolist() == [
        ["x", "L0", 1],
        ["y", "L1", 1],
        ["x", "L2", 1],
    ]


def test_a_true_mask_goes_before_a_predicted_one(root, load, tmp_path):
    write_masks(root, "img000_attribute_streaks")
    predicted = write_masks(tmp_path / "more", "img000_attribute_streaks", radius=5, predicted=True)
    assert Path(load(predicted, root, need="maps").images["streaks"][0]).parent == root


@pytest.mark.realdata
def test_the_six_real_images(shared_data, load):
    images = load(shared_data / "isic_attributes").images
    assert list(known(images).values()) == [["pigment_network"]] * 6
    assert images["superpixels"].ne("").all()


def test_an_attribute_around_the_centre_is_not_inverted(root, load):
    write_masks(root, *(f"img00{at}_attribute_{name}" for at in range(3) for name in ("streaks", "globules")))
    Image.fromarray(~disk(30, 30, 25)).save(root / "img000_attribute_pigment_network.png")
    for color in None, "black":
        sources = load(root, lesion_color=color).images["attribute_sources"][0]
        assert not sources[ATTRIBUTES.index("pigment_network")].inverted
