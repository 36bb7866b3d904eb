// The photograph with outlines over it, in its own shape, to zoom and drag.

const MOST_ZOOM = 40;
const CLOSE_UP_MARGIN = 1.5;
const MOST_CLOSE_UP = 6;

class Viewer {
  constructor(stage, photoCanvas, outlineCanvas) {
    Object.assign(this, {
      stage,
      photoCanvas,
      outlineCanvas,
      picture: null,
      outlines: [],
      pointers: new Map(),
    });
    new ResizeObserver(() => this.fit()).observe(stage);
    stage.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    stage.addEventListener("dblclick", (event) => this.zoom(2, event));
    stage.addEventListener("pointermove", (event) => this.drag(event));
    stage.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      stage.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, event);
    });
    stage.addEventListener("lostpointercapture", (event) => this.pointers.delete(event.pointerId));
  }

  /** `outlines` have a path, a color, and the flags dashed, bold and faint. */
  show(picture, outlines, { disputed, closeUp }) {
    const refit = picture !== this.picture || closeUp !== this.closeUp;
    Object.assign(this, { picture, outlines, disputed, closeUp });
    refit ? this.fit() : this.drawOutlines();
  }

  /** The whole photograph, or in a close-up all its outlines. */
  fit() {
    if (this.picture) {
      const { photo, masks, network } = this.picture;
      const { clientWidth: width, clientHeight: height } = this.stage;
      this.leastScale = Math.min(width / photo.naturalWidth, height / photo.naturalHeight);
      [this.scale, this.x, this.y] = [this.leastScale, 0, 0];
      const boxes = [...masks.values(), network].map((outline) => outline?.box).filter(Boolean);
      if (this.closeUp && boxes.length) {
        const [left, top, right, bottom] = [Math.min, Math.min, Math.max, Math.max].map((extreme, side) =>
          extreme(...boxes.map((box) => box[side])),
        );
        const filling = Math.min(width / (right - left), height / (bottom - top)) / CLOSE_UP_MARGIN;
        this.scale = clamp(filling, this.leastScale, MOST_CLOSE_UP * this.leastScale);
        this.x = (width - (left + right) * this.scale) / 2;
        this.y = (height - (top + bottom) * this.scale) / 2;
      }
    }
    this.draw();
  }

  /** About the pointer, or else the middle. */
  zoom(factor, pointer) {
    if (!this.picture) return;
    const stage = this.stage.getBoundingClientRect();
    const [x, y] = pointer
      ? [pointer.clientX - stage.x, pointer.clientY - stage.y]
      : [stage.width / 2, stage.height / 2];
    const scale = clamp(this.scale * factor, this.leastScale, MOST_ZOOM * this.leastScale);
    this.x = x - ((x - this.x) * scale) / this.scale;
    this.y = y - ((y - this.y) * scale) / this.scale;
    this.scale = scale;
    this.draw();
  }

  wheel(event) {
    event.preventDefault();
    // A touchpad's pinch comes with Ctrl, and in small steps.
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1);
    this.zoom(Math.exp(-clamp(pixels, -200, 200) / 450), event);
  }

  drag(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before) return;
    this.pointers.set(event.pointerId, event);
    const other = [...this.pointers.values()].find((each) => each !== event);
    if (other) {
      const distance = (finger) =>
        Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY) || 1;
      return this.zoom(distance(event) / distance(before), other);
    }
    this.x += event.clientX - before.clientX;
    this.y += event.clientY - before.clientY;
    this.draw();
  }

  draw() {
    const { photo } = this.picture ?? {};
    if (photo) {
      const within = (offset, spare) => (spare >= 0 ? spare / 2 : clamp(offset, spare, 0));
      this.x = within(this.x, this.stage.clientWidth - photo.naturalWidth * this.scale);
      this.y = within(this.y, this.stage.clientHeight - photo.naturalHeight * this.scale);
    }
    const context = this.cleared(this.photoCanvas);
    if (photo) context.drawImage(photo, 0, 0);
    this.drawOutlines();
  }

  drawOutlines() {
    const context = this.cleared(this.outlineCanvas);
    if (this.disputed && this.outlines.length > 1) this.shadeDisputed(context);
    context.lineJoin = "round";
    const stroke = ({ path, dashed, bold, faint }, color, extraWidth) => {
      context.globalAlpha = faint ? 0.8 : 1;
      context.strokeStyle = color;
      context.lineWidth = ((bold ? 3.5 : faint ? 1.5 : 2) + extraWidth) / this.scale;
      context.setLineDash(dashed ? [8 / this.scale, 6 / this.scale] : []);
      context.stroke(path);
    };
    for (const outline of [...this.outlines].sort((a, b) => a.bold - b.bold)) {
      stroke(outline, "#0006", 1.5);
      stroke(outline, outline.color, 0);
    }
  }

  /** The union of the outlines without their intersection. */
  shadeDisputed(context) {
    const { naturalWidth: width, naturalHeight: height } = this.picture.photo;
    context.save();
    for (const { path } of this.outlines) context.fill(path, "evenodd");
    context.globalCompositeOperation = "source-in";
    context.fillStyle = context.createPattern(hatching(), "repeat");
    context.fillStyle.setTransform(context.getTransform().inverse());
    context.fillRect(0, 0, width, height);
    for (const { path } of this.outlines) context.clip(path, "evenodd");
    context.clearRect(0, 0, width, height);
    context.restore();
  }

  /** An empty canvas, to be drawn on in the photograph's pixels. */
  cleared(canvas) {
    const [width, height] = [this.stage.clientWidth, this.stage.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.resetTransform();
    context.clearRect(0, 0, width, height);
    context.globalAlpha = 1;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.transform(this.scale, 0, 0, this.scale, this.x, this.y);
    return context;
  }
}

/** Stripes, which have no annotator's colour, and leave the skin in sight between them. */
function hatching() {
  const side = Math.round(11 * devicePixelRatio);
  const tile = element("canvas", { width: side, height: side });
  const context = tile.getContext("2d");
  context.transform(side / 8, 0, -1, 1, 0, 0);
  for (const [color, left, width] of [
    ["#fff2", 0, 8],
    ["#fffc", 0, 1],
    ["#0008", 1, 1],
  ]) {
    context.fillStyle = color;
    for (const stripe of [0, 8]) context.fillRect(stripe + left, 0, width, side);
  }
  return tile;
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}
