"""Whether a prediction can be trusted, and `verdicts.csv`."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from lesion_agreement.io.spreadsheets import read_csv, write_csv

log = logging.getLogger(__name__)

Verdict = Literal["unfamiliar", "check", "ok"]

VERDICTS_FILE = "verdicts.csv"
UNFAMILIAR_ABOVE = 1.0
NO_THRESHOLDS = "The checkpoint has no thresholds for verdicts. Repeat its train command with calibrate=true."

_BY_TRUST: tuple[Verdict, ...] = ("unfamiliar", "check", "ok")
_COLUMNS = ["verdict", "reason", "trust", "confidence", "unfamiliarity"]


@dataclass(frozen=True)
class Assessment:
    """A `prediction` with its `verdict`: `ok`, `check` or `unfamiliar`. All but `ok` have a `reason`.

    `trust`, from 0 to 1, orders predictions by their verdicts, and within those by the network's
    `confidence`. It is no probability. `unfamiliarity` is above 1 for a picture unlike the training data.
    """

    verdict: Verdict
    reason: str
    trust: float
    confidence: float
    unfamiliarity: float  # NaN without thresholds
    prediction: Any = field(repr=False)

    def row(self) -> list[Any]:
        return [getattr(self, name) for name in _COLUMNS]


def judged(
    confidence: float, unfamiliarity: float, flaws: Mapping[str, bool]
) -> tuple[Verdict, str, float, float, float]:
    """Return the first fields of an `Assessment`. `flaws` says which reasons to check it apply."""
    is_unfamiliar = unfamiliarity > UNFAMILIAR_ABOVE
    unknown = {NO_THRESHOLDS: math.isnan(unfamiliarity)}
    found = {"The picture is unlike the training data.": is_unfamiliar, **flaws, **unknown}
    reason = " ".join(reason for reason, applies in found.items() if applies)
    verdict: Verdict = "unfamiliar" if is_unfamiliar else "check" if reason else "ok"
    trust = (_BY_TRUST.index(verdict) + confidence) / len(_BY_TRUST)
    return verdict, reason, round(trust, 5), round(confidence, 5), round(unfamiliarity, 5)


def write_verdicts(
    rows: list[list], task: str, replaced: list[str] | None, folder: Path, to: Path
) -> pd.DataFrame:
    """Write ids with their `Assessment.row`, the least trusted first, and return them as given.

    The predictions that stay in `folder`, of any task, keep their rows. `replaced` lists the images whose
    earlier predictions of this task go, or is None for all.
    """
    table = pd.DataFrame(rows, columns=["image_id", *_COLUMNS])
    counts = ", ".join(f"{(table['verdict'] == verdict).sum()} {verdict}" for verdict in _BY_TRUST[::-1])
    log.info("Verdicts: %s. %s has the reasons.", counts, VERDICTS_FILE)
    whole = table.assign(task=task, format_version=1)
    if (folder / VERDICTS_FILE).is_file():
        earlier = read_csv(folder / VERDICTS_FILE, ["image_id", "reason"])
        goes = (earlier["task"] == task) & (replaced is None or earlier["image_id"].isin(replaced))
        whole = pd.DataFrame([*earlier[~goes].to_numpy(), *whole.to_numpy()], columns=whole.columns)
    write_csv(whole.sort_values(["trust", "image_id"]), to / VERDICTS_FILE)
    return table
