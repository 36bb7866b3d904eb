"""Two parts of PAD-UFES-20 that share no patient: one for choosing, and one for reported figures."""

from pathlib import Path

import pandas as pd


def pad_part(pad: Path, part: str) -> pd.DataFrame:
    """The rows of a manifest. `reporting` has the patients whose number is a multiple of three."""
    table = pd.read_csv(pad / "metadata.csv").sort_values("img_id")
    is_reported = table["patient_id"].str.removeprefix("PAT_").astype(int) % 3 == 0
    table = table[{"reporting": is_reported, "choosing": ~is_reported}[part]]
    ids, root = table["img_id"].str.removesuffix(".png"), pad.resolve()
    files = {"image": f"{root}/images/" + ids + ".jpg", "mask": f"{root}/masks/" + ids + ".png"}
    return pd.DataFrame(files | {"patient_id": table["patient_id"]})
