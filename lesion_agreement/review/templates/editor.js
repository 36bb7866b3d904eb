// The tools that turn the selected outline into the reviewer's own drawing.

const TOOL_HINTS = {
  move: "",
  draw: "A line from border to border mends. A loop draws anew. Drag, or click corners.",
  add: "Draw around what belongs to the lesion too.",
  cut: "Draw around what is not lesion.",
};
const NOTHING_DRAWN = "Draw around the lesion: drag, or click corners and end on the first.";

class Editor {
  constructor(review) {
    this.review = review;
    this.usual = { bare: "draw", masked: "move" }; // the tool with which each kind of image opens
    this.sketch = review.viewer.sketch = new Sketch(review.viewer, (...made) => this.stroke(...made));
  }

  get kind() {
    return this.review.image?.masks.length ? "masked" : "bare";
  }

  reset() {
    this.tool = this.usual[this.kind];
    this.sketch.takeBack();
    this.sketch.enabled = false; // until the picture is there
  }

  choose(tool) {
    this.tool = tool;
    this.usual[this.kind] = tool === "move" ? "move" : "draw";
    if (tool === "move") this.sketch.takeBack();
    this.review.draw();
  }

  /** What the tools work on: {at, outline, origin}, where `at` counts as in `review.targets`. */
  get subject() {
    const { selected, masks, picture, targets, decisions, view } = this.review;
    const own = (at) => decisions.own(targets[at]);
    const draft = view.network || !masks.length ? picture.draft : null;
    const at = selected || Number(masks.length === 1 && !draft && !own(0).outline);
    if (own(at).outline) return { at, outline: own(at).outline, origin: own(at).origin };
    if (at) return { at, outline: picture.masks[masks[at - 1].code], origin: "drawn" };
    return draft ? { at, ...accepted(draft) } : { at, outline: "", origin: "drawn" };
  }

  stroke(points, { shiftKey, altKey } = {}) {
    const { subject, review } = this;
    const mending = new Mending(subject.outline, review.picture.photo);
    const tool = shiftKey ? "add" : altKey ? "cut" : this.tool;
    const lassoed = () => ({ outline: mending.lassoed(points, tool === "add") });
    const made = tool === "draw" ? mending.drawn(points, 2 * this.sketch.reach) : lassoed();
    if (!made)
      return review.say("Nothing changed. Start and end a line on the outline, or close it to a loop.");
    this.keep(subject, made);
    review.say(made.anew ? "Drawn anew" : "Mended");
    review.draw();
  }

  /** The steps of growing count from the outline as it was, so that sliding back loses nothing. */
  get growth() {
    const { at, outline } = this.subject;
    const { image, targets, decisions } = this.review;
    const last = this.lastGrowth;
    if (last?.image === image && last.from.at === at && last.outline === outline) return last;
    return { image, from: this.subject, steps: 0, before: decisions.own(targets[at]) };
  }

  grow(wanted) {
    const { review } = this;
    if (!review.picture || !this.subject.outline) return;
    const { growth } = this;
    const steps = clamp(wanted(growth.steps), Number(byId("grow").min), Number(byId("grow").max));
    const { from, before } = growth;
    const outline = steps ? new Mending(from.outline, review.picture.photo).grown(steps) : from.outline;
    this.lastGrowth = Object.assign(growth, { steps, outline });
    review.selected = from.at;
    if (steps) this.keep(from, { outline }, growth);
    else review.change({ ...before, note: review.own.note }, growth);
    review.say(`${steps < 0 ? "Shrunk" : "Grown"} by ${counted(Math.abs(steps), "step")}`);
    review.draw();
  }

  keep(from, { outline, anew }, gesture) {
    const { review } = this;
    review.selected = from.at;
    const origin = anew || from.origin === "drawn" ? "drawn" : "corrected_draft";
    // A colleague's drawing that was taken and mended is no second opinion.
    const taken = (row) => !anew && row.outline === from.outline && row.origin !== "accepted_draft";
    review.decideAgainst(taken, { decision: "draw", outline, origin }, gesture);
  }

  draw() {
    const { picture, view } = this.review;
    const outline = picture && this.subject.outline;
    this.sketch.enabled = Boolean(picture) && this.tool !== "move" && view.outlines;
    byId("stage").classList.toggle("drawing", this.sketch.enabled);
    for (const tool in TOOL_HINTS) byId(`tool-${tool}`).setAttribute("aria-pressed", tool === this.tool);
    const isBlank = this.tool === "draw" && outline === "";
    byId("tool-hint").textContent = isBlank ? NOTHING_DRAWN : TOOL_HINTS[this.tool];
    for (const id of ["shrink-step", "grow", "grow-step"]) byId(id).disabled = !outline;
    byId("grow").value = outline ? this.growth.steps : 0;
  }
}
