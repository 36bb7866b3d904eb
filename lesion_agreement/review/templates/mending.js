// What the tools make of an outline. Each takes points in the photograph's pixels, and returns the new text.

const LEAST_SIDE = 800; // a smaller photograph is mended on a finer grid, so that a stroke stays smooth
const LOOP_GAP = 0.3; // a stroke is a loop if its ends are closer than this share of its size
const STEP = 0.025; // of growing or shrinking, as a share of the lesion's radius

class Mending {
  constructor(outline, { naturalWidth, naturalHeight }) {
    this.fineness = Math.floor(LEAST_SIDE / Math.max(naturalWidth, naturalHeight)) || 1;
    this.size = [naturalWidth * this.fineness, naturalHeight * this.fineness];
    this.rings = ringsOf(outline, ...this.size);
  }

  raster(rings = this.rings) {
    return new Raster(...this.size).fill(rings, 1);
  }

  onGrid(points) {
    return points.map((point) => point.map((value) => value * this.fineness));
  }

  /** Grown by as much all round, or shrunk if `steps` is negative. It stays on the photograph's edge. */
  grown(steps) {
    const raster = this.raster();
    const radius = Math.abs(steps) * Math.max(1, STEP * Math.sqrt(areaOf(this.rings) / Math.PI));
    const centres = this.rings.flatMap((ring) => alongLine([...ring, ring[0]], Math.sqrt(radius)));
    for (const [x, y] of centres) {
      if (Math.min(x, y, raster.width - x, raster.height - y) < this.fineness / 2) continue;
      for (let row = Math.round(y - radius); row < Math.round(y + radius); row++) {
        const half = Math.sqrt(Math.max(0, radius ** 2 - (row + 0.5 - y) ** 2));
        raster.span(row, x - half, x + half, Number(steps > 0));
      }
    }
    return raster.outline();
  }

  /** With what the stroke encloses, or without it. */
  lassoed(points, adding) {
    const raster = this.raster();
    return raster.fill([this.onGrid(points)], Number(adding)).outline();
  }

  /**
   * A line from border to border is the border's new course; an end counts as on it within `reach`. A small loop
   * adds if it starts inside, and else cuts, as around a hole or a speck. Any other loop is the new outline.
   * Returns {outline, anew}, or null for a stroke that is none of these.
   */
  drawn(points, reach) {
    const [stroke, raster] = [this.onGrid(points), this.raster()];
    const [left, top, right, bottom] = boxOf(stroke);
    const gap = distance(stroke[0], stroke.at(-1)) / Math.hypot(right - left, bottom - top);
    const isSmallLoop = gap < LOOP_GAP && areaOf([stroke]) < areaOf(this.rings) / 4;
    const isMixed = (points) => new Set(points.map((point) => raster.valueAt(point))).size > 1;
    const [near, ends, dense] = [reach * this.fineness, [stroke[0], stroke.at(-1)], alongLine(stroke, 1)];
    const beyond = ends.map((end) => this.across(end, near));
    const hasCrossed = (end) => isMixed(dense.filter((point) => distance(point, end) < near));
    const [before, behind] = ends.map((end, at) => (beyond[at] && !hasCrossed(end) ? [beyond[at]] : []));
    const line = [...before, ...stroke, ...behind];
    const isBay = isSmallLoop && beyond.every(Boolean) && isMixed(dense);
    if ((gap >= LOOP_GAP || isBay) && moveBorder(raster, line)) return { outline: raster.outline() };
    if (isSmallLoop) {
      const outline = this.lassoed(points, raster.valueAt(stroke[0]));
      if (outline !== raster.outline()) return { outline };
    }
    if (this.rings.length && gap > 2 * LOOP_GAP) return null;
    const anew = this.raster([stroke]);
    return anew.cells.includes(1) ? { outline: anew.outline(), anew: true } : null;
  }

  /** The point just across the border from this one, if that is within reach. */
  across(point, reach) {
    const border = this.rings.flatMap((ring) => alongLine([...ring, ring[0]], 2));
    const nearest = border.reduce((a, b) => (distance(a, point) < distance(b, point) ? a : b), [Infinity, 0]);
    const away = distance(nearest, point);
    return away < reach && nearest.map((value, axis) => value + (2 * (value - point[axis])) / (away || 1));
  }
}

/** What the line cuts off from the lesion becomes skin, and the reverse. Returns whether there was any. */
function moveBorder(raster, line) {
  const { width, cells } = raster;
  const cut = new Set(alongLine(line, 0.9).map((point) => raster.cellAt(point))); // skips no pixel
  cut.delete(-1);
  const around = (at, reach) => {
    const [x, y] = [at % width, Math.floor(at / width)];
    const offsets = Array.from({ length: 2 * reach + 1 }, (_, step) => step - reach);
    const near = offsets.flatMap((dy) => offsets.map((dx) => raster.cellAt([x + dx, y + dy])));
    return near.filter((each) => each >= 0 && !cut.has(each));
  };
  // Both get numbers from 2 on: the connected areas beside the line, and the pieces that it makes of them.
  const [areas, pieces] = [new Uint16Array(cells), new Uint16Array(cells)];
  for (const at of cut) pieces[at] = 2;
  const [found, mains] = [[], new Map()];
  for (const at of [...cut].flatMap((each) => around(each, 1))) {
    if (pieces[at] > 1) continue;
    const number = found.length + 3;
    if (areas[at] < 2) flood(raster, areas, at, number);
    const piece = { number, value: cells[at], ...flood(raster, pieces, at, number) };
    // The skin that reaches the photograph's edge stays skin, however little is left of it.
    piece.weight = piece.size + (piece.isOnEdge && !piece.value ? cells.length : 0);
    if (!(mains.get(areas[at])?.weight > piece.weight)) mains.set(areas[at], piece);
    found.push(piece);
  }
  const staying = new Set(mains.values());
  const turning = found.filter((piece) => !staying.has(piece) && piece.isOnBorder);
  for (const { spans, value } of turning) for (const span of spans) cells.fill(1 - value, ...span);
  const turned = new Set(turning.map(({ number }) => number));
  for (const at of cut) {
    const near = around(at, 2);
    if (!near.some((each) => turned.has(pieces[each]))) continue;
    cells[at] = Number(2 * near.filter((each) => cells[each]).length >= near.length);
  }
  return turned.size > 0;
}

/** Gives `number` to the equal `labels` that hang together with the one at `start`, and describes them. */
function flood({ width, cells }, labels, start, number) {
  const [old, waiting] = [labels[start], [start]];
  const piece = { size: 0, spans: [], isOnEdge: false, isOnBorder: false };
  while (waiting.length) {
    let from = waiting.pop();
    if (labels[from] !== old) continue;
    const rowStart = from - (from % width);
    let to = from;
    while (from > rowStart && labels[from - 1] === old) from--;
    while (to < rowStart + width && labels[to] === old) to++;
    labels.fill(number, from, to);
    piece.size += to - from;
    piece.spans.push([from, to]);
    piece.isOnEdge ||= from % width === 0 || to % width === 0 || from < width || to + width > labels.length;
    piece.isOnBorder ||= [from - 1, to, from - width, from + width].some((at) => cells[at] === 1 - old);
    for (const step of [-width, width]) {
      const [first, end] = [Math.max(0, from + step), Math.min(labels.length, to + step)];
      for (let at = first; at < end; at++) {
        if (labels[at] === old && (at === first || labels[at - 1] !== old)) waiting.push(at);
      }
    }
  }
  return piece;
}
