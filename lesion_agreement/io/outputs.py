"""Which files in a folder are this tool's."""

from collections.abc import Collection
from pathlib import Path

_BESIDE = {"report.html": ("figures", "audit"), "run.json": ("examples", "train")}


def own_entries(folder: str, names: Collection[str]) -> dict[str, str]:
    """Which of a folder's `names`, files and folders alike, we wrote, each with its command."""
    own = dict(_BESIDE[name] for name in names if name in _BESIDE)
    if ".predicted.jsonl" in names:
        ends = ("_segmentation.png", "predictions.csv", "measurements.csv", "doubt.csv", "probabilities")
        own |= {name: "predict" for name in names if name.endswith(ends) or "_attribute_" in name}
    if ".twins" in names:
        own |= {path.name: "synthesize" for path in Path(folder).iterdir()}
    return own
