// What the reviewer can do, and the keys and buttons that do it.

class Review {
  constructor(page) {
    page.images.forEach((image, index) => {
      for (const mask of image.masks) mask.target = makeTarget(image.id, mask.name, mask.digest);
      image.targets = [makeTarget(image.id, "", image.digest), ...image.masks.map((mask) => mask.target)];
      image.index = index;
    });
    this.page = page;
    this.view = { outlines: true, disputed: false, closeUp: false, network: true, blind: page.blind };
    this.storage = new StoredWork(page.id, () => (byId("not-stored").hidden = false));
    this.decisions = new Decisions(this.storage);
    this.queue = new Queue(
      page,
      this.decisions,
      (image) => this.go(image),
      () => this.filter(),
    );
    this.viewer = new Viewer(byId("stage"), byId("photo"), byId("outlines"));
  }

  async start() {
    await this.storage.open();
    const stored = (await this.storage.read()) ?? new Map();
    this.decisions.restore(stored);
    Object.assign(this.view, stored.get("view"));
    this.view.blind ||= this.page.blind;
    byId("reviewer").value = stored.get("reviewer") ?? this.page.reviewer;
    this.queue.choose(stored.get("filters") ?? [], this.view.blind);
    this.go(this.queue.images.find((image) => image.id === stored.get("image")) ?? this.queue.images[0]);
    if (!stored.size)
      this.tell(
        "Press K to keep, D to drop or R to redo. When you stop, save your decisions and send the file back.",
        { hint: true },
      );
  }

  /** The same page may have been used in another tab. */
  async catchUp() {
    const stored = await this.storage.read();
    // To draw without need would swallow the click that brought the window to the front.
    if (!stored || !this.decisions.differFrom(stored)) return;
    this.decisions.restore(stored);
    this.draw();
  }

  get reviewer() {
    return byId("reviewer").value.trim();
  }

  get masks() {
    return this.image ? shownMasks(this.page, this.image, this.view.blind) : [];
  }

  /** The image, then its masks as they are numbered. */
  get targets() {
    return this.image ? [this.image.targets[0], ...this.masks.map((mask) => mask.target)] : [];
  }

  async go(image) {
    Object.assign(this, { image, picture: undefined, selected: 0, hidden: new Set() });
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
    if (this.neighbour(by)) this.go(this.neighbour(by));
  }

  jump() {
    const { images } = this.queue;
    const after = images.indexOf(this.image) + 1;
    const open = [...images.slice(after), ...images.slice(0, after)].find(
      (image) => !this.queue.verdicts(image).length,
    );
    open ? this.go(open) : this.tell("Every image in the list has a decision.");
  }

  filter() {
    this.queue.filter(this.view.blind);
    this.storage.write([["filters", this.queue.chosen]]);
    this.queue.images.includes(this.image) ? this.draw() : this.go(this.queue.images[0]);
  }

  select(at) {
    if (!this.targets[at]) return;
    this.selected = at;
    this.draw();
    document.querySelector(".target[aria-current]").scrollIntoView({ block: "nearest" });
  }

  change(change) {
    const target = this.targets[this.selected];
    this.decisions.set(target, change, this.reviewer, { image: this.image.id, key: target.key });
  }

  /** Goes on to the next mask that is open, or else to the next image. */
  decide(decision) {
    if (!this.image) return;
    if (this.hinting) this.tell("");
    this.change({ decision });
    const what = this.selected ? `${this.masks[this.selected - 1].label} of ${this.image.id}` : this.image.id;
    byId("last-action").textContent = `${capitalized(decision || "cleared")}: ${what}`;
    if (!decision) return this.draw();
    const open = [...this.targets.keys()].filter((at) => at && !this.decisions.of(this.targets[at]).decision);
    if (this.selected && open.length) return this.select(open.find((at) => at > this.selected) ?? open[0]);
    if (this.neighbour(1)) return this.step(1);
    this.draw();
    this.tell(`That was the last image in the list. Save ${this.page.table.name}, and send it back.`, {
      hint: true,
    });
  }

  click(at, decision) {
    this.selected = at;
    this.decide(decision);
  }

  /** Shows the place of a step that was undone or done again. */
  revisit(step, verb) {
    byId("last-action").textContent = step ? verb : "Nothing to undo or do again";
    const image = this.page.images.find(({ id }) => id === step?.place?.image);
    if (!image) return this.draw();
    this.tell("");
    if (!this.queue.images.includes(image)) this.queue.choose([], this.view.blind);
    if (image !== this.image) this.go(image);
    this.select(this.targets.findIndex(({ key }) => key === step.place.key));
  }

