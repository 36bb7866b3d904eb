import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.id_lists import read_ids


@pytest.mark.parametrize(
    "text",
    [
        "007\na.1 b\n",
        '\ufeff# the best\r\n\r\n 007 \r\n"a.1 b"\r\n007',
        "007.JPG\nC:\\photos\\a.1 b.png\n",
        "Kappa;Image ID\n0,9;007\n0,8;a.1 b\n",
        "/x y/007.jpg /x y/007_segmentation_0.png\n/x y/a.1 b.jpg /x y/m.png /x y/n.png",
    ],
)
def test_forms(tmp_path, text):
    (tmp_path / "ids").write_bytes(text.encode())
    assert read_ids(tmp_path / "ids") == {"007", "a.1 b"}


@pytest.mark.parametrize(
    ("text", "message"), [("\n", "no ids"), ("a,0.9", "several values: 'a,0.9'"), (None, "Cannot read")]
)
def test_bad_lists(tmp_path, text, message):
    if text is not None:
        (tmp_path / "ids").write_text(text)
    with pytest.raises(UserError, match=message):
        read_ids(tmp_path / "ids")
