"""`python -m lesion_agreement.annotate`: take in what was saved, draft the rest, write the next page."""

import logging
import shlex
import shutil
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from lesion_agreement.cli.command import run_command
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.lookup import known_images
from lesion_agreement.data.prediction_folder import file_names
from lesion_agreement.data.splits.parts import shuffle_key
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.review.naming import CODE_TABLE, write_code_table
from lesion_agreement.review.page import PAGE, write_review_page
from lesion_agreement.review.pictures import Drafts
from lesion_agreement.review.queue import Entry
from lesion_agreement.review.rounds import FORMAT_VERSION, MASK, SAVED, TABLE, Campaign, Estimate, Round
from lesion_agreement.review.settings import ReviewSettings
from lesion_agreement.segmentation.settings import TrainSettings
from lesion_agreement.settings import FROM_CONF, defaults_from, paths_in

log = logging.getLogger(__name__)

_OF_THE_PAGE = "names", "reviewer", "picture_size"
_ABOVE_ALL_DOUBTS = 2
_NEED_A_SPLIT = "test_sets cross_validation folds calibrate trainer.patience data.extra dry_run"


@defaults_from("annotate")
class AnnotateSettings(TrainSettings):
    """The keys of `train`, and further ones that are no part of the run."""

    first: int = Field(FROM_CONF, ge=10, exclude=True)
    limit: int = Field(FROM_CONF, ge=0, exclude=True)
    sample: int = Field(FROM_CONF, ge=1, exclude=True)
    tolerance: float = Field(FROM_CONF, ge=0, le=1, exclude=True)
    names: bool = Field(FROM_CONF, exclude=True)
    reviewer: str | None = Field(FROM_CONF, exclude=True)
    picture_size: int = Field(FROM_CONF, ge=64, le=8192, exclude=True)

    @model_validator(mode="after")
    def _trains_one_network(self) -> Self:
        unfit = {key: attrgetter(key)(self) for key in _NEED_A_SPLIT.split()}
        unfit["optimizer.schedule=plateau"] = self.optimizer.schedule == "plateau"
        if given := next(filter(unfit.get, unfit), None):
            raise ValueError(f"annotate learns from every finished mask, so it does not take {given}.")
        return self


@dataclass(frozen=True)
class Annotated:
    """`review.html` is in the folder. `estimate` has `n_poor`, `n_sampled`, `low` and `high`, or is None."""

    folder: Path
    n_done: int
    n_left: int
    estimate: Estimate | None


def annotate(settings: AnnotateSettings) -> Annotated:
    """Write a new round, unless the last one was made from the same masks and keys."""
    campaign = Campaign.load(settings.data, settings.cache_dir, settings.output_dir)
    folder, reviewed, rounds = campaign.folder, campaign.reviewed, campaign.rounds
    images = reviewed.before.images
    waiting = reviewed.before.subset(images["image_id"].isin(campaign.waiting()).to_numpy())
    finished = campaign.finished()
    if (images["split"] != "test").any():  # or drafts would carry the test data into a training
        finished = finished.subset((finished.images["split"] != "test").to_numpy())
    if len(waiting.images):
        keys = settings.effective(), attrgetter("first", "limit", "sample", *_OF_THE_PAGE)(settings)
        made_from = key_of(finished.digest, waiting.digest, sorted(campaign.sent_back()), keys)[:12]
        outputs = Outputs(folder, "annotate", [CODE_TABLE, PAGE], paths_in(settings), only_names=True)
        outputs.check()
        if rounds and made_from in rounds[-1].table["made_from"].tolist():
            log.info("Nothing new has been saved since round %d, so its page stays.", rounds[-1].number)
        else:
            rounds.append(_write_round(campaign, finished, waiting, made_from, settings))
        with outputs.writing() as staging:
            write_code_table(staging / CODE_TABLE, reviewed.before)
            shutil.copyfile(rounds[-1].folder / PAGE, staging / PAGE)
        (folder / SAVED).mkdir(exist_ok=True)
    return _report(campaign, settings.tolerance)


