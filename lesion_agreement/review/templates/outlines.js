// Outlines as text, as rings of corners and as pixels. data/decisions/outlines.py describes the text.

const TOLERANCE = 0.9; // in half pixels; it evens out the steps of a slanted edge
const LONG_RING = 200; // points; in a shorter one each pixel counts, so its tolerance is less

const distance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);
const edgesOf = (ring) => ring.map((corner, at) => [corner, ring[(at + 1) % ring.length]]);

/** The rings of [x, y], scaled to a frame of this size. */
function ringsOf(outline, width, height) {
  const parts = outline.split("z").map((part) => part.match(/-?\d+/g)?.map(Number));
  const [frameWidth, frameHeight] = parts.pop() ?? [];
  return parts.map((steps) => {
    let [x, y] = [0, 0];
    return Array.from({ length: steps.length / 2 }, (_, at) => [
      ((x += steps[2 * at]) * width) / frameWidth,
      ((y += steps[2 * at + 1]) * height) / frameHeight,
    ]);
  });
}

/** Holes run the other way round, and so count against it. */
function areaOf(rings) {
  const cross = ([from, to]) => from[0] * to[1] - to[0] * from[1];
  return Math.abs(rings.flatMap(edgesOf).reduce((sum, edge) => sum + cross(edge), 0)) / 2;
}

/** Left, top, right and bottom. */
function boxOf(points) {
  const extreme = (choose, axis) =>
    points.reduce((best, point) => choose(best, point[axis]), points[0][axis]);
  return [extreme(Math.min, 0), extreme(Math.min, 1), extreme(Math.max, 0), extreme(Math.max, 1)];
}

/** Points along the line, at most `gap` apart. */
function alongLine(line, gap) {
  return line.flatMap((from, at) => {
    const to = line[at + 1] ?? from;
    const length = Math.ceil(distance(from, to) / gap) || 1;
    const between = (share) => from.map((start, axis) => start + (to[axis] - start) * share);
    return Array.from({ length }, (_, step) => between(step / length));
  });
}

/** A mask of 0 and 1. It is not read from a canvas, since browsers add noise to that against tracking. */
class Raster {
  constructor(width, height) {
    Object.assign(this, { width, height, cells: new Uint8Array(width * height) });
  }

  /** The position of a point's pixel, or -1 beside the photograph. */
  cellAt([x, y]) {
    const isWithin = x >= 0 && y >= 0 && x < this.width && y < this.height;
    return isWithin ? Math.floor(y) * this.width + Math.floor(x) : -1;
  }

  valueAt(point) {
    return this.cells[this.cellAt(point)] ?? 0;
  }

  /** Sets the pixels of a row whose centres lie between `left` and `right`. */
  span(row, left, right, value) {
    const [from, to] = [left, right].map((x) => row * this.width + clamp(Math.round(x), 0, this.width));
    if (row >= 0 && row < this.height) this.cells.fill(value, from, to);
  }

  /** Sets the pixels that the rings wind around. So a stroke that overshoots its start leaves no hole. */
  fill(rings, value) {
    const crossings = Array.from({ length: this.height }, () => []);
    for (const [[x, y], [toX, toY]] of rings.flatMap(edgesOf)) {
      const [top, bottom] = [Math.round(Math.min(y, toY)), Math.round(Math.max(y, toY))];
      for (let row = top; row < bottom; row++) {
        crossings[row]?.push([x + ((toX - x) * (row + 0.5 - y)) / (toY - y), Math.sign(toY - y)]);
      }
    }
    crossings.forEach((found, row) => {
      let winding = 0;
      for (const [at, [x, turn]] of found.sort((a, b) => a[0] - b[0]).entries()) {
        if ((winding += turn)) this.span(row, x, found[at + 1][0], value);
      }
    });
    return this;
  }

  /** The border between the pixels, as text. */
  outline() {
    const { width, height, cells } = this;
    const passed = new Uint8Array(cells.length);
    let path = "";
    for (let y = 0; y < height; y++) {
      const row = cells.subarray(y * width, (y + 1) * width);
      for (let x = row.indexOf(1); x >= 0; x = row.indexOf(1, x)) {
        if (!passed[y * width + x]) path += ringText(this.ringFrom(x, y, passed));
        if ((x = row.indexOf(0, x)) < 0) break;
      }
    }
    return `${path} ${2 * width}x${2 * height}`.trim();
  }

  /** Walks from a pixel's left side with the lesion at its left hand. Gives the sides' middles, in half pixels. */
  ringFrom(startX, startY, passed) {
    const { width, height, cells } = this;
    const inside = (x, y) => x >= 0 && y >= 0 && x < width && y < height && cells[y * width + x];
    const ring = [];
    let [x, y, dx, dy] = [startX, startY, 0, 1];
    do {
      if (dy === 1) passed[y * width + x] = 1;
      ring.push([2 * x + 1 - dy, 2 * y + 1 + dx]);
      if (!inside(x + dx, y + dy)) [dx, dy] = [dy, -dx];
      else if (!inside(x + dx - dy, y + dy + dx)) [x, y] = [x + dx, y + dy];
      else [x, y, dx, dy] = [x + dx - dy, y + dy + dx, -dy, dx];
    } while (x !== startX || y !== startY || dy !== 1);
    return ring;
  }
}

function ringText(ring) {
  const tolerance = TOLERANCE * Math.min(1, ring.length / LONG_RING);
  // Douglas and Peucker: the corners from `first` on, without `last`.
  const simplified = (first, last) => {
    const [[x, y], [toX, toY]] = [ring[first], ring[last % ring.length]];
    let [farthest, most] = [0, tolerance * Math.hypot(toX - x, toY - y)];
    for (let at = first + 1; at < last; at++) {
      const off = Math.abs((ring[at][0] - x) * (toY - y) - (ring[at][1] - y) * (toX - x));
      if (off > most) [farthest, most] = [at, off];
    }
    return farthest ? [...simplified(first, farthest), ...simplified(farthest, last)] : [ring[first]];
  };
  const corners = [...simplified(0, ring.length >> 1), ...simplified(ring.length >> 1, ring.length)];
  const steps = corners.slice(1).flatMap(([x, y], at) => [x - corners[at][0], y - corners[at][1]]);
  return `M${corners[0].join(" ")}l${steps.join(" ").replaceAll(" -", "-")}z`;
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}
