// What the reviewer can do.

class Review {
  constructor(page) {
    page.images.forEach((image, index) => {
      for (const mask of image.masks) mask.target = makeTarget(image, mask);
      image.targets = [makeTarget(image), ...image.masks.map((mask) => mask.target)];
      image.index = index;
    });
    this.page = page;
    this.view = { outlines: true, disputed: false, closeUp: false, network: true, blind: page.blind };
    this.storage = new StoredWork(page.id, () => (byId("not-stored").hidden = false));
    this.decisions = new Decisions(this.storage);
    this.queue = new Queue(this);
    this.viewer = new Viewer(byId("stage"), byId("photo"), byId("outlines"));
    this.editor = new Editor(this);
    this.files = new Files(this);
  }

  async start() {
    await this.storage.open();
    const copies = (await this.storage.read()) ?? new Map();
    const stored = copies.get(this.storage.place) ?? new Map();
    const { unsavedAt } = this.storage;
    this.resume(stored);
    if (this.decisions.rows.size) return;
    const [place, work] = [...copies].find(([, each]) => under("row ", each).length) ?? [];
    if (work) {
      const takeOver = () => {
        this.storage.write([...[...stored.keys()].map((key) => [key, null]), ...work]);
        this.resume(work);
      };
      const text = `This browser has work on another copy of this page, ${decodeURI(place)}. The two are kept apart.`;
      return this.tell(text, { action: ["Go on from that work", takeOver] });
    }
    if (unsavedAt && unsavedAt !== this.storage.place) {
      const text = `This page had unsaved work as ${decodeURI(unsavedAt)}. Put it back there, open it, and save.`;
      return this.tell(text, { warning: true });
    }
    const [{ draft, masks }] = this.page.images;
    const drawing = draft ? "Accept the dashed draft (K), or mend it first." : "Draw around the lesion.";
    const first = masks.length ? "Keep (K), drop (D) or redo (R)." : drawing;
    this.hint(`${first} When you stop, save your decisions and send the file back.`);
  }

  resume(stored) {
    this.decisions.restore(stored);
    Object.assign(this.view, stored.get("view"));
    this.view.blind ||= this.page.blind;
    this.files.restore(stored);
    this.queue.choose(stored.get("filters") ?? [], this.view.blind);
    this.go(this.queue.images.find((image) => image.id === stored.get("image")) ?? this.queue.images[0]);
  }

  /** The same file may have been used in another tab. */
  async catchUp() {
    const stored = (await this.storage.read())?.get(this.storage.place);
    // To draw without need would swallow the click that brought the window to the front.
    if (!stored || !this.decisions.differFrom(stored)) return;
    this.decisions.restore(stored);
    this.files.restore(stored);
    this.draw();
  }

  get masks() {
    return this.image ? shownMasks(this.page, this.image, this.view.blind) : [];
  }

  /** The image, then its masks as they are numbered. */
  get targets() {
    return this.image ? [this.image.targets[0], ...this.masks.map((mask) => mask.target)] : [];
  }

  get own() {
    return this.decisions.own(this.targets[this.selected]);
  }

  /** A key settles a conflict only if it was there on arrival, and not one that the last key made. */
  get settles() {
    return this.cameToConflict && this.verdictsAt(this.selected).some(({ conflict }) => conflict);
  }

  /** The verdicts that a decision on this target bears on. */
  verdictsAt(at) {
    const { masks } = this.targets[at];
    return verdictsOn(this.image, this.decisions).filter(({ mask }) => !mask || masks.includes(mask.code));
  }

  /** The positions of the masks that wait for a decision: of all, or of the annotator who is chosen. */
  get open() {
    const isOpen = ({ rows, conflict }) => (this.cameToConflict ? conflict : !rows.some((row) => row.mask));
    const numbers = this.masks.flatMap((mask, index) => (this.queue.isAbout(mask) ? [index + 1] : []));
    return numbers.filter((at) => isOpen(this.verdictsAt(at)[0]));
  }

  /** Selects what a key should decide on: the chosen annotator's mask, or a mask in conflict, or the image. */
  arrive() {
    this.cameToConflict = this.image && isDisputed(this.image, this.decisions);
    const isNarrow = this.masks.some((mask) => !this.queue.isAbout(mask));
    const isOfMasks = this.cameToConflict && this.decisions.on(this.image).some((row) => row.mask);
    const theirs = this.masks.findIndex((mask) => this.queue.isAbout(mask)) + 1;
    this.selected = isNarrow || isOfMasks ? (this.open[0] ?? theirs) : 0;
  }

