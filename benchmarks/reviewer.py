"""A simulated reviewer with an unsteady hand, who knows the true mask and has the tools of the review page.

It accepts an outline once its Jaccard with the truth is `content_at`. Until then it takes the move that gains
most for each action: growing or shrinking (one action), a stroke that adds or cuts (one for each corner), or
drawing anew (likewise). It plans a move exactly, and then each corner, and each amount, lands a little off.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

SHAKE = 0.02  # the standard deviation of the hand, as a share of the lesion's diameter
MOST_MOVES = 6
_COARSENESS = np.geomspace(0.3, 0.004, 14)  # how far a planned line may stray, in diameters
_REACH = 4  # pixels: so near must a line end to the outline
_SUBPIXEL = 4  # bits


class Move(NamedTuple):
    kind: str  # grow, add, cut or draw
    plan: np.ndarray  # the corners [N, 2], or the amount [1]
    way_back: np.ndarray = np.empty((0, 2))  # of a line from border to border: the border that it replaces


class Result(NamedTuple):
    mask: np.ndarray
    actions: int
    origin: str


def jaccard(first: np.ndarray, second: np.ndarray) -> float:
    union = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / union if union else 1.0


def review(draft: np.ndarray | None, truth: np.ndarray, content_at: float, seed: int) -> Result:
    generator, diameter = np.random.default_rng(seed), 2 * np.sqrt(truth.sum() / np.pi)
    mask, actions = (np.zeros_like(truth) if draft is None else draft), 0
    origin = "drawn" if draft is None else "accepted_draft"
    drawing = _drawing(truth, diameter, content_at)
    for _ in range(MOST_MOVES):
        if (now := jaccard(mask, truth)) >= content_at:
            break
        depth = _depth(mask)
        moves = [drawing, *(_mendings(mask, truth, depth, diameter) if mask.any() else ())]
        planned = (jaccard(_made(move, mask, depth), truth) for move in moves)
        gains = [
            (min(then, content_at) - now) / len(move.plan) for then, move in zip(planned, moves, strict=True)
        ]
        if max(gains) <= 0:
            break
        kind, plan, way_back = moves[np.argmax(gains)]
        mask = _made(
            Move(kind, plan + generator.normal(0, SHAKE * diameter, plan.shape), way_back), mask, depth
        )
        actions += len(plan)
        origin = "drawn" if kind == "draw" or origin == "drawn" else "corrected_draft"
    return Result(mask, max(actions, 1), origin)


def _made(move: Move, mask: np.ndarray, depth: np.ndarray) -> np.ndarray:
    if move.kind == "grow":
        return depth + move.plan[0] > 0
    corners = np.rint(np.vstack([move.plan, move.way_back]) * 2**_SUBPIXEL).astype(np.int32)
    area = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [corners], 1, shift=_SUBPIXEL).view(bool)
    return area if move.kind == "draw" else mask | area if move.kind == "add" else mask & ~area


def _depth(mask: np.ndarray) -> np.ndarray:
    inside, outside = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (mask, ~mask))
    return np.where(mask, inside - 0.5, 0.5 - outside)


def _borders(mask: np.ndarray) -> list[np.ndarray]:
    """The outer border of each part, the largest first."""
    found, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return [border[:, 0] for border in sorted(found, key=cv2.contourArea, reverse=True)]


def _simplified(line: np.ndarray, diameter: float, closed: bool) -> Iterator[np.ndarray]:
    """With ever more corners."""
    versions = (cv2.approxPolyDP(line, share * diameter, closed)[:, 0] for share in _COARSENESS)
    return (corners.astype(float) for corners in {len(each): each for each in versions}.values())


def _drawing(truth: np.ndarray, diameter: float, content_at: float) -> Move:
    """The fewest corners that would do. They stand a little outside, so that the area is right."""
    for corners in _simplified(_borders(truth)[0], diameter, closed=True):
        move = Move("draw", corners)
        if len(corners) > 2:
            middle, area = corners.mean(axis=0), np.count_nonzero(_made(move, truth, truth))
            move = Move("draw", middle + (corners - middle) * np.sqrt(truth.sum() / area))
            if jaccard(_made(move, truth, truth), truth) >= content_at:
                break
    return move


def _mendings(mask: np.ndarray, truth: np.ndarray, depth: np.ndarray, diameter: float) -> Iterator[Move]:
    """Even offsets, and for the two largest errors of each kind, loops around them and lines beside them."""
    border, outline = _borders(truth)[0], _borders(mask)[0]
    off_by = -depth[border[:, 1], border[:, 0]]
    yield from (Move("grow", np.array([amount])) for amount in np.percentile(off_by, range(10, 100, 10)))
    for kind, wrong in ("add", truth & ~mask), ("cut", mask & ~truth):
        for error in _borders(wrong)[:2]:
            loops = _simplified(error, diameter, closed=True)
            yield from (Move(kind, corners) for corners in loops if len(corners) > 2)
            near = cv2.polylines(np.zeros(mask.shape, np.uint8), [error], True, 1, thickness=3)
            beside = near[border[:, 1], border[:, 0]] > 0
            start = np.argmin(beside)  # so that the stretch does not wrap around
            if len(stretch := np.roll(border, -start, axis=0)[np.roll(beside, -start)]) < 2:
                continue
            gaps = np.linalg.norm(outline - stretch[[0, -1], None], axis=2)
            if gaps.min(axis=1).max() <= _REACH:
                first, last = gaps.argmin(axis=1)
                replaced = np.roll(outline, -first, axis=0)[: (last - first) % len(outline) + 1]
                lines = _simplified(stretch, diameter, closed=False)
                yield from (Move(kind, corners, replaced[::-1]) for corners in lines)
