"""`python -m lesion_agreement.suspects`: rank masks by their estimated agreement, from k-fold training."""

import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from lesion_agreement.agreement.suspect_ranking import (
    BETTER_NETWORKS,
    FILE_NAME,
    Judged,
    rank_masks,
    why_unreliable,
)
from lesion_agreement.cli.arguments import Arguments, quoted
from lesion_agreement.cli.command import checked, composed, short_errors
from lesion_agreement.cli.sweep import collecting_plans, study_folder
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.test_sets import HOLDOUT
from lesion_agreement.errors import UserError
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.progress import Progress
from lesion_agreement.runs.own_parts import modules_of
from lesion_agreement.runs.plan import RunPlan
from lesion_agreement.segmentation.networks import at_size
from lesion_agreement.segmentation.settings import TrainSettings
from lesion_agreement.segmentation.testing import predicted_logits
from lesion_agreement.settings import paths_in
from lesion_agreement.train import train, with_recipe
from lesion_agreement.training.batches import filled_up, in_batches

log = logging.getLogger(__name__)

_FIXED = {
    "task": "segmentation",
    "training_set": "all",
    "cross_validation": None,
    "left_out_fold": None,
    "experiment": None,
}


def train_folds(words: Sequence[str]) -> tuple[Path, list[RunPlan[TrainSettings]]]:
    """Train what is left of the folds for this command line. Returns their study, and no plans if dry."""
    arguments, settings = _compose(Arguments.parse(words, "suspects"))
    assert settings.folds
    study = (settings.output_dir or study_folder([settings]) / "suspects").absolute()
    if not settings.dry_run:
        _outputs(study, settings).check()
    folds = f"folds={settings.folds}", f"output_dir={quoted(study)}"
    with collecting_plans() as plans:
        train(Arguments(arguments.flags, (*arguments.overrides, *folds)))
    return study, [] if settings.dry_run else plans


def _outputs(study: Path, settings: TrainSettings) -> Outputs:
    return Outputs(study, "suspects", [FILE_NAME], paths_in(settings))


def _compose(given: Arguments) -> tuple[Arguments, TrainSettings]:
    """Return the command line with its recipe, and its settings."""
    if swept := [word for word in given.overrides if word not in given.first_job().overrides]:
        raise UserError(f"suspects trains one network a fold, so it cannot sweep {swept[0]}. Give one value.")
    arguments = with_recipe(given)
    config = composed("suspects", arguments)
    for key, value in _FIXED.items():
        if config.get(key) != value:
            raise UserError(
                f"suspects judges every mask, and does not take {key}={config[key]}. Leave it out."
            )
    return arguments, checked(TrainSettings, config)


def out_of_fold(plans: Sequence[RunPlan[TrainSettings]]) -> Iterator[Judged]:
    """Predict each image with the fold that left it out. The holdout is dealt among the folds."""
    for fold, plan in enumerate(plans):
        parts = {False: plan.data.pool.subset(~plan.images["selected"].to_numpy())}
        if holdout := plan.data.test_sets.get(HOLDOUT):
            reviewed = plan.data.review.apply(holdout.dataset)  # it is ranked here, not scored
            parts[True] = reviewed.subset(np.arange(len(reviewed.images)) % len(plans) == fold)
        for held_out, data in parts.items():
            if len(data.images):
                yield Judged(data, _probabilities(plan, data), fold, held_out)


@torch.inference_mode()
def _probabilities(plan: RunPlan[TrainSettings], data: Dataset) -> Iterator[NDArray[np.float32]]:
    accelerator, named = plan.settings.trainer.accelerator, sorted(modules_of(plan.settings.model.own))
    predictor = load_predictor(plan.folder.path, flips=True, accelerator=accelerator, allow_import=named)
    if plan.settings.model.is_probe:  # flips would pass through the encoder
        for planes in predicted_logits(predictor.ensemble.members[0], data, range(len(data.images))):
            yield planes[0].sigmoid().numpy()
        return
    pixels, size = data.pixels(), predictor.batch_size
    for rows in Progress(in_batches(range(len(pixels)), size), f"Judging fold {plan.settings.left_out_fold}"):
        images = torch.from_numpy(np.stack([pixels[row] for row in filled_up(rows, size)]))
        logits = predictor.ensemble([images.to(predictor.device)])[: len(rows)]
        yield from at_size(logits, data.mask_size).sigmoid().cpu().numpy()


def write_suspects(study: Path, plans: Sequence[RunPlan[TrainSettings]]) -> None:
    table, path = rank_masks(out_of_fold(plans)), study / FILE_NAME
    with _outputs(study, plans[0].settings).writing() as staging:
        write_csv(table, staging / FILE_NAME)
    if reason := why_unreliable(table):
        log.warning("The networks are too poor to judge the masks: %s.", reason)
        log.warning("%s is for inspection only, and train refuses it. %s", path, BETTER_NETWORKS)
        return
    worst = "".join(f"\n  {row.predicted_kappa:6.3f}  {row.mask}" for row in table.head(5).itertuples())
    kind = "masks of synthetic images" if table["synthetic"].any() else "masks"
    log.info("Ranked %d %s in %s. The most suspect:%s", len(table), kind, path, worst)
    log.info(
        "To train without the suspects: training_set=predicted selection.table=%s", shlex.quote(str(path))
    )


def main() -> None:
    with short_errors("suspects"):
        study, plans = train_folds(sys.argv[1:])
        if plans:
            write_suspects(study, plans)


if __name__ == "__main__":
    main()
