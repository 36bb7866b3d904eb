"""`python -m lesion_agreement.export`: one mask for each image, with a manifest and a data sheet."""

import logging
from collections.abc import Hashable, Sequence
from datetime import date
from hashlib import sha256
from pathlib import Path

import pandas as pd
from pydantic import Field

from lesion_agreement.cli.command import run_command
from lesion_agreement.data.agreement import pair_measures
from lesion_agreement.data.decisions.lookup import KnownMask
from lesion_agreement.data.decisions.requests import outline_of
from lesion_agreement.data.prediction_folder import file_names, png_bytes
from lesion_agreement.data.settings import CacheDir, default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.manifest import write_manifest
from lesion_agreement.ingest.names import DERIVED, ORIGINS, UNREVIEWED
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import read_geometry
from lesion_agreement.reports.page import render
from lesion_agreement.review.rounds import MASK, Campaign, Round
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from, paths_in

log = logging.getLogger(__name__)

MANIFEST, SHEET = "manifest.csv", "datasheet.md"
_AS_WRITTEN = {"frame": "stored", "parts": (), "has_truth": True}
_AS_WRITTEN |= dict.fromkeys(("region", "annotator", "tool", "skill", "mask_people"), "")


@defaults_from("export")
class ExportSettings(Settings):
    data: SplitDataSettings
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    output_dir: Path | None = FROM_CONF
    rounds: Path | None = FROM_CONF
    drafts: bool = FROM_CONF


def export(settings: ExportSettings) -> Path:
    """Write masks/, manifest.csv and datasheet.md, and return their folder."""
    if settings.rounds and not settings.rounds.expanduser().is_dir():
        raise UserError(f"rounds={settings.rounds} does not exist. Give the output_dir of annotate.")
    campaign = Campaign.load(settings.data, settings.cache_dir, settings.rounds)
    dataset, checked = campaign.reviewed.before, campaign.checked_round()
    drafts: dict[str, Path] = {}
    masks = {image_id: own for image_id, own in campaign.standing.items() if own}
    if settings.drafts:
        waiting = campaign.waiting() - campaign.sent_back()
        given = campaign.reviewed.masks()  # the data may bring drafts of its own
        masks |= {image_id: given[image_id] for image_id in waiting if given[image_id]}
        for drafted in [checked] if checked else campaign.rounds[-1:]:  # the estimate speaks of these
            drafts = {each: file for each, file in drafted.drafts().items() if each in waiting}
    folder = (settings.output_dir or Path("outputs", dataset.name, "export")).expanduser()
    ids = sorted({*masks, *drafts})
    names = dict(zip(ids, file_names(ids, [f"masks/{MASK}"]), strict=True))
    rows = {row["image_id"]: row | _AS_WRITTEN for row in dataset.manifest.to_dict("records")}
    inputs = [*paths_in(settings), *dataset.images["path"], *dataset.masks["path"]]

    def write(image_id: str) -> dict[Hashable, object]:
        if file := drafts.get(image_id):
            content, facts = file.read_bytes(), {"origin": UNREVIEWED, "mask_date": _date_of(file)}
        else:
            lesion = outline_of(own := masks[image_id])
            content = png_bytes(lesion, read_geometry(rows[image_id]["image"]).orientation)
            facts = _provenance(own)
        write_bytes(staging / names[image_id], content)
        stored = {"mask": str(folder / names[image_id]), "mask_sha256": sha256(content).hexdigest()}
        return {**rows[image_id], **facts, **stored}

    with Outputs(folder, "export", [*names.values(), SHEET, MANIFEST], inputs).writing() as staging:
        if (table := pd.DataFrame(on_all_cores(write, ids, "Writing masks"))).empty:
            raise UserError("No image has a mask yet. Run annotate, and give its folder as rounds=DIR.")
        write_manifest(table, (), staging / MANIFEST, folder)
        (staging / SHEET).write_text(_data_sheet(campaign, checked, table), encoding="utf-8")
    origins = ", ".join(f"{count} {origin}" for origin, count in table["origin"].value_counts().items())
    log.info("%s has the masks of %d of %d images: %s.", folder, len(table), len(dataset.images), origins)
    log.info("Give that folder as data.root. %s says how far to trust it.", SHEET)
    return folder


def _provenance(masks: Sequence[KnownMask]) -> dict[str, str]:
    origin = min((mask.origin for mask in masks), key=ORIGINS.index)
    origin = "consensus" if len(masks) > 1 and origin not in DERIVED else origin
    people = {name for mask in masks for name in (mask.annotator, *(row.reviewer for row in mask.rows))}
    dates = [row.date[:10] for mask in masks for row in mask.rows if row.date]
    return {
        "origin": origin,
        "annotator": "" if origin in DERIVED else masks[0].annotator,
        "mask_people": "; ".join(sorted(people - {""})),
        "mask_date": max(dates or [_date_of(mask.path) for mask in masks]),
    }


def _date_of(file: str | Path) -> str:
    return date.fromtimestamp(Path(file).stat().st_mtime).isoformat()


def _data_sheet(campaign: Campaign, checked: Round | None, table: pd.DataFrame) -> str:
    """It holds only counts, so it names no patient."""
    dataset = campaign.finished()
    unreviewed = set(table["image_id"][table["origin"] == UNREVIEWED])
    return render(
        SHEET,
        n_images=len(campaign.reviewed.before.images),
        n_kept=len(campaign.standing),
        n_disputed=len(campaign.disputed),
        origins=table["origin"].value_counts().reindex(ORIGINS, fill_value=0),
        agreement=pair_measures(dataset).groupby("image_id")[["kappa", "dice"]].mean(),
        checked=checked,
        estimate=checked and checked.estimate(campaign.standing),
        n_covered=len(unreviewed & {*checked.ids("rest")}) if checked else 0,
        poor_below=CHALLENGE_THRESHOLD,
        synthetic=dataset.synthetic,
    )


if __name__ == "__main__":
    run_command("export")