  async go(image) {
    Object.assign(this, { image, picture: undefined, hidden: new Set() });
    this.arrive();
    this.editor.reset();
    if (!image) return this.draw();
    this.storage.write([["image", image.id]]);
    drawPanel(this); // at once, or a quick typist would add to the last image's note
    const slow = setTimeout(() => this.draw(), 50); // a quick picture replaces the last one without a blink
    const picture = await loadPicture(image.index);
    clearTimeout(slow);
    if (image !== this.image) return;
    this.picture = picture;
    this.draw();
    setTimeout(() => [1, -1].forEach((by) => this.neighbour(by) && loadPicture(this.neighbour(by).index)));
  }

  neighbour(by) {
    return this.queue.images[this.queue.images.indexOf(this.image) + by];
  }

  step(by) {
    if (!this.editor.sketch.finish() && this.neighbour(by)) this.go(this.neighbour(by));
  }

  jump() {
    const { images } = this.queue;
    const after = images.indexOf(this.image) + 1;
    const turn = [...images.slice(after), ...images.slice(0, after)];
    const next = (state) => turn.find((image) => this.queue.states(image).includes(state));
    const open = next("conflict") ?? next("undecided");
    open ? this.go(open) : this.tell("Every mask in the list has a decision.");
  }

  filter() {
    this.queue.filter(this.view.blind);
    this.storage.write([["filters", this.queue.chosen]]);
    if (!this.queue.images.includes(this.image)) return this.go(this.queue.images[0]);
    this.arrive();
    this.draw();
  }

  select(at) {
    if (!this.targets[at]) return;
    this.selected = at;
    this.draw();
    document.querySelector(".target[aria-current]").scrollIntoView({ block: "nearest" });
  }

  change(change, gesture) {
    this.decisions.set(this.targets[this.selected], change, gesture);
    if (this.hinting) this.tell("");
  }

  /** Makes one's own decision, which overrules the standing rows of colleagues for which `overruled` holds. */
  decideAgainst(overruled, { decision, outline = "", origin = "" }, gesture) {
    const rows = this.verdictsAt(this.selected).flatMap((verdict) => verdict.rows);
    const earlier = this.own.overrules.split(" ");
    const stamps = new Set([...earlier, ...rows.filter((row) => row.reviewer && overruled(row)).map(stamp)]);
    const [overrules, draft] = decision ? [[...stamps].join(" ").trim(), this.image.draft] : ["", ""];
    this.change({ decision, outline, origin, overrules, draft }, gesture);
  }

  /** A key or button. Keep leaves one's own drawing as it is, and accepts the draft where there is no mask. */
  decide(decision) {
    if (!this.image || this.editor.sketch.finish()) return;
    const { own, settles } = this;
    let choice = decision === "keep" && own.outline ? own : { decision, outline: "" };
    if (choice.decision === "keep" && !this.masks.length) {
      if (!this.picture) return; // a draft is not accepted unseen
      const { outline, origin } = this.editor.subject;
      if (outline) choice = { decision: "draw", outline, origin };
      else if (this.editor.tool !== "move") return this.say("Draw the outline first. Next skips the image.");
    }
    const rejected = (row) => decision === "redo" && row.outline;
    this.decideAgainst((row) => (settles && !sameChoice(row, choice)) || rejected(row), choice);
    const what = this.selected ? `${this.masks[this.selected - 1].label} of ${this.image.id}` : this.image.id;
    const stays = decision === "redo";
    const advice = stays ? ". Say why in the note, and go on with Enter." : "";
    this.say(`${capitalized(decidedAs(choice) ?? "cleared")}: ${what}${advice}`);
    if (decision && !stays) this.goOn();
    this.draw();
    if (stays) byId("note").focus(); // or the reason's letters would decide on the next images
    this.awaitsReason = stays;
  }

  /** Makes this row's decision one's own, against all that differ. */
  take(at, row) {
    this.selected = at;
    this.decideAgainst((other) => !sameChoice(other, row), row);
    const isLeft = this.verdictsAt(at).some(({ conflict }) => conflict); // by one's row that goes before it
    this.say(isLeft ? "A conflict is left. Clear your other decision on this image with X." : "Taken");
    this.draw();
  }

