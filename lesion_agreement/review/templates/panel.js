// The image's facts, and a card for the image and for each of its outlines.

// Colours that skin does not have, the most distinct first.
const COLORS = [
  "#00e6ff",
  "#ffeb00",
  "#5c7cff",
  "#00d648",
  "#ff3ce6",
  "#ff9500",
  "#b6ff7a",
  "#b980ff",
  "#00a99d",
  "#ff4d5e",
  "#a8d4ff",
  "#c8f000",
  "#0099ff",
  "#5dffc8",
  "#ffa8f0",
  "#5fa33b",
];
const NETWORK = { color: "#ffffff", dashed: true };
const SCORE_NAMES = {
  dice: "Dice",
  expected_dice: "expected Dice",
  predicted_kappa: "estimated kappa",
  model_kappa: "kappa with the network",
};

/** An image's masks as they are shown. Blind, neither order nor colour tells who drew them. */
function shownMasks(page, image, blind) {
  const masks = blind ? [...image.masks].sort((a, b) => (a.code < b.code ? -1 : 1)) : image.masks;
  const own = masks.map((mask) => (blind ? -1 : page.annotators.indexOf(mask.annotator)));
  let spare = blind ? 0 : page.annotators.length;
  const colors = own.map((at) => COLORS[(at < 0 ? spare++ : at) % COLORS.length]);
  return masks.map((mask, at) => ({
    ...mask,
    label: (!blind && mask.annotator) || `Mask ${at + 1}`,
    color: colors[at],
    dashed: colors.indexOf(colors[at]) < at, // an annotator's second mask
  }));
}

function scoreTexts(scores) {
  return scores.map(([name, value]) => `${SCORE_NAMES[name] ?? name}\u00a0${value.toFixed(2)}`);
}

function areaText(outline) {
  if (!outline) return "";
  return outline.area ? `${Number((100 * outline.area).toPrecision(2))}% of the image` : "empty";
}

function drawPanel(review) {
  const { page, image, picture, masks, decisions, view } = review;
  byId("panel").style.visibility = image ? "" : "hidden";
  if (!image) return;
  const listed = (texts) => texts.filter(Boolean).join(" · ");
  const about = (text, className = "muted") =>
    text && element("p", { className: `about ${className}` }, text);
  const swatch = ({ color, dashed }, text, label, shown, onclick) => {
    const properties = {
      className: `swatch ${dashed ? "dashed" : ""}`,
      title: `Show or hide ${label}`,
      "aria-pressed": shown,
    };
    const button = element("button", { ...properties, onclick: alone(onclick) }, text);
    button.style.setProperty("--color", color);
    return button;
  };
  const choices = (at) => {
    const made = decisions.of(review.targets[at]).decision;
    const button = (choice) =>
      element(
        "button",
        {
          className: choice,
          "aria-pressed": made === choice,
          onclick: alone(() => review.click(at, made === choice ? "" : choice)),
        },
        capitalized(choice),
        ...(at ? [] : [" ", element("kbd", {}, choice[0].toUpperCase())]),
      );
    return element("div", { className: "choices" }, ...page.table.choices.map(button));
  };
  const card = (at, ...children) => {
    const { note } = decisions.of(review.targets[at]);
    const properties = {
      className: `target ${at ? "mask" : "whole"}`,
      "aria-current": at === review.selected || null,
    };
    return element(
      "div",
      { ...properties, onclick: () => review.select(at) },
      ...children,
      about(note && `“${note}”`, ""),
    );
  };
  const title = (...children) => element("div", { className: "title" }, ...children);
  const outlineOf = (mask) => picture?.masks.get(mask.code);
  const repeated = (index) => {
    const own = outlineOf(masks[index]);
    const first =
      own?.area && masks.slice(0, index).findIndex((mask) => outlineOf(mask).text === own.text) + 1;
    return first && `the same as ${first}`; // it hides that outline
  };
  const maskCard = (mask, index) =>
    card(
      index + 1,
      title(
        swatch(mask, String(index + 1), "this outline", !review.hidden.has(mask.code), () =>
          review.toggleMask(index),
        ),
        element(
          "b",
          { className: "cut", title: view.blind ? null : listed([mask.annotator, mask.name]) },
          mask.label,
        ),
        choices(index + 1),
      ),
      about(
        listed([
          areaText(outlineOf(mask)),
          repeated(index),
          ...(view.blind
            ? []
            : [mask.tool, mask.skill, ...scoreTexts(mask.scores), mask.odd && "the odd one out"]),
        ]),
      ),
    );
  const networkCard = () =>
    element(
      "div",
      { className: "target network", onclick: () => review.toggle("network") },
      title(
        swatch(NETWORK, "M", "the network's outline", view.network, () => review.toggle("network")),
        element("b", {}, "Network"),
        about(areaText(picture.network)),
      ),
    );

  byId("image-id").textContent = image.id;
  byId("facts").textContent = listed([
    masks.length ? counted(masks.length, "mask") : "No mask yet",
    ...(view.blind ? [] : scoreTexts(image.scores)),
  ]);
  byId("targets").replaceChildren(
    card(0, title(element("b", {}, "Whole image")), choices(0)),
    ...masks.map(maskCard),
    ...(picture?.network ? [networkCard()] : []),
  );
  byId("note-title").textContent =
    `Note on ${review.selected ? masks[review.selected - 1].label : "the image"}`;
  const { note } = decisions.of(review.targets[review.selected]);
  if (byId("note").value !== note) byId("note").value = note;
  const known = view.blind && !page.blind ? [] : page.metadata.map((name, at) => [name, image.metadata[at]]);
  byId("metadata").replaceChildren(
    ...known
      .filter(([, value]) => value)
      .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}

/** A handler for a card's button. The second half of a double click would decide the next image unseen. */
function alone(action) {
  return (event) => {
    event.stopPropagation();
    if (event.detail < 2) action();
  };
}
