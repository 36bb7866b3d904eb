"""Simulated annotators with known habits, from their files to the audit's tables."""

import re

import numpy as np
import pandas as pd
import pytest
from medpy.metric import binary
from PIL import Image

from lesion_agreement.agreement.annotators import habit_table
from lesion_agreement.agreement.worklist import worklist
from lesion_agreement.data.agreement import pair_table
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.masks.agreement import mean_pairwise_kappa
from lesion_agreement.reports.audit_findings import habit_findings

SIDE = 96


def blob(radius, ripple=0.0, shift=0.0):
    rows, columns = np.indices((SIDE, SIDE)) - SIDE / 2
    columns -= shift
    return np.hypot(rows, columns) < radius * (1 + ripple * np.sin(11 * np.arctan2(rows, columns)))


def dataset_of(folder, images):
    """`images` has each image's masks by annotator."""
    rows = []
    for number, masks in enumerate(images):
        Image.new("RGB", (SIDE, SIDE), (number, 0, 0)).save(folder / f"{number}.png")
        for name, mask in masks.items():
            Image.fromarray(mask).save(folder / f"{number}_{name}.png")
            rows.append(
                (f"{number}.png", f"{number}_{name}.png", name, "wand" if name == "ragged" else "pen")
            )
    pd.DataFrame(rows, columns=["image", "mask", "annotator", "tool"]).to_csv(folder / "m.csv", index=False)
    return load_dataset(DataSettings(root=folder / "m.csv", size=32, mask_size=SIDE), folder / "cache")


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """Three plain annotators, and one each who outlines 21% larger, in detail, and off to one side."""
    rng = np.random.default_rng(0)
    habits = {"large": (1.1, 0, 0), "ragged": (1, 0.15, 0), "astray": (1, 0, 0.4)}
    images = []
    for number in range(36):
        special = list(habits)[number % 3]
        radius = rng.uniform(15, 18) if special == "large" else rng.uniform(22, 30)  # small lesions for large
        drawn = dict.fromkeys(rng.choice(["p1", "p2", "p3"], 2 + number % 2, replace=False), (1, 0, 0))
        images.append(
            {
                name: blob(radius * scale * rng.normal(1, 0.01), ripple, shift * radius)
                for name, (scale, ripple, shift) in (drawn | {special: habits[special]}).items()
            }
        )
    return dataset_of(tmp_path_factory.mktemp("panel"), images)


def test_each_habit_is_found_in_the_annotator_who_has_it(panel):
    habits = habit_table(panel, np.arange(36))
    people = habits[habits["trait"] == "annotator"].set_index(["habit", "level"])
    assert people.loc["size"].at["large", "low"] < 0.21 < people.loc["size"].at["large", "high"] < 0.25
    for habit, name in ("size", "large"), ("detail", "ragged"), ("distance", "astray"):
        assert people.loc[habit].drop(name)["high"].max() < people.loc[habit].at[name, "low"]
    assert abs(people.loc["size"].at["astray", "effect"]) < 0.04
    of_people, of_tools = habit_findings(habits)
    said = {sentence.split()[1]: sentence for sentence in of_people}
    assert set(said) == {"large", "ragged", "astray"}  # though the plain three differ from the rest too
    assert re.search(r"draws 2\d% larger areas", said["large"])
    assert "less shared area" in said["astray"] and "more jagged" in said["ragged"]
    assert any(each.startswith("Tool wand") and "more jagged" in each for each in of_tools)
    assert "skill" not in set(habits["trait"])


def test_distance_is_the_dice_lost_whatever_the_number_of_masks(tmp_path):
    images = [
        {"odd": blob(20, shift=8)} | {f"p{n}": blob(20) for n in range(2 + number % 3)} for number in range(9)
    ]
    habits = habit_table(dataset_of(tmp_path, images), np.arange(9)).set_index(["habit", "level"])
    lost = 1 - binary.dc(blob(20), blob(20, shift=8))
    assert habits.loc["distance"].at["odd", "effect"] == pytest.approx(lost)


def test_two_masks_say_nothing_of_distance_and_an_empty_one_nothing_of_size(tmp_path):
    images = [{"a": blob(10 + n), "b": blob(10 + n)} for n in range(6)] + [{"a": blob(0), "b": blob(9)}]
    habits = habit_table(dataset_of(tmp_path, images), np.arange(7))
    assert set(habits["habit"]) == {"size", "detail"}
    assert set(habits["lesions"]) == {6}
    assert habit_findings(habits) == [["No annotator clearly differs from the others on the same images."]]


def test_everyone_with_a_habit_is_named(tmp_path):
    scales = {"tiny": 0.7, "small": 0.7**0.5, "p1": 1, "p2": 1, "p3": 1}
    images = [{name: blob((25 + n) * scale) for name, scale in scales.items()} for n in range(8)]
    (said,) = habit_findings(habit_table(dataset_of(tmp_path, images), np.arange(8)).query("habit == 'size'"))
    assert [each.split()[1] for each in said] == ["tiny", "small"]


def test_pairs_have_medpys_measures(panel):
    pairs, folder = pair_table(panel), panel.mask_cache.cache_dir.parent
    for pair in pairs[::25].itertuples():
        masks = [np.asarray(Image.open(folder / name)) for name in (pair.mask_a, pair.mask_b)]
        expected = binary.dc(*masks), binary.hd95(*masks), binary.assd(*masks)
        assert (pair.dice, pair.hd95, pair.assd) == pytest.approx(expected)


def test_the_worklist_is_worst_first_and_names_the_odd_mask(tmp_path):
    images = [
        {"a": blob(20), "b": blob(20), "c": blob(20)},
        {"a": blob(20), "b": blob(0), "c": blob(21), "d": blob(22)},
        {"a": blob(20)},
        {"a": blob(20), "b": blob(4)},
    ]
    table = worklist(dataset_of(tmp_path, images), Selection(threshold=0.3))
    assert table[["rank", "image_id", "kept", "odd_annotator"]].to_numpy().tolist() == [
        [1, "3", False, ""],
        [2, "1", True, "b"],
        [3, "0", True, ""],
    ]
    assert table.at[1, "odd_mask"].endswith("1_b.png")
    expected = [np.nan, mean_pairwise_kappa([blob(20), blob(21), blob(22)]), np.nan]
    assert list(table["kappa_without_odd"]) == pytest.approx(expected, nan_ok=True)


@pytest.mark.realdata
def test_real_dice_is_near_the_published_one(shared_data, tmp_path):
    pairs = pair_table(load_dataset(DataSettings(root=shared_data / "isic_multi", size=32), tmp_path))
    numbers = {side: pairs[side].str[-5].astype(int) for side in ("mask_a", "mask_b")}
    published = pd.read_csv(shared_data / "reference" / "isic_multi_published_dice.csv")
    both = published.merge(pairs.assign(**numbers))
    errors = (both["dice"] - both["published_dice"]).abs()
    assert len(both) == len(published)
    assert errors.max() < 0.04
    assert errors.median() < 0.001
