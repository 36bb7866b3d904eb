from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.demo.sets import AnnotatedSet

SMALL = AnnotatedSet("small", {"MEL": 5, "NV": 10, "VASC": 5}, unknown_share=0.1)


@pytest.fixture(scope="module")
def files():
    return dict(SMALL.files())


@pytest.fixture(scope="module")
def manifest(files):
    return pd.read_csv(BytesIO(files["manifest.csv"]), dtype=str, keep_default_na=False)


def pixels(content):
    return np.asarray(Image.open(BytesIO(content))).astype(int)


def test_some_lesions_have_two_images_of_one_class(manifest):
    lesions = manifest.groupby("lesion_id")["label"]
    assert len(manifest) == 24
    assert set(lesions.size()) == {1, 2}
    assert lesions.nunique().eq(1).all()
    assert lesions.first().value_counts().to_dict() == SMALL.lesions
    assert manifest["synthetic"].eq("true").all()


def test_attributes_lie_in_the_lesion_and_some_overlap_or_are_unknown(files, manifest):
    overlapping = 0
    for _, row in manifest.iterrows():
        masks = [pixels(files[row[name]]) > 0 for name in ATTRIBUTES if row[name]]
        assert all(pixels(files[row["mask"]])[mask].all() for mask in masks)
        overlapping += sum(masks).max() > 1
    assert overlapping
    assert manifest[list(ATTRIBUTES)].eq("").any(axis=None)


def test_a_lesions_color_tells_its_class(files, manifest):
    inside = [pixels(files[row.image])[pixels(files[row.mask]) > 0] for row in manifest.itertuples()]
    colors = pd.DataFrame([np.median(each, axis=0) for each in inside])
    means = colors.groupby(manifest["label"]).mean()
    nearest = [(means - color).pow(2).sum(axis=1).idxmin() for _, color in colors.iterrows()]
    assert nearest == manifest["label"].tolist()
