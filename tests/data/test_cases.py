import numpy as np
import pandas as pd
import pytest

from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.fingerprints import Fingerprints

ROBOFLOW = "{}_jpg.rf." + "0" * 31 + "{}"


def image(name, group="", **links):
    widest = group or next(iter(links.values()), "")
    return {"image_id": name, "group": widest, "links": (*links.items(), *[("group", group)] * bool(group))}


def graph(*sets):
    return CaseGraph([Fingerprints.of_table(pd.DataFrame(images)) for images in sets])


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        (image("a", patient="012"), image("b", patient="12.0"), "patient 012"),
        (image("a", patient="1", lesion="7"), image("b", lesion="7"), "lesion 7"),
        (image("a", "P1"), image("b", patient="p1"), "patient P1"),
        (image("a", "HAM_1"), image("b", patient="P", lesion="HAM_1"), "lesion HAM_1"),
        (image("a", "3"), image("b", lesion="3"), "lesion number 3"),
        (image("a", "g", lesion="1"), image("b", "G"), "group g"),
        (image("ISIC_0000001_downsampled"), image("train-isic_0000001"), "the id ISIC_0000001"),
        (image(ROBOFLOW.format("x", 1)), image(ROBOFLOW.format("x", 2)), "copies of x"),
        (image(ROBOFLOW.format("x", 1)), image("x"), "the name x"),
        (image("x_aug3_flipped"), image("x"), "the name x"),
        (image("mel_original_x.jpg_" + "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"), image("x"), "the name x"),
        (image("001"), image("001"), None),
        (image("ISIC_0000001"), image("ISIC_00000012"), None),
        (image("nevus_aug_1"), image("nevus_aug_2"), None),
        (image("a", patient="1"), image("b", lesion="1"), None),
        (image("a", "3"), image("b", patient="40", lesion="3"), None),
    ],
)
def test_what_joins_images_of_two_data_sets(one, other, reason):
    found = graph([one], [other])
    assert (found.cases[0] == found.cases[1]) == bool(reason)
    if reason:
        assert found.nearest(0, [1])[1] == reason


def test_a_group_and_a_lesion_of_one_data_set_may_share_a_number():
    assert graph([image("a", "1"), image("b", lesion="1") | {"group": "lesion 1"}]).cases.tolist() == [0, 1]


def test_a_copy_belongs_to_the_original_in_its_own_data_set():
    assert graph([image("1"), image("1_flip")], [image("1")]).cases.tolist() == [0, 0, 1]


def test_a_chain_is_given_link_by_link():
    found = graph([image("a", patient="P")], [image("b", patient="P", lesion="L")], [image("c", lesion="L")])
    assert found.nearest(2, np.array([0])) == (0, "lesion L, then patient P")
