// Saving and loading decisions.csv. Its columns and what they may hold come from data/decisions/table.py.

/** In the queue's order; after them the rows of other pages that were loaded. */
function decisionsCsv(page, rows, reviewer) {
  const { columns, version, longestCell } = page.table;
  const order = new Map(page.images.flatMap((image) => image.targets).map(({ target }, at) => [target, at]));
  const place = (row) => order.get(row.target) ?? order.size;
  const signed = rows.map((row) => ({ ...row, reviewer: row.reviewer || reviewer, format_version: version }));
  const further = new Set();
  for (const row of signed) {
    row.outline.match(new RegExp(`\\S.{0,${longestCell - 1}}(?= |$)`, "g"))?.forEach((part, at) => {
      if (at) further.add(`outline_${at + 1}`);
      row[at ? `outline_${at + 1}` : "outline"] = part;
    });
  }
  signed.sort((a, b) => place(a) - place(b) || (a.reviewer > b.reviewer) - (a.reviewer < b.reviewer));
  const header = [...columns, ...further];
  return writeCsv([header, ...signed.map((row) => header.map((name) => `${row[name] ?? ""}`.trim()))]);
}

/** A file's rows, each with its place in this page if it has one. Throws BadTable. */
function readDecisions(page, text) {
  const { columns, required, version, cells, cellsOfADrawing, date } = page.table;
  const fits = (pattern, cell) => new RegExp(`^(?:${pattern})$`).test(cell);
  const findImage = imageFinder(page);
  return readCsv(text, columns, required).flatMap(({ line, record }) => {
    const row = Object.fromEntries(columns.map((name) => [name, record[bareName(name)] ?? ""]));
    if (parseInt(row.format_version) > version) throw new BadTable("a later release wrote it.");
    for (const name of ["decision", "mask_digest"]) row[name] = row[name].toLowerCase();
    row.date = fits(date, row.date) ? inUtc(row.date) : "";
    row.reviewer = row.reviewer.normalize();
    if (!row.decision && !(row.image_id && (row.note || row.date))) return [];
    const isDrawing = row.decision === "draw";
    const parts = Object.entries(record).filter(([name, cell]) => cell && /^outline\d*$/.test(name));
    row.outline = isDrawing ? parts.map(([, cell]) => cell).join(" ") : "";
    for (const [name, [pattern, wayOut]] of Object.entries({ ...cells, ...(isDrawing && cellsOfADrawing) })) {
      const shown = row[name] ? `'${row[name].slice(0, 40)}'` : "empty";
      if (!fits(pattern, row[name])) throw new BadTable(`line ${line}: ${name} is ${shown}. ${wayOut}`);
    }
    return [placed(row, findImage(row), page)];
  });
}

/** A time as this page writes it, so that times compare as text. A day stays as it is. */
function inUtc(date) {
  const time = new Date(date.replace(" ", "T").replace(/([+-]\d\d)(\d\d)$/, "$1:$2")).toJSON() ?? "";
  return time && !date.includes(":") ? date : time;
}

/** `P1` and `p1`, or `012`, `12` and `12.0`, are the same after a trip through a spreadsheet. */
function plain(cell) {
  const text = cell.normalize("NFKC").toLowerCase();
  if (/^\d+$/.test(text)) return text.replace(/^0+(?=\d)/, "");
  return /^\d+\.\d+(e\+?\d\d?)?$/.test(text) ? String(Number(text)) : text;
}

/** Finds a row's image by its id, code or file name, or by a mask that only this image has. */
function imageFinder(page) {
  const [exact, loose] = [new Map(), new Map()];
  for (const image of page.images) {
    const telling = image.masks.filter((mask) => mask.telling).map((mask) => mask.digest);
    for (const name of [image.id, image.code, ...telling]) exact.set(name, image);
    for (const name of new Set([image.id, image.code].map(plain)))
      loose.set(name, loose.has(name) ? null : image);
  }
  const stem = (name) => name.replace(/^.*[/\\]|\.[a-z]{3,4}$/gi, "");
  return ({ image_id: id, mask_digest }) => {
    const digest = mask_digest.split(/\s+/).find((each) => exact.has(each));
    return exact.get(id) ?? loose.get(plain(id)) ?? exact.get(digest) ?? loose.get(plain(stem(id)));
  };
}

/** The row with its `target`, `image` and `masks`. One that fits nothing here has only a target of its own. */
function placed(row, image, page) {
  const apart = { ...row, target: JSON.stringify([plain(row.image_id), row.mask, row.mask_digest, "apart"]) };
  if (!image) return apart;
  const digests = row.mask_digest.split(/\s+/).filter(Boolean);
  const seen = image.masks.filter((mask) => !digests.length || digests.includes(mask.digest));
  let [masks, target] = [seen, null];
  if (row.mask) {
    const named = masksNamed(row.mask, seen, page.names);
    if (named.length || !digests.length) masks = digests.length || named.length === 1 ? named : [];
    if (masks.length === 1) target = masks[0].target;
  } else if (row.mask_digest === image.digest || (!digests.length && !row.outline)) {
    target = image.targets[0];
  } else if (!digests.length) {
    masks = []; // a first mask replaces none
  } else if (row.decision === "drop" && digests.every((digest) => image.digest.includes(digest))) {
    masks = image.masks; // also those that a filter hid from the reviewer
  }
  if (!target && !masks.length) return { ...apart, isUnfitting: true };
  return { ...row, target: (target ?? apart).target, image: image.id, masks: masks.map(({ code }) => code) };
}

/** By name or code; else by annotator, or the end of the path with or without extension and `#annotator`. */
function masksNamed(name, masks, hasRealNames) {
  const exact = masks.filter((mask) => name === mask.name || name === mask.code);
  const parts = (path) => `/${plain(path)}`.replace(/[/\\](\.{0,2}[/\\])*/g, "/");
  const fits = ({ name: own, annotator = "" }) => {
    const path = own.replace(/#[^/]*$/, "");
    const forms = [path, path.replace(/\.[^./]*$/, ""), `${path}#${annotator}`];
    return plain(name) === plain(annotator) || forms.some((form) => parts(form).endsWith(parts(name)));
  };
  return exact.length || !hasRealNames ? exact : masks.filter(fits);
}

/**
 * Adds a file's rows by key to `rows`, and those that are news to `changes`. Only a reviewer's later row replaces
 * their earlier one. Where the dates do not tell, both stay, and the second counts as another reviewer's.
 */
function merge(loaded, fileName, me, present, { rows, changes }) {
  for (const row of loaded) {
    const name = row.reviewer || `Unnamed (${fileName})`;
    for (let copy = 1; ; copy++) {
      const own = { ...row, reviewer: copy > 1 ? `${name} (${copy})` : name === me ? "" : name };
      const key = rowKey(own);
      const other = changes.get(key) ?? present.get(key);
      const isDated = row.reviewer && row.date && other?.date && row.date !== other.date;
      if (other && !isDated && !sameContent(own, other)) continue;
      if (!other || own.date > other.date) changes.set(key, own);
      rows.set(key, changes.get(key) ?? own);
      break;
    }
  }
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  element("a", { href, download: name }).click();
}
