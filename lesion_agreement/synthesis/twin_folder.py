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
from lesion_agreement.synthesis.drawing import draw, write_sheet
from lesion_agreement.synthesis.maps import Canvases, MapFormat
from lesion_agreement.synthesis.networks import Generator
from lesion_agreement.synthesis.settings import SynthesizeSettings
from lesion_agreement.training.checkpoints import Checkpoint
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
    device, stored = choose_device(settings.accelerator), Checkpoint(checkpoint)
    if stored.task != "synthesis":
        raise UserError(f"{checkpoint} holds no generator. Give the best.ckpt of a run with task=synthesis.")
    generator, form = stored.network(Generator), MapFormat(**stored.description["form"])
    sources = _sources(settings, stored.description["data"], stored.description["held_out"])
    _check_fit(sources, form)
    generator_id = file_digest(str(checkpoint))[:12]
    for name in ("images", "masks"):
        (folder / name).mkdir()
    canvases = Canvases(sources, form)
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
    rows, digests = manifest.to_dict("records"), []
    for at, twin in enumerate(Progress(draw(generator, canvases, range(len(rows))), "Drawing", len(rows))):
        facts = {name: rows[at][name] for name in ("source_id", "label", "group", "generator")}
        write_twin(image := folder / rows[at]["image"], twin, facts)
        Image.fromarray(canvases.lesion(at)).save(folder / rows[at]["mask"])
        digests.append(file_digest(str(image)))
    mask_models = stored.seen_by_mask_models() | seen_behind_masks(sources)
    Provenance(stored.seen(), Fingerprints.of(sources), digests, mask_models).write(folder)
    write_csv(manifest, folder / MANIFEST)
    return len(rows)


def _sources(settings: SynthesizeSettings, data_keys: dict, held_out: bool) -> Dataset:
    """`data_keys` are those that split the generator's data and set its sizes."""
    keys = SplitDataSettings(**settings.data.model_dump() | data_keys)
    if settings.part == "all":
        roots = keys.root or (demo_data(settings.cache_dir, "maps").root,)
        everything = keys.model_copy(update={"root": roots + keys.extra, "extra": ()})
        return load_reviewed(everything, settings.cache_dir, "maps").after()
    return prepare_data(keys, {}, settings.cache_dir, need="maps", hold_out=held_out).part("train")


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
