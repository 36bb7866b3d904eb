"""IMA++: its masks, the images that a study needs, and the study's manifests."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from PIL import Image

from lesion_agreement.data.splits.parts import shuffle_key
from lesion_agreement.download.client import Client, NotOffered, has_md5, opened_zip
from lesion_agreement.download.settings import DownloadSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.patients import joined
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.progress import Progress

log = logging.getLogger(__name__)

TERMS = """\
The IMA++ masks are by Abhishek, Kawahara and Hamarneh (arXiv:2512.21472). They are reported to be under
CC BY-NC-ND (give credit, no commercial use, share no altered copies); the Zenodo record
doi:10.5281/zenodo.14201693 has the last word. Each image of the ISIC Archive has its own licence and
credit, which img_metadata.csv lists."""

MD5 = {
    "seg_metadata.csv": "aae21dec31b48e45786da70c4609e45f",
    "img_metadata.csv": "c27fdbcaab1e2cae48d6ad7edd3d64c4",
    "segs.zip": "c5143aed98283ab57de2c86ce50973c8",
}
_CONSENSUS = ("ST", "MV")
_CONNECTIONS = 8


def fetch_imapp(client: Client, settings: DownloadSettings) -> str:
    """Write images/, masks/ and, once they are complete, the manifests. Returns how to use them."""
    folder = settings.folder
    # The last is the one that `data.root` reads when it is given the folder.
    outputs = Outputs(folder, "download", ["multi.csv", "test.csv", "manifest.csv"])
    outputs.check()
    for name, md5 in MD5.items():
        place = client.scratch if name.endswith(".zip") else folder
        client.fetch(f"{settings.urls.imapp}/{name}?download=1", place / name, has_md5(md5))
    masks, images = (
        pd.read_csv(folder / name, dtype=str, keep_default_na=False)
        for name in ("seg_metadata.csv", "img_metadata.csv")
    )
    multi, test = study_manifests(masks, images, settings.test_images, settings.test_seed)
    needed = pd.concat([multi, test])

    paths = {image_id: folder / path for image_id, path in zip(needed["id"], needed["image"], strict=True)}
    refused = _fetch_images(client, settings.urls.isic_api, paths)
    if refused:
        summary = f"The archive does not offer {len(refused):,} of {len(paths):,} images: {some_of(refused)}."
        if not settings.skip_missing_images or len(refused) == len(paths):
            raise UserError(
                f"{summary}\n{next(iter(refused.values()))}\n"
                "Run the same command again, or add skip_missing_images=true to leave them out."
            )
        log.warning("%s They are left out.", summary)

    _unpack_masks(client.scratch / "segs.zip", needed["mask"][~needed["id"].isin(refused)], folder)
    with outputs.writing() as staging:
        for name, manifest in zip(outputs.names, (multi, test, needed), strict=True):
            manifest = manifest[~manifest["id"].isin(refused)]
            write_bytes(staging / name, manifest.to_csv(index=False).encode())
            log.info("%s: %d images, %d masks", name, manifest["id"].nunique(), len(manifest))
    tests = f" +test_sets.isic={folder / 'test.csv'}" if len(test) else ""
    return f"Train with data.root={folder / 'multi.csv'}{tests}"


def study_manifests(
    masks: pd.DataFrame, images: pd.DataFrame, test_images: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From IMA++'s two tables: the images with several masks, and a test set of unrelated images with one."""
    masks = masks[~masks["annotator"].isin(_CONSENSUS)].sort_values("seg_filename")
    manifest = pd.DataFrame(
        {
            "id": masks["ISIC_id"],
            "image": "images/" + masks["ISIC_id"] + ".jpg",
            "mask": "masks/" + masks["seg_filename"],
            "annotator": masks["annotator"],
            "tool": masks["tool"],
            "skill": masks["skill_level"],
            "group": masks["ISIC_id"].map(_groups(images)).fillna(""),
        }
    )
    has_several = manifest["id"].duplicated(keep=False)
    multi = manifest[has_several]
    unrelated = manifest[~has_several & ~manifest["group"].isin(set(multi["group"]) - {""})]
    if test_images > len(unrelated):
        raise UserError(
            f"test_images={test_images}, but only {len(unrelated):,} images have one mask and share no "
            "lesion or patient with those that have several. Ask for fewer."
        )
    drawn = sorted(unrelated["id"], key=lambda image_id: shuffle_key(f"imapp/{seed}", image_id))
    return multi, unrelated[unrelated["id"].isin(drawn[:test_images])]


def _groups(images: pd.DataFrame) -> dict[str, str]:
    """Per image id, one name for all images that a patient or a lesion ties together, however indirectly."""
    rows = images[["patient_id", "lesion_id"]].to_numpy().tolist()
    leaders = joined([(kind, name) for kind, name in enumerate(row) if name] for row in rows)
    return {image: leader[1] for image, leader in zip(images["isic_id"], leaders, strict=True) if leader}


def _fetch_images(client: Client, api: str, paths: dict[str, Path]) -> dict[str, str]:
    """Fetch each id whose path is missing. Returns the ids that the archive refuses, with the cause."""
    wanted = [image_id for image_id, path in paths.items() if not path.exists()]
    refused: dict[str, str] = {}

    def fetch(image_id: str) -> None:
        try:
            client.fetch(_address_of(client, api, image_id), paths[image_id], _image_fault, quiet=True)
        except NotOffered as error:
            refused[image_id] = str(error)

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        list(Progress(pool.map(fetch, wanted), "Images", len(wanted)))
    return dict(sorted(refused.items()))


def _address_of(client: Client, api: str, image_id: str) -> str:
    """Ask version 2 of the ISIC API where an image is. The address is signed and expires, so none is kept."""
    record = client.fetch(f"{api}/images/{image_id}/", client.scratch / f"{image_id}.json", quiet=True)
    try:
        return json.loads(record.read_bytes())["files"]["full"]["url"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{api} does not answer as the ISIC API does. Check `urls.isic_api`.") from error
    finally:
        record.unlink()


def _image_fault(path: Path) -> str:
    try:
        with Image.open(path) as image:
            image.draft(None, (1, 1))  # reads all of a JPEG's data, and spares most of the decoding
            image.load()
    except (OSError, SyntaxError):
        return "contents that are no whole image"
    return ""


def _unpack_masks(archive: Path, paths: pd.Series, folder: Path) -> None:
    with opened_zip(archive) as zipped:
        members = {f"masks/{Path(member).name}": member for member in zipped.namelist()}
        if absent := set(paths) - members.keys():
            raise UserError(f"{archive} lacks masks that seg_metadata.csv lists: {some_of(sorted(absent))}.")
        for path in Progress(paths, "Unpacking masks"):
            if not (folder / path).exists():
                write_bytes(folder / path, zipped.read(members[path]))