  toggle(name) {
    if (name === "blind" && this.page.blind) return;
    this.view[name] = !this.view[name];
    this.storage.write([["view", this.view]]);
    if (name !== "blind") return this.draw();
    this.selected = 0;
    byId("last-action").textContent = "";
    this.filter();
  }

  toggleMask(index) {
    const name = this.masks[index]?.code;
    if (name && !this.hidden.delete(name)) this.hidden.add(name);
    this.draw();
  }

  peek(held) {
    byId("outlines").style.visibility = held ? "hidden" : "";
  }

  save() {
    download(this.page.table.name, decisionsCsv(this.page, this.decisions.signed(this.reviewer)));
    this.decisions.markSaved(this.decisions.rows);
    this.tell(`${this.page.table.name} is among your downloads. The newest copy holds all your decisions.`, {
      hint: true,
    });
    this.draw();
  }

  async load(file) {
    let read;
    try {
      read = readDecisions(
        this.page,
        new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer()),
      );
    } catch (error) {
      const cause =
        error instanceof BadTable
          ? error.message
          : "it cannot be read as UTF-8 text. Save it as 'CSV UTF-8'.";
      return this.tell(`Nothing was loaded from ${file.name}: ${cause}`, { warning: true });
    }
    const { rows, unfitting, foreign } = read;
    const { decisions } = this;
    const replaced = [...rows].filter(
      ([key, row]) => decisions.rows.has(key) && !sameRow(decisions.rows.get(key), row),
    );
    decisions.setAll([...rows].filter(([key, row]) => !sameRow(decisions.rows.get(key), row)));
    decisions.markSaved([...decisions.saved, ...rows]);
    const sentences = [
      `Loaded ${counted(rows.size, "row")} from ${file.name}.`,
      replaced.length && `${replaced.length} of them replaced what was here; Undo brings that back.`,
      foreign && `${foreign} of them are about other images, and will be saved with yours.`,
      unfitting.length &&
        `Left out ${counted(unfitting.length, "row")} whose mask has changed or cannot be told here: ` +
          `${[...new Set(unfitting)].slice(0, 8).join(", ")}${unfitting.length > 8 ? ", …" : "."}`,
    ];
    this.tell(sentences.filter(Boolean).join(" "), { warning: replaced.length + unfitting.length > 0 });
    this.filter();
  }

  clear() {
    this.decisions.setAll([...this.decisions.rows.keys()].map((key) => [key, null]));
    this.tell("All decisions were cleared. Undo brings them back.", { hint: true });
    this.filter();
  }

  /** A hint goes away with the next decision. */
  tell(text, { warning = false, hint = false } = {}) {
    this.hinting = hint;
    byId("notice-text").textContent = text;
    Object.assign(byId("notice"), { hidden: !text, className: warning ? "warning" : "" });
  }

  draw() {
    const { page, image, picture, view, decisions, queue } = this;
    queue.show(image);
    drawPanel(this);
    const outlines = this.masks.map((mask, at) => {
      const bold = this.selected === at + 1;
      return { ...mask, ...picture?.masks.get(mask.code), bold, faint: this.selected > 0 && !bold };
    });
    if (picture?.network && view.network) outlines.push({ ...picture.network, ...NETWORK, bold: false });
    this.viewer.show(
      picture,
      picture && view.outlines ? outlines.filter((each) => !this.hidden.has(each.code)) : [],
      view,
    );
    byId("stage").dataset.image = picture ? image.id : "";
    byId("no-picture").hidden = Boolean(picture);
    byId("no-picture").textContent = !image
      ? "No image passes the filters."
      : picture === null
        ? "This image is missing, because the file was cut short. Ask for it to be sent again."
        : "Loading…";

    const reviewed = page.images.filter((each) =>
      each.targets.some((target) => decisions.of(target).decision),
    ).length;
    const unsaved = decisions.unsaved();
    byId("progress").value = reviewed;
    byId("reviewed").textContent =
      `${reviewed.toLocaleString("en")} of ${counted(page.images.length, "image")} reviewed`;
    byId("unsaved").textContent = unsaved
      ? counted(unsaved, "unsaved change")
      : decisions.rows.size
        ? "All saved"
        : "";
    byId("unsaved").classList.toggle("pending", unsaved > 0);
    byId("save").classList.toggle("primary", unsaved > 0);
    byId("undo").disabled = !decisions.done.length;
    byId("previous").disabled = !this.neighbour(-1);
    byId("next").disabled = !this.neighbour(1);
    for (const name of Object.keys(view)) byId(`toggle-${name}`)?.setAttribute("aria-pressed", view[name]);
  }
}