  /** To the next mask that is open, or else to the next image. */
  goOn() {
    const open = this.open.filter((at) => at !== this.selected);
    if (this.selected && open.length) return this.select(open.find((at) => at > this.selected) ?? open[0]);
    if (this.neighbour(1)) return this.step(1);
    this.hint(`That was the last image in the list. Save ${this.page.table.name}, and send it back.`);
  }

  /** Enter finishes a stroke, or goes on from a decision, or keeps. */
  confirm() {
    if (!this.image || this.editor.sketch.finish()) return;
    this.own.decision && !this.settles ? this.goOn() : this.decide("keep");
  }

  /** A second click on a button takes the decision back. */
  click(at, decision) {
    this.selected = at;
    this.decide(decision === this.own.decision && !this.settles ? "" : decision);
  }

  /** Shows the place of a step that was undone or done again. */
  revisit(step, verb) {
    this.say(step ? verb : "Nothing to undo or do again");
    const image = this.page.images.find(({ id }) => id === step?.target?.image);
    if (!image) return this.draw();
    this.tell("");
    if (!this.queue.images.includes(image)) this.queue.choose([], this.view.blind);
    if (image !== this.image) this.go(image);
    this.select(this.targets.findIndex(({ target }) => target === step.target.target));
  }

  toggle(name) {
    if (name === "blind" && this.page.blind) return;
    this.view[name] = !this.view[name];
    this.storage.write([["view", this.view]]);
    if (name !== "blind") return this.draw();
    this.say("");
    this.filter();
  }

  toggleMask(index) {
    const name = this.masks[index]?.code;
    if (name && !this.hidden.delete(name)) this.hidden.add(name);
    this.draw();
  }

  clear() {
    this.decisions.setAll(removed([...this.decisions.rows.values()]));
    this.hint("All decisions were cleared. Undo brings them back.");
    this.filter();
  }

  /** What the last action did, in a corner of the image. */
  say(text) {
    byId("last-action").textContent = text;
  }

  /** `action` is a button's text and what it does. */
  tell(text, { warning = false, action: [label, act] = [] } = {}) {
    this.hinting = false;
    byId("notice-text").textContent = text;
    update("notice", { hidden: !text, className: warning ? "warning" : "" });
    update("notice-action", { hidden: !act, textContent: label, onclick: () => (this.tell(""), act()) });
  }

  /** It goes away with the next decision or stroke. */
  hint(text) {
    this.tell(text);
    this.hinting = true;
  }

  get conflicts() {
    const { page, decisions } = this;
    return page.images.filter((image) => decisions.on(image).length > 1 && isDisputed(image, decisions));
  }

  draw() {
    const { page, image, picture, view, decisions, queue, conflicts } = this;
    queue.show(image);
    drawPanel(this);
    this.editor.draw();
    this.viewer.show(picture, shownOutlines(this), view);
    byId("stage").dataset.image = picture ? image.id : "";
    const cut = "This image is missing, because the file was cut short. Ask for it to be sent again.";
    const absence = !image ? "No image passes the filters." : picture === null ? cut : "Loading…";
    update("no-picture", { hidden: Boolean(picture), textContent: absence });

    const reviewed = page.images.filter((each) => decisions.on(each).some((row) => row.decision)).length;
    const unsaved = decisions.unsaved();
    this.storage.markUnsaved(unsaved > 0);
    byId("progress").value = reviewed;
    const all = counted(page.images.length, "image");
    byId("reviewed").textContent = `${reviewed.toLocaleString("en")} of ${all} reviewed`;
    update("conflicts", { hidden: !conflicts.length, textContent: counted(conflicts.length, "conflict") });
    const state = unsaved ? counted(unsaved, "unsaved change") : decisions.rows.size ? "All saved" : "";
    update("unsaved", { textContent: state, className: unsaved ? "pending" : "" });
    byId("save").classList.toggle("primary", unsaved > 0);
    byId("undo").disabled = !decisions.done.length;
    byId("previous").disabled = !this.neighbour(-1);
    byId("next").disabled = !this.neighbour(1);
    for (const name of Object.keys(view)) byId(`toggle-${name}`)?.setAttribute("aria-pressed", view[name]);
  }
}
