import hashlib
import json

import pandas as pd
import pytest

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.download import imapp
from lesion_agreement.download.sources import download
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.manifest import load_manifest

IDS = [f"ISIC_{number:07}" for number in range(12)]
SEVERAL, RELATED, UNRELATED = IDS[:3], IDS[3:6], IDS[6:]
# 3 shares a lesion with 0, and 4 a patient with 1. 5 is of the patient whom 3 shows 0 to belong to.
LESIONS = ["IL_1", "", "", "IL_1", "IL_2", "", "IL_3", "", "", "", "", ""]
PATIENTS = ["", "IP_1", "", "IP_2", "IP_1", "IP_2", "", "IP_3", "", "", "", ""]
IMAGES = pd.DataFrame({"isic_id": IDS, "lesion_id": LESIONS, "patient_id": PATIENTS})
MARKS = ["A00_T1_S1_54ea", "A04_T2_S2_545d", "ST_ST_ST_ST", "MV_MV_MV_MV"]
MASKS = pd.DataFrame(
    [
        (image_id, f"{image_id}.JPG", f"{image_id}_{marks}.png", *marks.split("_"))
        for image_id in IDS
        for marks in (MARKS if image_id in SEVERAL else MARKS[:1])
    ],
    columns=["ISIC_id", "img_filename", "seg_filename", "annotator", "tool", "skill_level", "mskObjectID"],
)


def with_credit(jpeg, image_id):
    """The archive adds an XMP segment when it publishes an image, and goes on stating the earlier size."""
    xmp = f"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta>{image_id}, ISIC Archive</x:xmpmeta>".encode()
    return jpeg[:2] + b"\xff\xe1" + (len(xmp) + 2).to_bytes(2) + xmp + jpeg[2:]


@pytest.fixture(autouse=True)
def archive(server, picture, monkeypatch):
    server.files["/imapp/seg_metadata.csv"] = MASKS.to_csv(index=False).encode()
    server.files["/imapp/img_metadata.csv"] = IMAGES.to_csv(index=False).encode()
    masks = {f"segs/{name}": picture("PNG", seed) for seed, name in enumerate(MASKS["seg_filename"])}
    server.add_zip("/imapp/segs.zip", masks)
    for name in imapp.MD5:
        monkeypatch.setitem(imapp.MD5, name, hashlib.md5(server.files[f"/imapp/{name}"]).hexdigest())
    for seed, image_id in enumerate(IDS):
        uploaded = picture("JPEG", seed)
        server.files[f"/blobs/{image_id}"] = with_credit(uploaded, image_id)
        full = {"url": f"{server.url}/blobs/{image_id}?signature=1", "size": len(uploaded)}
        record = {"isic_id": image_id, "files": {"full": full}}
        server.files[f"/isic_api/images/{image_id}/"] = json.dumps(record).encode()


def asked(server, prefix):
    return {request.path.split("/")[-1] for request in server.requests if request.path.startswith(prefix)}


def test_from_nothing_to_the_study_through_a_bad_connection(server, settings):
    for path in server.files:
        server.faults[path] = [429, "drop"]
    folder = download(settings(dataset="imapp", test_images=4))
    multi, test, whole = (
        load_manifest(DataSettings(root=folder / name)) for name in ("multi.csv", "test.csv", "")
    )

    assert sorted(multi["image_id"]) == sorted(SEVERAL * 2)
    assert set(multi["annotator"] + multi["tool"] + multi["skill"]) == {"A00T1S1", "A04T2S2"}
    assert dict(zip(multi["image_id"], multi["group"], strict=True)) == {
        IDS[0]: "IP_2",
        IDS[1]: "IP_1",
        IDS[2]: "",
    }
    assert len(test) == 4
    assert set(test["image_id"]) < set(UNRELATED)
    assert asked(server, "/blobs") == {*SEVERAL, *test["image_id"]}
    assert (folder / "images" / f"{IDS[1]}.jpg").read_bytes() == server.files[f"/blobs/{IDS[1]}"]
    assert sorted(whole["mask"]) == sorted([*multi["mask"], *test["mask"]])
    assert set(whole["image"]) == {*multi["image"], *test["image"]}
    assert set(whole["annotator"]) == {"A00", "A04"}

    server.requests.clear()
    download(settings(dataset="imapp", test_images=4))
    assert server.requests == []
    download(settings(dataset="imapp", test_images=5))
    assert len(asked(server, "/blobs")) == 1
    assert not asked(server, "/imapp")


