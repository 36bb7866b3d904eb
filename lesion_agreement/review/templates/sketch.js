// The stroke under the hand: dragged in one go, or clicked corner by corner. Points are in the photograph's pixels.

const REACH = 12; // on the screen; what is closer counts as the same place

class Sketch {
  /** `onStroke` gets the points of a finished stroke, and the event that ended it. */
  constructor(viewer, onStroke) {
    Object.assign(this, { viewer, onStroke, enabled: false, points: [] });
  }

  get reach() {
    return REACH / this.viewer.scale;
  }

  press(point) {
    [this.corners, this.dragged, this.hover] = [this.points.length, false, null];
    this.points.push(point);
  }

  drag(point) {
    this.dragged ||= distance(point, this.points[this.corners]) > this.reach;
    if (this.dragged && this.corners === 1) this.points.splice(0, this.corners--); // that click was a slip
    this.points.push(point);
  }

  release(event) {
    const { points, corners } = this;
    if (this.dragged && !corners) return this.finish(event);
    if (!this.dragged) points.length = corners + 1;
    const endsAt = (point) => point && distance(point, points.at(-1)) < this.reach / (this.dragged ? 1 : 1.5);
    if ((corners > 2 && endsAt(points[0])) || (!this.dragged && endsAt(points[corners - 1])))
      this.finish(event);
  }

  /** Returns whether there was a stroke to finish. */
  finish(event) {
    const points = this.points;
    const isStroke = points.some((point) => distance(point, points[0]) > this.reach);
    this.takeBack();
    if (isStroke) this.onStroke(points, event);
    return isStroke;
  }

  /** Takes back the last corner or drag. Returns whether there was one. */
  undo() {
    const left = this.dragged ? this.corners : -1;
    this.dragged = false;
    return this.takeBack(left);
  }

  /** Leaves only the first points. Returns whether there were more. */
  takeBack(left = 0) {
    const count = this.points.length;
    this.points = this.points.slice(0, left);
    this.viewer.drawingPointer = null;
    if (count) this.viewer.drawOutlines();
    return count > 0;
  }

  paint(context, scale) {
    const { points, hover } = this;
    if (!points.length) return;
    const line = pathOf([hover ? [...points, hover] : points], false);
    const start = new Path2D();
    start.arc(...points[0], 5 / scale, 0, 2 * Math.PI);
    for (const path of [line, start]) this.viewer.stroke(context, { path, color: "#ffeb00" });
  }
}
