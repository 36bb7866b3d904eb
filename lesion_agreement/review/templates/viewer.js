// The photograph with outlines over it, in its own shape, to zoom, drag and draw on.

const MOST_ZOOM = 40;
const CLOSE_UP_MARGIN = 1.5;
const MOST_CLOSE_UP = 6;

class Viewer {
  constructor(stage, photoCanvas, outlineCanvas) {
    Object.assign(this, { stage, photoCanvas, outlineCanvas, outlines: [], pointers: new Map() });
    new ResizeObserver(() => this.resize()).observe(stage);
    stage.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    stage.addEventListener("dblclick", (event) => this.sketch.enabled || this.zoom(2, event));
    stage.addEventListener("contextmenu", (event) => event.preventDefault());
    stage.addEventListener("pointerdown", (event) => this.press(event));
    stage.addEventListener("pointermove", (event) => this.move(event));
    stage.onpointerup = stage.onpointercancel = (event) => this.release(event);
  }

  /** The left button, a pen or one finger draws. Once a pen is in use, fingers only move the image. */
  press(event) {
    const { drawingPointer: drawing, sketch } = this;
    this.hasPen ||= event.pointerType === "pen";
    if (drawing && drawing.pointerType !== "touch") return; // a hand rests on the screen
    this.stage.setPointerCapture(event.pointerId);
    if (drawing) {
      sketch.takeBack(sketch.corners); // a second finger begins a pinch
      this.pointers.set(drawing.pointerId, drawing);
    }
    const isSpareFinger = event.pointerType === "touch" && (this.hasPen || this.pointers.size);
    const moves = !sketch.enabled || event.button || this.peeking || isSpareFinger;
    if (moves) return this.pointers.set(event.pointerId, event);
    this.pointers.clear();
    this.drawingPointer = event;
    sketch.press(this.onPhoto(event));
    this.drawOutlines();
  }

  move(event) {
    if (this.pointers.has(event.pointerId)) return this.drag(event);
    if (this.drawingPointer?.pointerId === event.pointerId) {
      this.drawingPointer = event;
      const merged = event.getCoalescedEvents?.() ?? [];
      for (const each of merged.length ? merged : [event]) this.sketch.drag(this.onPhoto(each));
    } else if (!this.drawingPointer) this.sketch.hover = this.onPhoto(event);
    if (this.sketch.points.length) this.drawOutlines();
  }

  release(event) {
    this.pointers.delete(event.pointerId);
    if (this.drawingPointer?.pointerId !== event.pointerId) return;
    this.drawingPointer = null;
    event.type === "pointerup" ? this.sketch.release(event) : this.sketch.takeBack(this.sketch.corners);
  }

  onPhoto({ clientX, clientY }) {
    const stage = this.stage.getBoundingClientRect();
    return [(clientX - stage.x - this.x) / this.scale, (clientY - stage.y - this.y) / this.scale];
  }

  /** Hides the outlines while a key is held. */
  peek(held) {
    this.peeking = held;
    this.outlineCanvas.style.visibility = held ? "hidden" : "";
  }

  /** `outlines` have a path and its corners, a color, and the flags dashed, bold and faint. */
  show(picture, outlines, { disputed, closeUp }) {
    const refit = picture !== this.picture || closeUp !== this.closeUp;
    Object.assign(this, { picture, outlines, disputed, closeUp });
    refit ? this.fit() : this.drawOutlines();
  }

  get leastScale() {
    const { naturalWidth, naturalHeight } = this.picture.photo;
    return Math.min(this.stage.clientWidth / naturalWidth, this.stage.clientHeight / naturalHeight);
  }

  /** A zoom that the reviewer chose outlasts a change of the stage's size. */
  resize() {
    this.isZoomed ? this.zoom(1) : this.fit();
  }

  /** The whole photograph, or in a close-up all its outlines. */
  fit() {
    this.isZoomed = false;
    if (this.picture) {
      const { masks, draft, shapeOf } = this.picture;
      const { clientWidth: width, clientHeight: height } = this.stage;
      [this.scale, this.x, this.y] = [this.leastScale, 0, 0];
      const shapes = [...Object.values(masks), draft ?? ""].map(shapeOf);
      const corners = [...shapes, ...this.outlines].flatMap((shape) => shape.corners);
      if (this.closeUp && corners.length) {
        const [left, top, right, bottom] = boxOf(corners);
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
    [this.scale, this.isZoomed] = [scale, scale > this.leastScale];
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
    this.pointers.set(event.pointerId, event);
    const other = [...this.pointers.values()].find((each) => each !== event);
    if (other) {
      const spread = (finger) =>
        Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY) || 1;
      return this.zoom(spread(event) / spread(before), other);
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
    for (const outline of [...this.outlines].sort((a, b) => a.bold - b.bold)) this.stroke(context, outline);
    this.sketch.paint(context, this.scale);
  }

  /** On a dark line without gaps, which shows on the palest skin. */
  stroke(context, { path, color, dashed, bold, faint }) {
    const width = (bold ? 3 : faint ? 1.5 : 2) / this.scale;
    Object.assign(context, { lineJoin: "round", globalAlpha: faint ? 0.8 : 1 });
    Object.assign(context, { strokeStyle: "#0007", lineWidth: width + 1.5 / this.scale }).stroke(path);
    context.setLineDash(dashed ? [8 / this.scale, 6 / this.scale] : []);
    Object.assign(context, { strokeStyle: color, lineWidth: width }).stroke(path);
    context.setLineDash([]);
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