def _write_round(
    campaign: Campaign, finished: Dataset, waiting: Dataset, made_from: str, settings: AnnotateSettings
) -> Round:
    study, number = campaign.folder, campaign.rounds[-1].number + 1 if campaign.rounds else 1
    table, drafts = waiting.images[["image_id", "digest"]].assign(part="rest"), Drafts()
    names, folder = file_names(table["image_id"], [MASK]), study / f"round_{number}"
    # Entered as predictions, so that no command takes the drafts for an annotator's masks.
    with Outputs(folder, "predict", [TABLE]).writing() as staging:
        if (lacking := settings.first - len(finished.images)) > 0:
            table.loc[_varied(waiting, lacking), "part"] = "first"
        else:
            from lesion_agreement.review.drafting import trained_on, write_drafts  # loads torch

            doubts = write_drafts(trained_on(finished, settings, study), finished, waiting, staging)
            doubts[table["image_id"].isin(campaign.sent_back())] = _ABOVE_ALL_DOUBTS
            paths = {id: str(staging / name) for id, name in zip(table["image_id"], names, strict=True)}
            limit = min(settings.limit, len(finished.images))  # a network that knows little is soon replaced
            table = _with_sample(table.assign(doubt=doubts.round(5)), limit, settings.sample, made_from)
            drafts = Drafts(paths, "stored")
        known = known_images(waiting)
        queue = [Entry(known[image_id]) for image_id in table["image_id"][table["part"] != "rest"]]
        page = ReviewSettings(**{key: getattr(settings, key) for key in _OF_THE_PAGE})
        write_review_page(staging / PAGE, waiting, queue, drafts, page)
        table = table.assign(round=number, made_from=made_from, format_version=FORMAT_VERSION)
        write_csv(table, staging / TABLE)
    return Round(number, folder, table)


def _varied(dataset: Dataset, count: int) -> list[int]:
    """Rows from each cluster of thumbnails, by its size. One from each would teach too many oddities."""
    from sklearn.cluster import KMeans  # slow to load

    thumbnails = dataset.thumbnails().reshape(len(dataset.images), -1).astype(np.float32)
    clusters = KMeans(count := min(count, len(thumbnails)), random_state=0).fit_predict(thumbnails)
    return [rows[len(rows) // 2] for rows in np.array_split(clusters.argsort(kind="stable"), count)]


def _with_sample(table: pd.DataFrame, limit: int, size: int, seed: str) -> pd.DataFrame:
    """Put the least trusted first, and then a random sample of the others. A last page needs no sample."""
    table = table.sort_values("doubt", ascending=False, kind="stable")
    if len(table) <= limit + size:
        return table.assign(part="first")
    first, others = table[:limit], table[limit:]
    others = others.sort_values("image_id", key=lambda ids: ids.map(lambda id: shuffle_key(seed, id)))
    sample, rest = others[:size], others[size:]
    return pd.concat([first.assign(part="first"), sample.assign(part="sample"), rest])


def _report(campaign: Campaign, tolerance: float) -> Annotated:
    """Say what is done, what is left, and the one thing to do next."""
    folder, reviewed, standing, rounds, _ = campaign
    total, waiting, checked = len(reviewed.before.images), campaign.waiting(), campaign.checked_round()
    done, estimate = len(standing) - len(waiting), checked.estimate(standing) if checked else None
    log.info("Done: %d of %d images have a mask, and %d are dropped.", done, total, total - len(standing))
    log.info("Left: %d.", len(waiting))
    is_enough = not waiting
    if waiting and checked and estimate:
        log.info("In the random sample of round %d, %s.", checked.number, estimate)
        is_enough = estimate.high <= tolerance and waiting <= set(checked.ids("rest")) - campaign.sent_back()
    for earlier in rounds[-2:-1]:
        if lacking := len(earlier.unfinished_sample(standing)):
            log.info("Round %d gives no estimate, as %d images of its sample wait.", earlier.number, lacking)
    if is_enough:
        log.info("Next: run export with the same data keys and rounds=%s", shlex.quote(str(folder)))
    else:
        work = "accept or mend the drafts of" if rounds[-1].drafts() else "outline"
        page = f"{work} the {len(rounds[-1].ids('first', 'sample'))} images in {folder / PAGE}"
        log.info("Next: %s, put the saved file into %s, and repeat this command.", page, folder / SAVED)
    return Annotated(folder.absolute(), done, len(waiting), estimate)


if __name__ == "__main__":
    run_command("annotate")
