import pytest

from lesion_agreement.download.sources import download
from lesion_agreement.ingest.id_lists import read_ids


@pytest.mark.realdata
def test_the_real_lists_pass_their_checksums(server, settings, shared_data):
    for path in (shared_data / "tables" / "less_is_more").iterdir():
        server.files[f"/lists/{path.name}"] = path.read_bytes()
    folder = download(settings(dataset="less_is_more_lists"))
    assert len(list(folder.glob("*.txt"))) == 7
    assert len(read_ids(folder / "train_isic_titans_clean.txt")) == 1449
