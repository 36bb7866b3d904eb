from itertools import combinations

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lesion_agreement.data.splits.duplicates import perceptual_hashes, similar_pairs
from lesion_agreement.demo.lesions import grow_lesion
from lesion_agreement.demo.photographs import photograph
from lesion_agreement.demo.sets import DERMOSCOPE
from lesion_agreement.pixels.reading import read_image


def near_duplicates(pictures):
    return similar_pairs(perceptual_hashes(pictures))


def thumbnails(paths):
    return np.stack([read_image(path, 32).thumbnail for path in paths])


def as_set(pairs):
    return {tuple(sorted(pair)) for pair in pairs.tolist()}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("originals"), np.random.default_rng(0)
    for index in range(20):
        pixels = photograph(rng, grow_lesion(rng, DERMOSCOPE), DERMOSCOPE)[0]
        Image.fromarray(pixels).save(folder / f"{index:02d}.bmp")
    return sorted(folder.iterdir())


@pytest.mark.parametrize(
    ("size", "quality"), [((256, 256), 20), ((100, 100), 75), ((600, 400), 50), ((90, 160), 90)]
)
def test_each_copy_is_joined_to_its_original_and_nothing_else(originals, tmp_path, size, quality):
    copies = [tmp_path / f"{path.stem}.jpg" for path in originals]
    for path, copy in zip(originals, copies, strict=True):
        with Image.open(path) as image:
            image.resize(size).save(copy, quality=quality)
    assert near_duplicates(thumbnails(originals + copies)).tolist() == [[i, i + 20] for i in range(20)]


def test_a_pair_depends_on_its_two_images_alone(originals):
    rng = np.random.default_rng(1)
    # Ever stronger changes, so that pairs lie on both sides of the thresholds.
    changes = rng.normal(0, np.linspace(0, 7, 12)[:, None, None, None], (12, 32, 32, 1))
    pictures = (thumbnails(originals[:1]) + changes).clip(0, 255).astype(np.uint8)
    one_by_one = {pair for pair in combinations(range(12), 2) if len(near_duplicates(pictures[list(pair)]))}
    assert 5 < len(one_by_one) < 60

    with_others = np.concatenate([pictures, thumbnails(originals[1:])])
    order = rng.permutation(len(with_others))
    assert as_set(order[near_duplicates(with_others[order])]) == one_by_one


@pytest.mark.parametrize("turn", list(Image.Transpose))
@pytest.mark.parametrize("gain", [0.7, 1, 1.15])
def test_turned_and_brightened_copies_are_joined(originals, turn, gain):
    changed = [ImageEnhance.Brightness(Image.open(path).transpose(turn)).enhance(gain) for path in originals]
    copies = np.stack([image.resize((32, 32), Image.Resampling.BOX) for image in changed])
    pairs = near_duplicates(np.concatenate([thumbnails(originals), copies]))
    assert pairs.tolist() == [[i, i + 20] for i in range(20)]


def test_the_index_finds_what_a_search_of_all_pairs_finds():
    rng = np.random.default_rng(2)
    bits = rng.random((500, 256)) < 0.5
    bits = np.concatenate([bits, bits ^ (rng.random(bits.shape) < np.linspace(0, 0.3, 500)[:, None])])
    distances = (bits[:500] != bits[500:]).sum(axis=1)
    found = as_set(similar_pairs(np.packbits(bits, axis=1)))
    assert {(i, i + 500) for i in np.flatnonzero(distances <= 25)} <= found
    assert found <= {(i, i + 500) for i in np.flatnonzero(distances <= 56)}


def test_a_hash_keeps_its_bits_since_checkpoints_store_it():
    picture = np.random.RandomState(0).randint(256, size=(1, 32, 32, 3)).astype(np.uint8)
    assert (
        perceptual_hashes(picture).tobytes().hex()
        == "bba1c6700a2050ca1a5dab7154145c24c16d9e5c38d11386477243494a16e47a"
    )


def test_different_lesions_inside_one_black_rim_stay_apart(originals):
    inside = cv2.circle(np.zeros((320, 320), np.float32), (172, 153), 150, 1, cv2.FILLED)
    inside = cv2.resize(inside, (32, 32), interpolation=cv2.INTER_AREA)[..., None]
    assert len(near_duplicates((thumbnails(originals) * inside).astype(np.uint8))) == 0


def test_small_lesions_inside_one_rim_are_told_apart():
    pictures = np.zeros((2, 32, 32, 3), np.uint8)
    for picture, left in zip(pictures, (13, 16), strict=True):
        cv2.circle(picture, (16, 16), 14, (220, 190, 180), cv2.FILLED)
        picture[15:17, left : left + 2] = (170, 130, 110)
    assert len(near_duplicates(pictures)) == 0


@pytest.mark.parametrize("grain", [0, 1, 4])
def test_blank_images_are_not_joined(grain):
    noise = np.random.default_rng(3).integers(0, 2 * grain + 1, (3000, 32, 32, 3), dtype=np.uint8)
    assert near_duplicates(180 + noise).shape == (0, 2)


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_images_for_a_pair(originals, count):
    pairs = near_duplicates(thumbnails(originals[:1])[:count])
    assert (pairs.shape, pairs.dtype) == ((0, 2), np.intp)


def test_a_crowd_of_copies_is_linked_by_a_linear_number_of_pairs(originals):
    pairs = near_duplicates(np.repeat(thumbnails(originals[:2]), 400, axis=0))
    assert len(pairs) <= 32 * 800
    _, cases = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (800, 800)), directed=False)
    assert cases.tolist() == [0] * 400 + [1] * 400


@pytest.mark.realdata
def test_all_full_size_images_meet_their_reduced_copies(shared_data):
    full_size = sorted(shared_data.glob("isic_fullsize/images/*.jpg"))
    paths = full_size + sorted(shared_data.glob("isic_*/inputs/*.jpg"))
    pairs = [(paths[i], paths[j]) for i, j in near_duplicates(thumbnails(paths))]
    assert len(full_size) == 16
    assert [first for first, second in pairs if first.stem == second.stem] == full_size
    others = [
        sorted((a.stem, b.stem)) for a, b in pairs if a.stem != b.stem and a.read_bytes() != b.read_bytes()
    ]
    # The archive has these photographs twice, in different colours.
    twice = {164: 14795, 165: 14788, 173: 15110, 222: 14846, 224: 14791, 229: 14771}
    assert {int(first[5:]): int(second[5:]) for first, second in others} == twice


@pytest.mark.realdata
def test_different_lesions_of_ham10000_stay_apart(shared_data):
    table = pd.read_csv(shared_data / "ham10000" / "HAM10000_metadata.csv")
    pairs = near_duplicates(
        thumbnails(shared_data / f"ham10000/images/{name}.jpg" for name in table["image_id"])
    )
    first, second = table["lesion_id"].to_numpy()[pairs.T]
    assert len(pairs) > 0
    # The table gives two lesion ids to each of these photographs, which it has in two colour balances.
    assert as_set(table["image_id"].to_numpy()[pairs[first != second]]) == {
        ("ISIC_0025226", "ISIC_0030074"),
        ("ISIC_0027027", "ISIC_0029036"),
    }
