"""`python -m lesion_agreement.synthesize`: a synthetic twin of each training image."""

import logging
from pathlib import Path

from lesion_agreement.cli.command import run_command
from lesion_agreement.ingest.pipeline import existing_roots
from lesion_agreement.runs.checkpoints import find_checkpoints
from lesion_agreement.synthesis.settings import SynthesizeSettings

log = logging.getLogger(__name__)


def synthesize(settings: SynthesizeSettings) -> list[Path]:
    """Write a folder of twins for each generator, and return the folders."""
    existing_roots((*settings.data.root, *settings.data.extra))  # before torch takes seconds to load
    checkpoints = find_checkpoints(settings.checkpoint)
    from lesion_agreement.synthesis.twin_folder import twin_outputs, write_twins  # loads torch

    names = [path.parent.name if path.name == "best.ckpt" else path.stem for path in checkpoints]
    folders = [(settings.output_dir or Path("outputs", "twins")).expanduser() / name for name in names]
    if settings.output_dir and len(checkpoints) == 1:
        folders = [settings.output_dir.expanduser()]
    for folder in folders:
        twin_outputs(folder, settings).check()
    for checkpoint, folder in zip(checkpoints, folders, strict=True):
        log.info("Generator: %s", checkpoint)
        with twin_outputs(folder, settings).writing() as staging:
            count = write_twins(checkpoint, settings, staging)
        log.info(
            "Wrote %d synthetic twins. To train on them: task=diagnosis data.synthetic=%s", count, folder
        )
    return folders


if __name__ == "__main__":
    run_command("synthesize")
