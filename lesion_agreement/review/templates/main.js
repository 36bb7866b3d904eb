// The keys and buttons, and the start.

// These keys keep their usual meaning on a control that was reached by Tab.
const NATIVE_KEYS = { space: "button, select, summary", enter: "button, select, summary" };
for (const side of ["up", "down"]) NATIVE_KEYS[`arrow${side}`] = "select, [type=range]";

function connect(review) {
  const { viewer, decisions, editor, files } = review;
  const undo = (event) => {
    if (event.shiftKey) review.revisit(decisions.redo(), "Done again");
    else if (!editor.sketch.undo()) review.revisit(decisions.undo(), "Undone");
  };
  // The button's id, the keys, what they do, and whether a held key repeats it.
  const actions = [
    ...CHOICES.map((choice) => [null, choice[0], () => review.decide(choice)]),
    [null, "x delete", () => review.decide("")],
    [null, "enter", () => review.confirm()],
    ["undo", "u ctrl+z backspace", undo],
    ["tool-move", "v", () => editor.choose("move")],
    ["tool-draw", "e", () => editor.choose("draw")],
    ["tool-add", "", () => editor.choose("add")],
    ["tool-cut", "", () => editor.choose("cut")],
    ["shrink-step", "q [", () => editor.grow((steps) => steps - 1), true],
    ["grow-step", "w ]", () => editor.grow((steps) => steps + 1), true],
    ["next", "arrowright", () => review.step(1), true],
    ["previous", "arrowleft", () => review.step(-1), true],
    ["conflicts", "j", () => review.jump()],
    [null, "arrowdown", () => review.select(review.selected + 1), true],
    [null, "arrowup", () => review.select(review.selected - 1), true],
    [null, "escape", () => editor.sketch.takeBack() || review.select(0)],
    [null, "n", () => byId("note").focus()],
    [null, "space", () => viewer.peek(true), true],
    ["toggle-outlines", "o", () => review.toggle("outlines")],
    ["toggle-disputed", "a", () => review.toggle("disputed")],
    ["toggle-closeUp", "c", () => review.toggle("closeUp")],
    ["toggle-blind", "b", () => review.toggle("blind")],
    [null, "m", () => review.toggle("network")],
    ["zoom-in", "+ =", () => viewer.zoom(1.4), true],
    ["zoom-out", "-", () => viewer.zoom(1 / 1.4), true],
    ["zoom-fit", "f", () => viewer.fit()],
    ["save", "s ctrl+s", () => files.save()],
    ["load", "l", () => byId("file").click()],
    ["show-help", "? h", () => byId("help").showModal()],
    ["clear", "", () => review.clear()],
    ["dismiss", "", () => review.tell("")],
  ];
  for (const [id, , action] of actions) if (id) byId(id).onclick = action;

  document.addEventListener("keydown", (event) => {
    if (event.altKey || event.isComposing || !event.key || document.querySelector("dialog[open]")) return;
    const name = keyName(event);
    if (event.repeat && review.awaitsReason && name === "r") return event.preventDefault(); // still held
    if (event.target.matches("input:not([type=range]), textarea") && name !== "ctrl+s") {
      if (name !== "escape" && (name !== "enter" || event.shiftKey)) return;
      event.preventDefault();
      if (name === "enter" && review.awaitsReason) review.goOn();
      return event.target.blur();
    }
    if (NATIVE_KEYS[name] && event.target.matches(NATIVE_KEYS[name])) return;
    const [, , action, repeats] = actions.find(([, keys]) => keys.split(" ").includes(name)) ?? [];
    const digit = !name.startsWith("ctrl+") && /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
    if (!action && !digit) return;
    event.preventDefault();
    if (event.target.matches("select")) event.target.blur();
    if (event.repeat && !repeats) return;
    if (action) action(event);
    else event.shiftKey ? review.toggleMask(digit - 1) : review.select(Number(digit));
  });
  document.addEventListener("keyup", (event) => event.code === "Space" && viewer.peek(false));
  // After a use of the mouse, the keys are the page's again.
  document.onclick = (event) => event.detail && document.activeElement.closest("button, summary")?.blur();
  byId("help").onclose = () => document.activeElement.blur();

  let typing;
  byId("note").onfocus = (event) => (typing = event);
  byId("note").onblur = ({ target }) => (review.awaitsReason &&= document.activeElement === target);
  byId("note").oninput = () => {
    review.change({ note: byId("note").value }, typing);
    review.draw();
  };
  byId("grow").oninput = ({ target }) => editor.grow(() => target.valueAsNumber);
  byId("reviewer").onchange = () => files.sign();
  byId("file").onchange = async ({ target }) => {
    if (target.files.length) await files.load([...target.files]);
    target.value = "";
  };
  addEventListener("focus", () => review.catchUp());
  addEventListener("blur", () => viewer.peek(false));
  addEventListener("beforeunload", (event) => decisions.unsaved() && event.preventDefault());
}

/** On a keyboard of another alphabet, the letter that has the key's place on a Latin one. */
function keyName(event) {
  const foreign = /^Key/.test(event.code) && /^[^ -~]$/.test(event.key);
  const key = event.code === "Space" ? "space" : foreign ? event.code.slice(3) : event.key;
  return (event.ctrlKey || event.metaKey ? "ctrl+" : "") + key.toLowerCase();
}

const review = new Review(JSON.parse(byId("contents").textContent));
review.start().finally(() => connect(review));
