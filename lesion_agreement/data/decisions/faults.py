"""Collects what is wrong with a review, so that one message names all of it."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lesion_agreement.errors import UserError, some_of

log = logging.getLogger(__name__)


class Fault(NamedTuple):
    what: str
    way_out: str = ""  # a fault without one is only a warning


Faults = dict[Fault, list[str]]  # with a line for each case


def report(faults: Mapping[Fault, Sequence[str]]) -> None:
    """Stop with all faults that have a way out. If there are none, warn of the others."""
    stops = [
        "\n  ".join([f"{fault.what} ({len(lines)}):", some_of(lines, 20, "\n  ")]) + f"\n{fault.way_out}"
        for fault, lines in faults.items()
        if lines and fault.way_out
    ]
    if stops:
        raise UserError("\n".join(stops))
    for fault, lines in faults.items():
        if lines:
            log.warning("%s (%d): %s.", fault.what, len(lines), some_of(lines, 3, "; "))
