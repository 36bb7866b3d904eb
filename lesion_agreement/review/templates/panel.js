// The image's facts, and a card for the image and for each of its outlines.

const CHOICES = ["keep", "drop", "redo"];
const SCORE_NAMES = {
  dice: "Dice",
  expected_dice: "expected Dice",
  predicted_kappa: "estimated kappa",
  model_kappa: "kappa with the network",
};

function drawPanel(review) {
  const { page, image, picture, masks, view, selected } = review;
  byId("panel").style.visibility = image ? "" : "hidden";
  if (!image) return;
  const scores = view.blind ? [] : scoreTexts(image.scores);
  const count = masks.length ? counted(masks.length, "mask") : "No mask yet";
  const whole = element("div.title", element("b", masks.length ? "Whole image" : "Outline"));
  byId("image-id").textContent = image.id;
  byId("facts").textContent = listed([count, ...scores]);
  byId("conflict").hidden = !isDisputed(image, review.decisions);
  byId("targets").replaceChildren(
    card(review, 0, whole, choices(review, 0)),
    ...masks.map((mask, index) => maskCard(review, mask, index)),
    ...(picture?.draft && !review.decisions.own(image.targets[0]).outline ? [draftCard(review)] : []),
  );
  byId("note-title").textContent = `Note on ${selected ? masks[selected - 1].label : "the image"}`;
  if (byId("note").value !== review.own.note) byId("note").value = review.own.note;
  const known = view.blind && !page.blind ? [] : page.metadata.map((name, at) => [name, image.metadata[at]]);
  const terms = known.flatMap(([name, value]) => (value ? [element("dt", name), element("dd", value)] : []));
  byId("metadata").replaceChildren(...terms);
}

/** Of the image at 0, or of a mask, with everybody's rows on it. */
function card(review, at, ...children) {
  const { image, decisions } = review;
  const code = review.masks[at - 1]?.code;
  const rows = decisions.on(image).filter((row) => (at ? row.mask && row.masks.includes(code) : !row.mask));
  rows.sort((a, b) => a.reviewer.localeCompare(b.reviewer));
  const disputed = verdictsOn(image, decisions).some(({ mask, conflict }) => conflict && mask?.code === code);
  const properties = { "aria-current": at === review.selected || null, onclick: () => review.select(at) };
  const name = `div.target.${at ? "mask" : "whole"}.${disputed ? "disputed" : ""}`;
  const opinions = rows.map((row) => opinion(review, at, row));
  return element(name, properties, children, opinions);
}

function maskCard(review, mask, index) {
  const { picture, masks, view } = review;
  const outline = picture?.masks[mask.code];
  const twin = masks.slice(0, index).findIndex((each) => picture?.masks[each.code] === outline);
  const repeats = outline?.includes("z") && twin >= 0 && `the same as ${twin + 1}`; // it hides that outline
  const known = view.blind ? [] : [mask.tool, mask.skill, ...scoreTexts(mask.scores)];
  const facts = [areaText(picture, outline), repeats, ...known, !view.blind && mask.odd && "the odd one out"];
  const key = swatch(mask, `${index + 1}`, !review.hidden.has(mask.code), () => review.toggleMask(index));
  const name = element("b", { title: view.blind ? null : listed([mask.annotator, mask.name]) }, mask.label);
  const title = element("div.title", key, name, choices(review, index + 1));
  return card(review, index + 1, title, element("p.about.muted", listed(facts)));
}

function draftCard(review) {
  const { picture, masks, view } = review;
  const take = alone(() => review.take(0, accepted(picture.draft)));
  const key = swatch(DRAFT, "M", view.network, () => review.toggle("network"));
  const last = masks.length && element("button", { title: "Replace the masks by it", onclick: take }, "Take");
  return element("div.target.network", element("div.title", key, element("b", "Network's draft"), last));
}

function choices(review, at) {
  const { decision, outline } = review.decisions.own(review.targets[at]);
  const keep = outline ? "Done" : review.masks.length ? "Keep" : review.image.draft ? "Accept" : "Done";
  const button = (choice) => {
    const onclick = alone(() => review.click(at, choice));
    const pressed = { "aria-pressed": choice === (outline ? "keep" : decision) };
    const label = `${choice === "keep" ? keep : capitalized(choice)} `;
    return element(`button.${choice}`, pressed, { onclick }, label, !at && element("kbd", choice[0]));
  };
  return element("div.choices", CHOICES.map(button));
}

/** Whose decision it is. One's own shows on the buttons, and gets a line only where that says more. */
function opinion(review, at, row) {
  const { image, decisions } = review;
  const hasColleagues = decisions.on(image).some((each) => each.reviewer && each.decision);
  if (!row.note && !row.outline && !(row.decision && hasColleagues)) return null;
  const stands = verdictsOn(image, decisions).some(({ rows }) => rows.includes(row));
  const verdict = element(`b.verdict.${stands ? decidedAs(row) : "overruled"}`, decidedAs(row));
  const discard = { onclick: alone(() => review.click(at, "")) };
  const take = { title: "Make this the decision that stands", onclick: alone(() => review.take(at, row)) };
  return element(
    "div.opinion",
    row.outline && element("i", { style: `background: ${drawingColor(review, row)}` }),
    element("span", `${row.reviewer || "You"}: `, verdict, row.note && ` “${row.note}”`),
    row.outline && !row.reviewer && element("button", discard, "Discard"),
    row.decision && (row.reviewer || isDisputed(image, decisions)) && element("button", take, "Take"),
  );
}

function swatch({ color, dashed }, text, shown, toggle) {
  const properties = { title: "Show or hide this outline", "aria-pressed": shown, onclick: alone(toggle) };
  return element(`button.swatch.${dashed ? "dashed" : ""}`, properties, { style: `--color: ${color}` }, text);
}

function scoreTexts(scores) {
  return scores.map(([name, value]) => `${SCORE_NAMES[name] ?? name}\u00a0${value.toFixed(2)}`);
}

function areaText(picture, outline) {
  const area = picture?.shapeOf(outline).area;
  return area ? `${Number((100 * area).toPrecision(2))}% of the image` : area === 0 && "empty";
}

/** A handler for a card's button. The second half of a double click would decide the next image unseen. */
function alone(action) {
  return (event) => {
    event.stopPropagation();
    if (event.detail < 2) action();
  };
}
