// Which outlines are shown, and in which colours.

// Colours that skin does not have, the most distinct first.
const COLORS = `#00e6ff #ffeb00 #5c7cff #00d648 #ff3ce6 #ff9500 #b6ff7a #b980ff
  #00a99d #ff4d5e #a8d4ff #c8f000 #0099ff #5dffc8 #ffa8f0 #5fa33b`.split(/\s+/);
const DRAFT = { color: "#ffffff", dashed: true };
const OWN_COLOR = "#00ff8c";

/** Beyond the list, steps by the golden angle never return to a hue. */
const colorOf = (at) => COLORS[at] ?? `hsl(${70 + ((at * 137.5) % 260)} 100% ${38 + 22 * (at % 3)}%)`;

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
function drawingColor({ decisions, image, masks }, row) {
  const others = decisions.on(image).filter((each) => each.outline && each.reviewer);
  const free = COLORS.filter((color) => !masks.some((mask) => mask.color === color));
  return row.reviewer ? (free[others.indexOf(row)] ?? colorOf(100 + others.indexOf(row))) : OWN_COLOR;
}

/** The masks, the draft until it is taken or replaced, one's own drawings, and colleagues' that stand. */
function shownOutlines(review) {
  const { image, picture, view, masks, decisions, selected } = review;
  if (!picture || !view.outlines) return [];
  const outlines = [];
  const add = (text, style, isBold) => {
    const faint = (selected > 0 && !isBold) || style.isReplaced;
    outlines.push({ ...style, ...picture.shapeOf(text), bold: isBold && !faint, faint });
  };
  const drawn = (target) => Boolean(decisions.own(target).outline);
  masks.forEach((mask, at) => {
    const isReplaced = drawn(mask.target) || drawn(image.targets[0]);
    const style = { ...mask, isReplaced, dashed: mask.dashed || isReplaced };
    if (!review.hidden.has(mask.code)) add(picture.masks[mask.code], style, selected === at + 1);
  });
  if (picture.draft && view.network && !drawn(image.targets[0])) add(picture.draft, DRAFT, false);
  const standing = verdictsOn(image, decisions).flatMap(({ rows }) => rows);
  for (const row of decisions.on(image)) {
    if (!row.outline || (row.reviewer && !standing.includes(row))) continue;
    add(row.outline, { color: drawingColor(review, row) }, row.target === review.targets[selected].target);
  }
  return outlines;
}
