// Saving and loading decisions.csv. Its columns and choices come from data/decisions/table.py.

/** In the queue's order; after them the rows of other pages' images that were loaded. */
function decisionsCsv(page, rows) {
  const order = new Map(page.images.flatMap((image) => image.targets).map((target, at) => [target.key, at]));
  const place = ([key]) => order.get(key) ?? order.size;
  const { columns, version } = page.table;
  const cells = (row) =>
    columns.map((name) => (name === "format_version" ? String(version) : (row[name] ?? "").trim()));
  return writeCsv([columns, ...rows.sort((a, b) => place(a) - place(b)).map(([, row]) => cells(row))]);
}

/** A file's rows by key, and the images whose rows fit no mask as it is here. Throws BadTable. */
function readDecisions(page, text) {
  const { columns, required, choices, version } = page.table;
  // A row from a page with names, or with codes, finds its image in the other kind of page too.
  const namesOf = (image) => [
    image.id,
    image.code,
    ...image.masks.filter((mask) => mask.telling).map((mask) => mask.digest),
  ];
  const images = new Map(page.images.flatMap((image) => namesOf(image).map((name) => [name, image])));
  const [rows, lines, unfitting] = [new Map(), new Map(), []];
  let foreign = 0;
  for (const { line, format_version, ...row } of readCsv(text, columns, required)) {
    if (parseInt(format_version) > version)
      throw new BadTable("a later release of lesion_agreement wrote it.");
    if (row.decision && !choices.includes(row.decision.toLowerCase())) {
      throw new BadTable(`line ${line} has the decision "${row.decision}". Write ${choices.join(", ")}.`);
    }
    if (!row.decision && !row.note) continue;
    if (!row.image_id) throw new BadTable(`line ${line} names no image.`);
    const image = [row.image_id, ...row.mask_digest.split(" ")].map((name) => images.get(name)).find(Boolean);
    const target = image ? targetOf(row, image) : makeTarget(row.image_id, row.mask, row.mask_digest);
    if (!target) {
      unfitting.push(row.image_id);
      continue;
    }
    const { key, ...names } = target;
    const decision = row.decision.toLowerCase();
    const earlier = rows.get(key)?.decision;
    if (earlier && decision && earlier !== decision) {
      throw new BadTable(`lines ${lines.get(key)} and ${line} disagree about ${row.image_id}. Keep one.`);
    }
    if (rows.has(key) && (earlier || !decision)) continue;
    rows.set(key, { ...row, ...names, decision, loaded: true });
    lines.set(key, line);
    foreign += !image;
  }
  return { rows, unfitting, foreign };
}

function targetOf(row, image) {
  const digest = row.mask_digest.toLowerCase();
  const unchanged = (target) => !digest || target.mask_digest === digest;
  if (!row.mask) return unchanged(image.targets[0]) ? image.targets[0] : null;
  const name = `/${row.mask.replaceAll("\\", "/")}`;
  const named = image.masks.filter((mask) => mask.code === row.mask || `/${mask.name}`.endsWith(name));
  // A page with codes knows no names, and a file may have been renamed.
  const meant = named.length || !digest ? named : image.masks;
  const fitting = meant.map((mask) => mask.target).filter(unchanged);
  return fitting.length === 1 ? fitting[0] : null;
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  element("a", { href, download: name }).click();
}