def test_a_withdrawn_image_is_left_out_only_on_request(server, settings):
    del server.files[f"/blobs/{IDS[2]}"]
    with pytest.raises(UserError, match=f"(?s)1 of 5 images: {IDS[2]}.*skip_missing_images"):
        download(settings(dataset="imapp", test_images=2))
    assert not (settings(dataset="imapp").folder / "multi.csv").exists()
    folder = download(settings(dataset="imapp", test_images=2, skip_missing_images=True))
    assert set(pd.read_csv(folder / "multi.csv")["id"]) == set(IDS[:2])
    assert not list(folder.glob(f"masks/{IDS[2]}*"))


@pytest.mark.parametrize("spoil", [lambda jpeg: jpeg[:-200], lambda jpeg: b"<html>Sign in</html>"])
def test_a_wrong_image_is_not_kept_and_is_fetched_when_repeated(server, settings, spoil):
    blob, keys = f"/blobs/{IDS[0]}", settings(dataset="imapp", test_images=0)
    right, image = server.files[blob], keys.folder / "images" / f"{IDS[0]}.jpg"
    server.files[blob] = spoil(right)
    with pytest.raises(UserError, match="no whole image"):
        download(keys)
    assert not image.exists()
    server.files[blob] = right
    download(keys)
    assert image.read_bytes() == right


@pytest.mark.parametrize("credit_changes", [False, True])
def test_half_an_image_is_continued_only_if_the_archive_has_not_rewritten_it(
    server, settings, credit_changes
):
    blob = f"/blobs/{IDS[0]}"
    server.files[blob] += bytes(200_000)  # longer than what the client reads at once
    server.faults[blob] = ["drop", 400]
    with pytest.raises(UserError, match="again to continue"):
        download(settings(dataset="imapp", test_images=0))
    if credit_changes:
        server.files[blob] = with_credit(server.files[blob], "another clinic")
    server.requests.clear()
    folder = download(settings(dataset="imapp", test_images=0))
    [request] = (request for request in server.requests if request.path == blob)
    assert request.range
    assert (folder / "images" / f"{IDS[0]}.jpg").read_bytes() == server.files[blob]


@pytest.mark.parametrize("answer", [b'{"urls": {}}', b"<html>Sign in</html>"])
def test_an_api_of_another_shape_is_named(server, settings, answer):
    server.files[f"/isic_api/images/{IDS[0]}/"] = answer
    with pytest.raises(UserError, match=r"urls\.isic_api"):
        download(settings(dataset="imapp", test_images=2))


def test_the_test_set_follows_the_seed_and_not_the_order_of_rows():
    def drawn(masks, seed):
        return tuple(imapp.study_manifests(masks, IMAGES, 3, seed)[1]["id"])

    draws = {drawn(MASKS, seed) for seed in range(10)}
    assert drawn(MASKS, 0) == drawn(MASKS[::-1], 0)
    assert len(draws) > 3
    assert set().union(*draws) == set(UNRELATED)
    with pytest.raises(UserError, match="only 6 images"):
        imapp.study_manifests(MASKS, IMAGES, 7, 0)


@pytest.mark.realdata
def test_the_real_table_gives_the_published_counts(shared_data):
    masks, images = (
        pd.read_csv(shared_data / "tables" / name, dtype=str, keep_default_na=False)
        for name in ("seg_metadata_multiannotator_subset.csv", "isic_cli_metadata.csv")
    )
    multi, _ = imapp.study_manifests(masks, images, 0, 0)
    assert multi["id"].nunique() == 2394
    assert len(multi) == 17684 - (14967 - 2394)
