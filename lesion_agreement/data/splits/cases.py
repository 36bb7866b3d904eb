"""Which images show the same lesion or patient."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.fingerprints import FILE, ISIC_ID, NAME, ORIGINAL, Fingerprints
from lesion_agreement.data.splits.same_lesion import same_lesion_pairs

Rows = NDArray[np.intp]

PAIRS_SHOWN = 20
_PICTURE, _GROUP, _SKIN = -1, -2, -3  # why an edge exists, where no column of the keys says so
_REASONS = {"name": "the name {}", "file": "the same picture", "id": "the id {}", "source": "copies of {}"}


class CaseGraph:
    """The images of several data sets, numbered in turn, and all that joins two of them into one case.

    With `copies_only`, other photographs of a lesion or patient stay apart. Crops and second photographs
    are recognised only between `Dataset`s, since `Fingerprints` hold no pixels.
    """

    def __init__(self, sets: Sequence[Dataset | Fingerprints], copies_only: bool = False) -> None:
        self._sets = [each if isinstance(each, Fingerprints) else Fingerprints.of(each) for each in sets]
        self._set_of = np.repeat(range(len(sets)), [len(each) for each in self._sets])
        self._starts = np.searchsorted(self._set_of, range(len(sets)))
        self._datasets = {at: each for at, each in enumerate(sets) if isinstance(each, Dataset)}
        edges = [np.broadcast_arrays(*each) for each in self._find_edges(copies_only)]
        self._edges = first, second, _ = np.hstack(edges)
        size = max(len(self._set_of), second.max(initial=0) + 1)
        self._graph = coo_array((np.ones(len(first)), (first, second)), shape=(size, size)).tocsr()
        self.cases: Rows = connected_components(self._graph, directed=False)[1][: len(self._set_of)]

    def by_set(self) -> list[Rows]:
        """The case of each image of each set."""
        return np.split(self.cases, self._starts[1:])

    def nearest(self, image: int, among: Sequence[int] | Rows) -> tuple[int, str]:
        """The one of `among` that is most directly joined to an image of its case, and by what."""
        order, previous = breadth_first_order(self._graph, image, directed=False)
        partner = node = order[np.isin(order, among)][0]
        first, second, _ = self._edges
        reasons: dict[int, str] = {}  # both edges of a key give one reason
        while node != image:
            ends = node, previous[node]
            edge = self._edges[:, np.isin(first, ends) & np.isin(second, ends)][:, 0]
            step = edge[1] if edge[1] >= len(self.cases) else node
            reasons[step] = self._reason(*edge) or reasons.get(step, "")
            node = previous[node]
        return partner, ", then ".join(dict.fromkeys(filter(None, reversed(reasons.values()))))

    def _find_edges(self, copies_only: bool) -> Iterator[tuple[Rows, Rows, Rows | int]]:
        """From an image to another, or to a further node that stands for a key or a group; and why."""
        everything = Fingerprints.joined(self._sets)
        keys, n_nodes = everything.keys, len(everything)
        first, second = everything.copies.T
        yield first, second, _PICTURE
        rows, columns = np.nonzero(keys[:, FILE : ISIC_ID + 1 if copies_only else None])
        nodes, distinct = pd.factorize(keys[rows, FILE + columns])
        yield rows, n_nodes + nodes, FILE + columns
        if copies_only:
            return
        with_pixels = np.flatnonzero(np.isin(self._set_of, list(self._datasets)))
        first, second = with_pixels[same_lesion_pairs(list(self._datasets.values()))].T
        yield first, second, _SKIN
        n_nodes += len(distinct)
        for start, each in zip(self._starts, self._sets, strict=True):
            groups = np.array(each.groups, object)
            rows = np.flatnonzero(groups)
            nodes, distinct = pd.factorize(groups[rows])
            yield start + rows, n_nodes + nodes, _GROUP
            n_nodes += len(distinct)
        names, originals = (
            pd.DataFrame({"key": keys[:, column], "set": self._set_of}).reset_index()[keys[:, column] != 0]
            for column in (NAME, ORIGINAL)
        )
        pairs = originals.merge(names, on="key")
        at_home = pairs["set_x"] == pairs["set_y"]
        pairs = pairs[at_home | ~at_home.groupby(pairs["index_x"]).transform("any")]
        yield pairs["index_x"].to_numpy(), pairs["index_y"].to_numpy(), ORIGINAL

    def _reason(self, image: int, other: int, column: int) -> str:
        """Empty for the stored side of a key, which the other side names."""
        own, row = self._sets[self._set_of[image]], image - self._starts[self._set_of[image]]
        if column == _PICTURE:
            return _REASONS["file"]
        if column == _SKIN:
            return "the same skin in both pictures"
        if column == _GROUP:
            return f"group {own.groups[row]}"
        if not own.links:
            return "the same name" if column == ORIGINAL else ""
        kind, name = own.links[row][column]
        return _REASONS.get(kind, kind + " {}").format(name)


def find_cases(sets: Sequence[Dataset | Fingerprints]) -> Rows:
    """A number for each image of the sets in turn, shared by copies and by images of a lesion or patient."""
    return CaseGraph(sets).cases
