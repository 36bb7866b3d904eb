// The image's facts, and a card for the image and for each of its outlines.

// Colours that skin does not have, the most distinct first.
const COLORS = `#00e6ff #ffeb00 #5c7cff #00d648 #ff3ce6 #ff9500 #b6ff7a #b980ff
  #00a99d #ff4d5e #a8d4ff #c8f000 #0099ff #5dffc8 #ffa8f0 #5fa33b`.split(/\s+/);
const DRAFT = { color: "#ffffff", dashed: true };
const OWN_COLOR = "#00ff8c";
const SCORE_NAMES = {
  dice: "Dice",
  expected_dice: "expected Dice",
  predicted_kappa: "estimated kappa",
  model_kappa: "kappa with the network",
};

/** Beyond the list, steps by the golden angle never return to a hue. */
const colorOf = (number) =>
  COLORS[number] ?? `hsl(${70 + ((number * 137.5) % 260)} 100% ${38 + 22 * (number % 3)}%)`;

/** An image's masks as they are shown. Blind, neither order nor colour tells who drew them. */
function shownMasks(page, image, blind) {
  const masks = blind ? [...image.masks].sort((a, b) => (a.code < b.code ? -1 : 1)) : image.masks;
  const own = masks.map((mask) => (blind ? -1 : page.annotators.indexOf(mask.annotator)));
  let spare = blind ? 0 : page.annotators.length;
  const colors = own.map((at) => colorOf(at < 0 ? spare++ : at));
  return masks.map((mask, at) => ({
    ...mask,
    label: (!blind && mask.annotator) || `Mask ${at + 1}`,
    color: colors[at],
    dashed: colors.indexOf(colors[at]) < at, // an annotator's second mask
  }));
}

/** A colleague's drawing has a colour that no mask of its image has. */
function drawingStyle(review, row) {
  if (!row.reviewer) return { color: OWN_COLOR };
  const others = review.decisions.on(review.image).filter((each) => each.outline && each.reviewer);
  const free = COLORS.filter((color) => !review.masks.some((mask) => mask.color === color));
  return { color: free[others.indexOf(row)] ?? colorOf(100 + others.indexOf(row)), dashed: true };
}

/** The masks, the draft until it is taken or replaced, one's own drawings, and those of colleagues that stand. */
function shownOutlines(review) {
  const { image, picture, view, masks, decisions, selected, editor } = review;
  if (!picture || !view.outlines) return [];
  const standing = verdictsOn(image, decisions).flatMap(({ rows }) => rows);
  const drawings = decisions
    .on(image)
    .filter((row) => row.outline && (!row.reviewer || standing.includes(row)));
  const isReplaced = (mask) =>
    drawings.some((row) => !row.reviewer && (!mask ? !row.mask : row.masks.includes(mask.code)));
  const outlines = [
    ...masks.map((mask, at) => ({
      ...mask,
      text: picture.masks[mask.code],
      at: at + 1,
      dashed: mask.dashed || isReplaced(mask),
      tag: masks.length > 3 && at + 1,
    })),
    ...(picture.draft && view.network && !isReplaced() ? [{ ...DRAFT, text: picture.draft, at: 0 }] : []),
    ...drawings.map((row) => ({ ...drawingStyle(review, row), text: row.outline })),
  ];
  const subject = editor.subject;
  return outlines
    .filter(({ code }) => !review.hidden.has(code))
    .map((each) => {
      const isSubject = each.text === subject.outline && (each.at ?? subject.at) === subject.at;
      const faint = !isSubject && (selected > 0 || isReplaced());
      return {
        ...each,
        ...picture.shapeOf(each.text),
        bold: isSubject && selected > 0 && editor.tool === "move",
        faint,
      };
    });
}

function scoreTexts(scores) {
  return scores.map(([name, value]) => `${SCORE_NAMES[name] ?? name}\u00a0${value.toFixed(2)}`);
}

