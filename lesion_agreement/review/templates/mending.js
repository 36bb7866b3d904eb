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
    const centres = this.rings.flatMap(edgesOf).flatMap((edge) => along(edge, Math.sqrt(radius)).slice(1));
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
    return this.raster()
      .fill([this.onGrid(points)], Number(adding))
      .outline();
  }

  /**
   * A loop is the new outline, and a line from border to border is the border's new course. An end counts
   * as on the border within `reach`. Returns {outline, anew}, or null for a stroke that is neither.
   */
  drawn(points, reach) {
    const stroke = this.onGrid(points);
    const [left, top, right, bottom] = boxOf(stroke);
    const gap = distance(stroke[0], stroke.at(-1)) / Math.hypot(right - left, bottom - top);
    const isLine = gap > LOOP_GAP;
    if (isLine || areaOf([stroke]) < areaOf(this.rings) / 4) {
      const raster = this.raster(); // a small loop on the border is a bay or a tongue
      const line = this.joined(stroke, reach * this.fineness);
      const isLasso = !isLine && this.crosses(raster, stroke) && line.length < stroke.length + 2;
      if (isLasso) return { outline: this.lassoed(points, raster.cells[cellAt(raster, stroke[0])] === 1) };
      if (moveBorder(raster, line)) return { outline: raster.outline() };
    }
    if (this.rings.length && gap > 2 * LOOP_GAP) return null;
    const raster = this.raster([stroke]);
    return raster.cells.includes(1) ? { outline: raster.outline(), anew: true } : null;
  }

  crosses(raster, stroke) {
    return new Set(stroke.map((point) => raster.cells[cellAt(raster, point)] === 1)).size > 1;
  }

  /** The stroke, with each end that nearly meets the border carried just across it. */
  joined(stroke, reach) {
    const border = this.rings.flatMap(edgesOf).flatMap((edge) => along(edge, 2));
    const across = (end) => {
      const nearest = border.reduce((a, b) => (distance(a, end) < distance(b, end) ? a : b), [Infinity, 0]);
      const away = distance(nearest, end);
      const beyond = nearest.map((value, axis) => value + (2 * (value - end[axis])) / (away || 1));
      return away < reach ? [beyond] : [];
    };
    return [...across(stroke[0]), ...stroke, ...across(stroke.at(-1))];
  }
}

/** The position of a point's pixel, or -1 beside the photograph. */
function cellAt({ width, height }, [x, y]) {
  return x >= 0 && y >= 0 && x < width && y < height ? Math.floor(y) * width + Math.floor(x) : -1;
}

/** What the line cuts off from the lesion becomes skin, and the reverse. Returns whether there was any. */
function moveBorder(raster, line) {
  const { width, cells } = raster;
  const cut = new Set(
    edgesOf(line)
      .slice(0, -1)
      .flatMap((edge) => along(edge, 1))
      .map((point) => cellAt(raster, point)),
  );
  cut.delete(-1);
  const around = (at, reach) => {
    const centre = [at % width, Math.floor(at / width)];
    const offsets = Array.from({ length: 2 * reach + 1 }, (_, step) => step - reach);
    const near = offsets.flatMap((dy) =>
      offsets.map((dx) => cellAt(raster, [centre[0] + dx, centre[1] + dy])),
    );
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
    piece.isOnEdge ||=
      from === rowStart || to === rowStart + width || !rowStart || to + width > labels.length;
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
