// What stands of all reviewers' rows. These are the rules of data/decisions/verdicts.py, and one set of files tests both.

const stamp = (row) => `${row.decision}@${row.date}`;
const sameChoice = (first, second) => first.decision === second.decision && first.outline === second.outline;
const accepted = (outline) => ({ decision: "draw", outline, origin: "accepted_draft" });
const knownVerdicts = new WeakMap();

/** For each mask of the image, or once for an image that has none: {mask, rows, conflict}. */
function verdictsOn(image, decisions) {
  const rows = decisions.on(image);
  if (!knownVerdicts.has(rows)) {
    const on = (mask) => rows.filter((row) => row.decision && (!mask || row.masks.includes(mask.code)));
    const verdicts = (image.masks.length ? image.masks : [null]).map((mask) => standing(on(mask), mask));
    knownVerdicts.set(rows, verdicts);
  }
  return knownVerdicts.get(rows);
}

const isDisputed = (image, decisions) => verdictsOn(image, decisions).some(({ conflict }) => conflict);

function standing(cast, mask) {
  const reviewers = [...new Set(cast.map((row) => row.reviewer))];
  const counting = reviewers.flatMap((name) => countingOf(cast.filter((row) => row.reviewer === name)));
  const overruled = counting.flatMap((row) => row.overrules.split(" "));
  let rows = counting.filter((row) => !overruled.includes(stamp(row)));
  if (!rows.length) rows = counting;
  const drawn = rows.some((row) => row.outline);
  if (drawn) rows = rows.filter((row) => row.decision !== "redo"); // a drawing answers it
  const conflict = mask
    ? rows.some((row) => !sameChoice(row, rows[0]))
    : drawn && rows.some((row) => row.decision === "drop"); // it may get a first mask from everybody
  return { mask, rows, conflict };
}

/** Of one reviewer's rows on a mask: a drop of its image, else the mask's own row, else the image's. */
function countingOf(own) {
  const latest = (rows) => rows.filter((row) => !row.date || !rows.some((other) => other.date > row.date));
  const [onImage, onMask] = [own.filter((row) => !row.mask), own.filter((row) => row.mask)].map(latest);
  return onImage.some((row) => row.decision === "drop") || !onMask.length ? onImage : onMask;
}
