// CSV in which text stays text, also in a spreadsheet. The counterpart of io/spreadsheets.py.

class BadTable extends Error {}

const HEAD_ROWS = 50; // the header may follow this many rows of titles and notes
const FORMULA = /^'*\s*[=+\-@\t\r]/;

/** With a byte-order mark, without which a spreadsheet garbles accents. */
function writeCsv(rows) {
  const cell = (text) => {
    const safe = FORMULA.test(text) ? `'${text}` : text;
    return /[",;|\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  return "\ufeff" + rows.map((row) => row.map(cell).join(",") + "\r\n").join("");
}

/** Yields each row as {line, cells}. The text starts on `line`. */
function* csvRecords(text, separator, line) {
  const forms = `"([^"]*(?:""[^"]*)*)"|(?![" ])([^${separator}\n]*)`; // of a cell, with quotes and without
  const [next, cells] = [new RegExp(` *(?:${forms})([${separator}\n]|$)`, "y"), []];
  for (;;) {
    const found = next.exec(text);
    if (!found) throw new BadTable(`line ${line} has a broken quote.`);
    const [all, quoted, bare, end] = found;
    const cell = (bare ?? quoted.replaceAll('""', '"')).trim();
    cells.push(cell[0] === "'" && FORMULA.test(cell) ? cell.slice(1) : cell);
    if (end !== separator) yield { line, cells: cells.splice(0) };
    if (!end) return;
    line += all.split("\n").length - 1;
  }
}

const bareName = (name) => name.toLowerCase().replace(/[-_\s]/g, "");

/** The rows under the header, each as its `line` and its `record`, whose keys are bare names. */
function readCsv(text, columns, required) {
  const lines = text.split(/\r\n?|\n/);
  for (const [above, candidate] of lines.slice(0, HEAD_ROWS).entries()) {
    if (!required.every((name) => bareName(candidate).includes(bareName(name)))) continue;
    for (const separator of ",;\t|") {
      const records = csvRecords(lines.slice(above).join("\n"), separator, above + 1);
      const header = headerIn(records);
      if (!required.every((name) => header.includes(bareName(name)))) continue;
      const twice = columns.find((name) => header.filter((each) => each === bareName(name)).length > 1);
      if (twice) throw new BadTable(`it has several columns named ${twice}. Keep one.`);
      return [...records]
        .filter(({ cells }) => cells.some(Boolean) && cells.map(bareName).join() !== header.join())
        .map(({ line, cells }) => {
          if (cells.slice(header.length).some(Boolean)) {
            throw new BadTable(`line ${line} has ${cells.length} cells under ${header.length} columns.`);
          }
          return { line, record: Object.fromEntries(header.map((name, at) => [name, cells[at] ?? ""])) };
        });
    }
  }
  throw new BadTable(`it is no CSV file with the columns ${required.join(", ")}. Save a workbook as CSV.`);
}

/** The names in the first record. Under a wrong separator, its quotes may seem broken. */
function headerIn(records) {
  try {
    return records.next().value.cells.map(bareName);
  } catch {
    return [];
  }
}

/** In the encodings in which Excel saves. */
function decodeText(buffer) {
  const marked = { "255,254": "utf-16le", "254,255": "utf-16be" }[new Uint8Array(buffer).subarray(0, 2)];
  try {
    return new TextDecoder(marked ?? "utf-8", { fatal: true }).decode(buffer);
  } catch {
    return new TextDecoder("windows-1252").decode(buffer);
  }
}
