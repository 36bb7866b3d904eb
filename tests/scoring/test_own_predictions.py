import pytest

from lesion_agreement import api
from lesion_agreement.io.outputs import Outputs
from tests.cases.files import outline, write, write_pairs


def test_the_masks_that_predict_wrote_never_look_inverted(tmp_path):
    write_pairs(tmp_path / "d", range(4))
    with Outputs(tmp_path / "p", "predict").writing() as staging:
        for n in range(4):
            write(staging / f"x{n}_segmentation.png", ~outline(n))
            write(tmp_path / f"theirs/x{n}_segmentation.png", ~outline(n))
    keys = f"data.root={tmp_path / 'd'}", f"output_dir={tmp_path / 'out'}", "report=false"
    assert api.evaluate(f"predictions={tmp_path / 'p'}", *keys).summary["jaccard"] == 0
    with pytest.raises(api.UserError, match="look inverted"):
        api.evaluate(f"predictions={tmp_path / 'theirs'}", *keys)
