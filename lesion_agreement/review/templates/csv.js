// CSV in which text stays text, also in a spreadsheet. The counterpart of io/spreadsheets.py.

class BadTable extends Error {}

const FORMULA = /^'*\s*[=+\-@\t\r]/;

/** With a byte-order mark, without which a spreadsheet garbles accents. */
function writeCsv(rows) {
  const cell = (text) => {
    const safe = FORMULA.test(text) ? `'${text}` : text;
    return /[",;|\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  return "\ufeff" + rows.map((row) => row.map(cell).join(",") + "\r\n").join("");
}

/** Yields each row as {line, cells}. */
function* csvRecords(text, separator) {
  const next = new RegExp(
    ` *(?:"([^"]*(?:""[^"]*)*)" *|(?![" ])([^${separator}\n]*))([${separator}\n]|$)`,
    "y",
  );
  let [line, cells] = [1, []];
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

/** The rows under the first line that names all `required` columns, each with its `line` and `columns`. */
function readCsv(text, columns, required) {
  const bare = (name) => name.toLowerCase().replace(/[-_\s"]/g, "");
  const lines = text.split(/\r\n?|\n/);
  for (const [above, candidate] of lines.entries()) {
    for (const separator of ",;\t|") {
      const header = candidate.split(separator).map(bare);
      if (!required.every((name) => header.includes(bare(name)))) continue;
      const body = "\n".repeat(above + 1) + lines.slice(above + 1).join("\n");
      return [...csvRecords(body, separator)]
        .filter(({ cells }) => cells.some(Boolean) && cells.map(bare).join() !== header.join())
        .map(({ line, cells }) => {
          if (cells.slice(header.length).some(Boolean)) {
            throw new BadTable(`line ${line} has ${cells.length} cells under ${header.length} columns.`);
          }
          return {
            line,
            ...Object.fromEntries(columns.map((name) => [name, cells[header.indexOf(bare(name))] ?? ""])),
          };
        });
    }
  }
  throw new BadTable(`it is no CSV file with the columns ${required.join(", ")}.`);
}
