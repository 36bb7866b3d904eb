"""`python -m lesion_agreement.second_opinion`: on which images would another annotator disagree?"""

import logging
import shlex
from pathlib import Path

from pydantic import Field

from lesion_agreement.agreement.known import known_agreement
from lesion_agreement.cli.command import run_command
from lesion_agreement.data.decisions.loading import load_reviewed
from lesion_agreement.data.settings import CacheDir, default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.runs.settings import NetworkSettings
from lesion_agreement.runs.trainer_settings import Accelerator
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from, paths_in

log = logging.getLogger(__name__)

FILE_NAME = "second_opinion.csv"


@defaults_from("second_opinion", "model")
class EncoderSettings(Settings):
    encoder: str
    pretrained: bool = FROM_CONF


@defaults_from("second_opinion")
class SecondOpinionSettings(Settings):
    data: SplitDataSettings
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    output_dir: Path | None = FROM_CONF
    agreement: Path | None = FROM_CONF
    model: EncoderSettings
    accelerator: Accelerator = FROM_CONF


def second_opinion(settings: SecondOpinionSettings) -> Path:
    """Write second_opinion.csv, and return its path."""
    reviewed = load_reviewed(settings.data, settings.cache_dir, masks_optional=True)
    data = reviewed.after()
    dice = known_agreement(data, "dice", settings.agreement)
    folder = (settings.output_dir or Path("outputs", reviewed.before.name, "second_opinion")).expanduser()
    (outputs := Outputs(folder, "second_opinion", [FILE_NAME], paths_in(settings))).check()

    # Late, so that a mistyped folder does not wait for torch and scikit-learn.
    from lesion_agreement.agreement.expected_dice import rank_images, refuse_unrankable
    from lesion_agreement.training.device import choose_device
    from lesion_agreement.training.encoders import checked_network
    from lesion_agreement.training.probes.encoder import FrozenEncoder
    from lesion_agreement.training.probes.features import Features, announce

    refuse_unrankable(data, dice)
    name, model = settings.model.encoder, NetworkSettings(name="probe", **settings.model.model_dump())
    encoder = checked_network(model, data.size, lambda pretrained: FrozenEncoder(name, data.size, pretrained))
    announce(encoder.to(choose_device(settings.accelerator)), [(data, 1)])
    features = Features(encoder, data)
    table = rank_images(data, dice, lambda row: features.batch([row])["features"][0].float().numpy())
    with outputs.writing() as staging:
        write_csv(table, staging / FILE_NAME)
    path, kind = folder / FILE_NAME, "synthetic images" if data.synthetic else "images"
    first = "".join(f"\n  {row.expected_dice:.3f}  {row.image_id}" for row in table.head(5).itertuples())
    log.info("Ranked %d %s in %s. The lowest expected Dice:%s", len(table), kind, path, first)
    log.info("To look at them, give review the same data and queue=%s", shlex.quote(str(path)))
    return path


if __name__ == "__main__":
    run_command("second_opinion")