function connect(review) {
  const { viewer, decisions } = review;
  const undo = (event) =>
    event.shiftKey
      ? review.revisit(decisions.redo(), "Done again")
      : review.revisit(decisions.undo(), "Undone");
  // The button's id, the keys, what they do, and whether a held key repeats it.
  const actions = [
    ...review.page.table.choices.map((choice) => [null, choice[0], () => review.decide(choice)]),
    [null, "x delete", () => review.decide("")],
    ["undo", "u ctrl+z", undo],
    ["next", "arrowright", () => review.step(1), true],
    ["previous", "arrowleft", () => review.step(-1), true],
    [null, "j", () => review.jump()],
    [null, "arrowdown", () => review.select(review.selected + 1), true],
    [null, "arrowup", () => review.select(review.selected - 1), true],
    [null, "escape", () => review.select(0)],
    [null, "n", () => byId("note").focus()],
    [null, "space", () => review.peek(true), true],
    ["toggle-outlines", "o", () => review.toggle("outlines")],
    ["toggle-disputed", "a", () => review.toggle("disputed")],
    ["toggle-closeUp", "c", () => review.toggle("closeUp")],
    ["toggle-blind", "b", () => review.toggle("blind")],
    [null, "m", () => review.toggle("network")],
    ["zoom-in", "+ =", () => viewer.zoom(1.4), true],
    ["zoom-out", "-", () => viewer.zoom(1 / 1.4), true],
    ["zoom-fit", "f", () => viewer.fit()],
    ["save", "s ctrl+s", () => review.save()],
    ["load", "l", () => byId("file").click()],
    ["show-help", "? h", () => byId("help").showModal()],
    ["clear", "", () => review.clear()],
    ["dismiss", "", () => review.tell("")],
  ];
  for (const [id, , action] of actions) if (id) byId(id).onclick = action;

  document.addEventListener("keydown", (event) => {
    if (event.altKey || event.isComposing || !event.key || byId("help").open) return;
    const name = keyName(event);
    if (event.target.matches("input, textarea") && name !== "ctrl+s") {
      if (name !== "escape" && (name !== "enter" || event.shiftKey)) return;
      event.preventDefault();
      return event.target.blur();
    }
    if (name === "space" && event.target.matches("button, select, summary")) return; // reached by Tab
    if (["arrowup", "arrowdown"].includes(name) && event.target.matches("select")) return;
    const [, , action, repeats] = actions.find(([, keys]) => keys.split(" ").includes(name)) ?? [];
    const digit = !name.startsWith("ctrl+") && /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
    if (!action && !digit) return;
    event.preventDefault();
    if (event.target.matches("select")) event.target.blur();
    if (event.repeat && !repeats) return;
    if (action) action(event);
    else event.shiftKey ? review.toggleMask(digit - 1) : review.select(Number(digit));
  });
  document.addEventListener("keyup", (event) => event.code === "Space" && review.peek(false));
  // After a use of the mouse, the keys are the page's again.
  document.addEventListener(
    "click",
    (event) => event.detail && document.activeElement.closest("button, summary")?.blur(),
  );
  byId("help").onclose = () => document.activeElement.blur();

  byId("note").oninput = () => {
    review.change({ note: byId("note").value });
    review.draw();
  };
  byId("reviewer").oninput = () => review.storage.write([["reviewer", review.reviewer]]);
  byId("file").onchange = async ({ target }) => {
    if (target.files.length) await review.load(target.files[0]);
    target.value = "";
  };
  addEventListener("focus", () => review.catchUp());
  addEventListener("blur", () => review.peek(false));
  addEventListener("beforeunload", (event) => decisions.unsaved() && event.preventDefault());
}

/** On a keyboard of another alphabet, the letter that has the key's place on a Latin one. */
function keyName(event) {
  const foreign = /^Key/.test(event.code) && /^[^ -~]$/.test(event.key);
  const key = event.code === "Space" ? "space" : foreign ? event.code.slice(3) : event.key;
  return (event.ctrlKey || event.metaKey ? "ctrl+" : "") + key.toLowerCase();
}

const review = new Review(JSON.parse(byId("contents").textContent));
review.start().then(() => connect(review));
