"""Make the twins of a data set with one generator, and write them with their manifest and provenance."""

import logging
from pathlib import Path

import pandas as pd
from PIL import Image

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.masks import known_attributes
from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.loading import load_reviewed
from lesion_agreement.data.demo import demo_data
from lesion_agreement.data.splits.fingerprints import Fingerprints
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.data.splits.seen import seen_behind_masks
from lesion_agreement.data.twins.mark import write_twin
from lesion_agreement.data.twins.provenance import MANIFEST, PROVENANCE, SUFFIX, Provenance
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.ledger import writers
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.progress import Progress
from lesion_agreement.settings import paths_in
from lesion_agreement.synthesis.drawing import Training, draw, load_generator, write_sheet
from lesion_agreement.synthesis.maps import Canvases, MapFormat
from lesion_agreement.synthesis.settings import SynthesizeSettings
from lesion_agreement.training.checkpoints import seen_by
from lesion_agreement.training.device import choose_device

log = logging.getLogger(__name__)


def twin_outputs(folder: Path, settings: SynthesizeSettings) -> Outputs:
    """The manifest comes last, so that an interrupted folder cannot be used."""
    own = writers(str(folder))
    ours = {Path(path).relative_to(folder).parts[0] for path in own}
    others = sorted(path.name for path in folder.glob("[!.]*") if path.name not in ours)
    if others and "synthesize" not in own.values():  # it may be a folder of real data
        raise UserError(
            f"output_dir={folder} holds other files: {some_of(others)}. Choose a new folder for twins."
        )
    return Outputs(folder, "synthesize", ["sheet.jpg", PROVENANCE, MANIFEST], paths_in(settings))


def write_twins(checkpoint: Path, settings: SynthesizeSettings, folder: Path) -> int:
    """Fill the empty `folder`, and return the number of twins."""
    device = choose_device(settings.accelerator)
    generator, training = load_generator(checkpoint)
    sources = _sources(settings, training)
    _check_fit(sources, training.form)
    generator_id = file_digest(str(checkpoint))[:12]
    for name in ("images", "masks"):
        (folder / name).mkdir()
    canvases = Canvases(sources, training.form, settings.data.mask_orientation)
    write_sheet(generator.to(device), canvases, folder / "sheet.jpg")

    ids = sources.images["image_id"] + SUFFIX
    manifest = pd.DataFrame(
        {
            "id": ids,
            "image": "images/" + ids + ".png",
            "mask": "masks/" + ids + "_segmentation.png",
            "label": sources.images["label"],
            "group": sources.images["stated_group"],
            "synthetic": "true",
            "source_id": sources.images["image_id"],
            "generator": generator_id,
        }
    )
    rows = manifest.to_dict("records")
    digests = []
    for drawing in Progress(draw(generator, canvases, range(len(rows))), "Drawing twins", len(rows)):
        row = rows[drawing.row]
        facts = {name: row[name] for name in ("source_id", "label", "group", "generator")}
        write_twin(folder / row["image"], drawing.synthetic, facts)
        Image.fromarray(canvases.lesion(drawing.row)).save(folder / row["mask"])
        digests.append(file_digest(str(folder / row["image"])))
    mask_models = training.mask_models | seen_behind_masks(sources)
    Provenance(seen_by(checkpoint), Fingerprints.of(sources), digests, mask_models).write(folder)
    write_csv(manifest, folder / MANIFEST)
    return len(rows)


def _sources(settings: SynthesizeSettings, training: Training) -> Dataset:
    keys = SplitDataSettings(**settings.data.model_dump() | training.data_keys)
    if settings.part == "all":
        roots = keys.root or (demo_data(settings.cache_dir, "maps").root,)
        everything = keys.model_copy(update={"root": roots + keys.extra, "extra": ()})
        return load_reviewed(everything, settings.cache_dir, "maps").after()
    return prepare_data(keys, {}, settings.cache_dir, need="maps", hold_out=training.held_out).part("train")


def _check_fit(sources: Dataset, form: MapFormat) -> None:
    diagnoses = set(sources.images["label"])
    if form.classes and (unknown := diagnoses - set(form.classes)):
        raise UserError(
            f"The generator draws the classes {some_of(filter(None, form.classes), 10)}, but {sources.name} "
            f"has {some_of(name or 'images without a diagnosis' for name in sorted(unknown))}. Map them with "
            "data.label_map=FILE, or train a generator on this data, or one with model.use_class=false."
        )
    if not form.classes and len(diagnoses) > 1:
        log.warning("This generator does not see the class: its twins show a diagnosis only by their maps.")
    given = {name for name, known in zip(ATTRIBUTES, known_attributes(sources).T, strict=True) if known.any()}
    if unshown := given ^ set(form.attributes):
        names = some_of(sorted(unshown))
        log.warning("No twin shows %s: either the generator or %s has no such masks.", names, sources.name)
