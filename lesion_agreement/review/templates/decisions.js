// The rows of decisions.csv, with undo, and which of them are not saved yet.

const MOST_UNDOS = 500;

const rowKey = (imageId, maskName) => `row ${JSON.stringify([imageId, maskName])}`;

/** A target is an image or a mask: {key, image_id, mask, mask_digest}. */
function makeTarget(image_id, mask, mask_digest) {
  return { key: rowKey(image_id, mask), image_id, mask, mask_digest };
}

class Decisions {
  constructor(storage) {
    this.storage = storage;
    this.restore(new Map());
  }

  restore(stored) {
    this.rows = new Map(under("row ", stored));
    this.saved = stored.get("saved") ?? new Map();
    this.done = under("step ", stored).map(([, step]) => step); // keys come sorted
    this.undone = [];
  }

  differFrom(stored) {
    return differences(this.rows, new Map(under("row ", stored))) > 0;
  }

  of(target) {
    return this.rows.get(target.key) ?? { decision: "", note: "" };
  }

  /** Changes a target's decision or note. All that is typed into one note is one step. */
  set(target, change, reviewer, place) {
    const { key, ...names } = target;
    const row = { ...this.of(target), ...names, ...change, reviewer, loaded: false };
    const last = this.done.at(-1);
    const typing = "note" in change && last?.noteOf === key;
    if (!typing && sameRow(row, this.of(target))) return;
    const changes = [
      [key, typing ? last.changes[0][1] : this.rows.get(key), row.decision || row.note ? row : null],
    ];
    if (typing) this.done.pop();
    this.perform({ changes, place, noteOf: "note" in change ? key : null, id: typing ? last.id : null });
  }

  /** Sets many rows in one step, by key. A row of null is removed. */
  setAll(rows) {
    if (rows.length) this.perform({ changes: rows.map(([key, row]) => [key, this.rows.get(key), row]) });
  }

  /** Rows that were decided before the reviewer gave a name get it. */
  signed(reviewer) {
    return [...this.rows].map(([key, row]) => [key, row.reviewer || row.loaded ? row : { ...row, reviewer }]);
  }

  undo() {
    const step = this.done.pop();
    if (!step) return null;
    this.undone.push(step);
    this.apply(
      step.changes.map(([key, before]) => [key, before ?? null]),
      [[step.id, null]],
    );
    return step;
  }

  redo() {
    const step = this.undone.pop();
    if (step) this.perform(step, this.undone);
    return step;
  }

  unsaved() {
    return differences(this.rows, this.saved);
  }

  /** These rows are in a file. */
  markSaved(rows) {
    this.saved = new Map(rows);
    this.storage.write([["saved", this.saved]]);
  }

  perform(step, undone = []) {
    step.id ??= Math.max(Date.now(), (this.done.at(-1)?.id ?? 0) + 1);
    this.undone = undone;
    this.done.push(step);
    const forgotten = this.done.splice(0, this.done.length - MOST_UNDOS).map(({ id }) => [id, null]);
    this.apply(
      step.changes.map(([key, , after]) => [key, after]),
      [[step.id, step], ...forgotten],
    );
  }

  apply(rows, steps) {
    for (const [key, row] of rows) row ? this.rows.set(key, row) : this.rows.delete(key);
    this.storage.write([...rows, ...steps.map(([id, step]) => [`step ${id}`, step])]);
  }
}

function under(prefix, stored) {
  return [...stored].filter(([key]) => key.startsWith(prefix));
}

function differences(first, second) {
  const keys = new Set([...first.keys(), ...second.keys()]);
  return [...keys].filter((key) => !sameRow(first.get(key), second.get(key))).length;
}

function sameRow(first, second) {
  return first?.decision === second?.decision && first?.note === second?.note;
}
