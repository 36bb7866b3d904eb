import numpy as np
import pandas as pd
import pingouin
import pytest
import SimpleITK
from scipy import stats
from statsmodels.stats import inter_rater

from lesion_agreement import api
from lesion_agreement.agreement.annotators import staple_table
from lesion_agreement.agreement.known import kept_by
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.scoring.reliability import by_size, reliability_table
from tests.lesions import write_lesions

ANNOTATORS = "ann", "bob", "cy"


@pytest.fixture(scope="module")
def data(tmp_path_factory, shared_cache):
    root = write_lesions(tmp_path_factory.mktemp("named"), 30, n_masks=3)
    masks = sorted(path.name for path in (root / "targets").iterdir())
    files = {
        "image": [f"inputs/{name[:6]}.jpg" for name in masks],
        "mask": [f"targets/{name}" for name in masks],
    }
    pd.DataFrame(files | {"annotator": ANNOTATORS * 30}).to_csv(root / "manifest.csv", index=False)
    return api.load_dataset(f"data.root={root}", f"cache_dir={shared_cache}", "data.mask_size=64")


def stacks(data):
    masks = data.conditioned("none")
    return [np.array([masks[row] for row in own]) for own in data.mask_spans()]


def lesions_of(data):
    return pd.Series(range(len(data.images)), data.images["image_id"])


def test_the_overall_figures_are_those_of_statsmodels_pingouin_and_scipy(data):
    table = reliability_table(data, lesions_of(data)).set_index("measure")
    votes = (inter_rater.aggregate_raters(masks.reshape(3, -1).T.astype(int))[0] for masks in stacks(data))
    fleiss = np.mean(list(map(inter_rater.fleiss_kappa, votes)))
    assert table.loc["mean Fleiss' kappa", "value"] == pytest.approx(fleiss)
    icc = pingouin.intraclass_corr(data.masks, "image_id", "annotator", "area").set_index("Type")["ICC"]
    assert table.loc["ICC of the areas", "value"] == pytest.approx(icc["ICC(1,1)"])
    kappas, generator = data.kappas("none"), np.random.default_rng(1)
    ends = stats.bootstrap([kappas], np.median, method="percentile", rng=generator).confidence_interval
    assert table.loc["median kappa", "value"] == pytest.approx(np.median(kappas))
    assert table.loc["median kappa", ["low", "high"]].tolist() == pytest.approx(ends, abs=0.005)


def test_the_images_of_a_few_patients_give_no_interval(data):
    assert reliability_table(data, lesions_of(data) % 3)["low"].isna().all()


def test_each_annotators_rates_are_simpleitks(data):
    rates = []
    for masks in stacks(data):
        staple = SimpleITK.STAPLEImageFilter()
        staple.Execute([SimpleITK.GetImageFromArray(mask.astype(np.uint8)) for mask in masks])
        rates.append([staple.GetSensitivity(), staple.GetSpecificity()])
    table = staple_table(data, lesions_of(data)).set_index("annotator").loc[list(ANNOTATORS)]
    np.testing.assert_allclose(table[["sensitivity", "specificity"]].T, np.mean(rates, axis=0), atol=1e-5)
    ends = stats.ttest_1samp(np.array(rates)[:, 0, 1], 0).confidence_interval()
    assert table.loc["bob", ["sensitivity_low", "sensitivity_high"]].tolist() == pytest.approx(ends, abs=1e-5)


@pytest.mark.realdata
def test_kappa_drops_the_largest_lesions_though_their_dice_is_high(shared_data, shared_cache):
    data = api.load_dataset(f"data.root={shared_data / 'isic_multi'}", f"cache_dir={shared_cache}")
    by_kappa, by_dice = (
        by_size(data, kept_by(data, Selection(by=by, threshold=0.75)))
        .set_index("lesion size")
        .loc["over 60%"]
        for by in ("kappa", "dice")
    )
    assert by_kappa[["dice", "dropped share"]].tolist() == pytest.approx([0.93, 0.42], abs=0.01)
    assert by_dice["dropped share"] < 0.05
