"""`python -m lesion_agreement.import_runs`: add another method's predicted masks to a study, as runs."""

import logging
import shlex
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from lesion_agreement.cli.command import run_command
from lesion_agreement.data.settings import CacheDir, DataSettings, Paths, default_cache_dir
from lesion_agreement.scoring.settings import EvaluateSettings, split_pattern
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from

log = logging.getLogger(__name__)

_AS_IN_EVALUATE = {"overlap", "squashed", "predictions_color", "prediction_orientation"}


@defaults_from("import_runs")
class ImportSettings(Settings):
    study: Path | None = FROM_CONF
    method: Annotated[str, StringConstraints(pattern=r"^\w[\w.]*$")]
    predictions: Annotated[Paths, Field(min_length=1)]
    seed: int = Field(FROM_CONF, ge=0)
    test_set: str | None = FROM_CONF
    data: DataSettings
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    overlap: Literal["stop", "keep"] = FROM_CONF
    squashed: bool = FROM_CONF
    predictions_color: Literal["white", "black"] | None = FROM_CONF
    prediction_orientation: Literal["stored", "displayed"] | None = FROM_CONF


def import_runs(settings: ImportSettings) -> Path:
    """Add each folder of predictions as the run of one seed, and return the study."""
    # Late: these would slow --help.
    from lesion_agreement.cli.history import keep_command
    from lesion_agreement.data.dataset import load_dataset
    from lesion_agreement.scoring.evaluators.measurements import measure_folders
    from lesion_agreement.scoring.evaluators.truth import without_predictions_in, without_seen
    from lesion_agreement.study.other_methods import add_run, find_test
    from lesion_agreement.study.results import only_study

    study = (settings.study or only_study(Path("outputs"))).expanduser()
    test = find_test(study, settings.test_set, settings.method)
    folders = [split_pattern(path)[0] for path in settings.predictions]
    keys = without_predictions_in(settings.data, folders).model_copy(update={"mask_size": test.mask_size})
    data = test.its_part_of(load_dataset(keys, settings.cache_dir))
    truth = data.manifest.query("has_truth and image_id in @test.image_ids")
    for seed, path in enumerate(settings.predictions, settings.seed):
        reading = EvaluateSettings(
            predictions=path, data=keys, **settings.model_dump(include=_AS_IN_EVALUATE)
        )
        folder = measure_folders(without_seen(truth, reading)[0], reading).folders["predictions"]
        run = add_run(test, data, folder, settings.method, seed).name
        log.info("%s is %s, on %s.", path, run, test.name)
        keep_command(study, [run], imported=(test.name, path, seed))
    log.info("Next: python -m lesion_agreement.analyze study=%s", shlex.quote(str(study)))
    return study


if __name__ == "__main__":
    run_command("import_runs")