function drawPanel(review) {
  const { page, image, picture, masks, decisions, view, targets } = review;
  byId("panel").style.visibility = image ? "" : "hidden";
  if (!image) return;
  const verdicts = verdictsOn(image, decisions);
  const areaText = (outline) => {
    const area = outline && picture?.shapeOf(outline).area;
    return area ? `${Number((100 * area).toPrecision(2))}% of the image` : area === 0 && "empty";
  };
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
    const { decision, outline } = decisions.own(targets[at]);
    const keep = outline ? "Done" : image.draft && !masks.length ? "Accept" : masks.length ? "Keep" : "Done";
    const button = (choice) =>
      element(
        "button",
        {
          className: choice,
          "aria-pressed": choice === (outline ? "keep" : decision),
          onclick: alone(() => review.click(at, decision === choice && !review.settling ? "" : choice)),
        },
        choice === "keep" ? keep : capitalized(choice),
        ...(at ? [] : [" ", element("kbd", {}, choice[0].toUpperCase())]),
      );
    return element("div", { className: "choices" }, ...page.table.choices.map(button));
  };
  /** Whose decision it is. One's own shows on the buttons, and gets a line only where that says more. */
  const opinion = (at, row) => {
    const stands = verdicts.some(({ rows }) => rows.includes(row));
    const isAlone = !decisions.on(image).some((each) => each.reviewer && each.decision);
    if (!row.note && (!row.decision || (isAlone && !row.outline))) return null;
    const dot = row.outline && element("span", { className: "dot" });
    if (dot) dot.style.background = drawingStyle(review, row).color;
    const choose = alone(() => review.take(at, row));
    const canTake = row.decision && !isAlone && (row.reviewer || verdicts.some(({ conflict }) => conflict));
    return element(
      "div",
      { className: `opinion ${stands || !row.decision ? "" : "overruled"}` },
      dot,
      element(
        "span",
        {},
        `${row.reviewer || "You"}: `,
        row.decision && element("b", { className: `verdict ${decidedAs(row)}` }, decidedAs(row)),
        row.note && ` “${row.note}”`,
      ),
      canTake && element("button", { title: "Make this the decision that stands", onclick: choose }, "Take"),
    );
  };
  const card = (at, ...children) => {
    const rows = decisions
      .on(image)
      .filter((row) => (at ? row.mask && row.masks.includes(masks[at - 1].code) : !row.mask));
    const disputed = verdicts.some(({ mask, conflict }) => conflict && mask?.code === masks[at - 1]?.code);
    const properties = {
      className: `target ${at ? "mask" : "whole"} ${disputed ? "disputed" : ""}`,
      "aria-current": at === review.selected || null,
    };
    rows.sort((a, b) => a.reviewer.localeCompare(b.reviewer));
    return element(
      "div",
      { ...properties, onclick: () => review.select(at) },
      ...children,
      ...rows.map((row) => opinion(at, row)),
    );
  };
  const title = (...children) => element("div", { className: "title" }, ...children);
  const outlineOf = (mask) => picture?.masks[mask.code];
  const repeated = (index) => {
    const own = outlineOf(masks[index]);
    const first =
      own?.includes("z") && masks.slice(0, index).findIndex((mask) => outlineOf(mask) === own) + 1;
    return first && `the same as ${first}`; // it hides that outline
  };
  const maskCard = (mask, index) =>
    card(
      index + 1,
      title(
        swatch(mask, String(index + 1), "this outline", !review.hidden.has(mask.code), () =>
          review.toggleMask(index),
        ),
        element("b", { title: view.blind ? null : listed([mask.annotator, mask.name]) }, mask.label),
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
  const useDraft = alone(() =>
    review.take(0, { decision: "draw", outline: picture.draft, origin: "accepted_draft" }),
  );
  const draftCard = () =>
    element(
      "div",
      { className: "target network", onclick: () => review.toggle("network") },
      title(
        swatch(DRAFT, "M", "the network's draft", view.network, () => review.toggle("network")),
        element("b", {}, "Network's draft"),
        masks.length
          ? element("button", { title: "Replace the masks by the draft", onclick: useDraft }, "Take")
          : about(areaText(picture.draft)),
      ),
    );

  byId("image-id").textContent = image.id;
  byId("facts").textContent = listed([
    masks.length ? counted(masks.length, "mask") : "No mask yet",
    ...(view.blind ? [] : scoreTexts(image.scores)),
  ]);
  byId("targets").replaceChildren(
    card(0, title(element("b", {}, masks.length ? "Whole image" : "Outline")), choices(0)),
    ...masks.map(maskCard),
    ...(picture?.draft ? [draftCard()] : []),
  );
  byId("conflict").hidden = !verdicts.some(({ conflict }) => conflict);
  byId("note-title").textContent =
    `Note on ${review.selected ? masks[review.selected - 1].label : "the image"}`;
  const { note } = decisions.own(targets[review.selected]);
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
