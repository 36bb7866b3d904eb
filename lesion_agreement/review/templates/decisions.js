// The rows of decisions.csv, one for each mask and reviewer, with undo, and which of them are not saved yet.
//
// Besides its cells a row has the `target` that it is about, its `image`'s id and the codes of the `masks` that
// it decides on. The `reviewer` of one's own rows is empty until they are saved, so one's name may change.

const MOST_UNDOS = 500;
const UNDECIDED = { decision: "", note: "", overrules: "", draft: "", origin: "", outline: "" };

const rowKey = ({ target, reviewer }) => `row ${JSON.stringify([target, reviewer])}`;
const keyed = (rows) => rows.map((row) => [rowKey(row), row]);
const removed = (rows) => rows.map((row) => [rowKey(row), null]);
const after = (date) => new Date(Math.max(Date.now(), (Date.parse(date) || 0) + 1)).toISOString();

/** A target is an image or one of its masks, with the cells by which this page names it. */
function makeTarget(image, mask) {
  const names = { image_id: image.id, mask: mask?.name ?? "", mask_digest: (mask ?? image).digest };
  const masks = (mask ? [mask] : image.masks).map(({ code }) => code);
  return { ...names, target: JSON.stringify(Object.values(names)), image: image.id, masks, reviewer: "" };
}

class Decisions {
  constructor(storage) {
    this.storage = storage;
    this.restore(new Map());
  }

  restore(stored) {
    this.rows = new Map();
    this.byImage = new Map();
    this.index(under("row ", stored));
    this.saved = stored.get("saved") ?? new Map(); // the rows of the last file
    this.filed = stored.get("filed") ?? new Map(); // for each own row that is in any file, its latest date there
    this.done = under("step ", stored).map(([, step]) => step); // keys come sorted
    this.undone = [];
  }

  differFrom(stored) {
    return differences(this.rows, new Map(under("row ", stored))) > 0;
  }

  own(target) {
    return this.rows.get(rowKey(target)) ?? UNDECIDED;
  }

  /** Everybody's rows on an image and its masks. The list is a new one whenever they change. */
  on(image) {
    return this.byImage.get(image.id) ?? [];
  }

  /** Changes one's own row. The changes of one `gesture`, such as typing a note, are one step. */
  set(target, change, gesture) {
    const [key, present] = [rowKey(target), this.own(target)];
    // A row that another kind of page wrote keeps its names, so that the new one is seen to replace it.
    const named = { ...present, ...target, ...(present.mask_digest === target.mask_digest && present) };
    const row = { ...named, ...change, date: after(this.filed.get(key) ?? present.date) };
    if (sameContent(row, present)) return;
    const last = gesture && gesture === this.gesture ? this.done.pop() : null;
    const before = last ? last.changes[0][1] : this.rows.get(key);
    this.perform({ changes: [[key, before, row.decision || row.note ? row : null]], target, id: last?.id });
    this.gesture = gesture;
  }

  /** Sets many rows in one step, by key. A row of null is removed. */
  setAll(rows) {
    if (rows.length) this.perform({ changes: rows.map(([key, row]) => [key, this.rows.get(key), row]) });
  }

  /** One's own rows become those of `name`, and somebody else goes on. */
  handOver(name) {
    const own = this.ownRows();
    const steps = this.done.splice(0).map(({ id }) => [id, null]);
    this.apply([...removed(own), ...keyed(own.map((row) => ({ ...row, reviewer: name })))], steps);
    [this.undone, this.filed] = [[], new Map()];
  }

  /** Withdraws what was saved under one's former name, or one would count as two reviewers. */
  disown(name) {
    const filed = this.ownRows().filter((row) => this.filed.has(rowKey(row)));
    const withdrawn = filed.map((row) => ({ ...row, ...UNDECIDED, reviewer: name, date: after(row.date) }));
    const renewed = filed.map((row, at) => ({ ...row, date: after(withdrawn[at].date) }));
    this.apply(keyed([...withdrawn, ...renewed]));
    this.filed = new Map();
  }

  /** The rows of `name` become one's own, unless one has decided later. */
  adopt(name) {
    const theirs = [...this.rows.values()].filter((row) => row.reviewer === name);
    const own = keyed(theirs.map((row) => ({ ...row, reviewer: "" })));
    this.setAll([...removed(theirs), ...own.filter(([key, row]) => !(this.rows.get(key)?.date > row.date))]);
    this.markFiled(own, this.saved);
  }

  ownRows() {
    return [...this.rows.values()].filter((row) => !row.reviewer);
  }

  undo() {
    const step = this.done.pop();
    if (!step) return null;
    this.undone.push(step);
    this.gesture = null;
    const rows = step.changes.map(([key, before]) => [key, this.outdating(step, key, before)]);
    this.apply(rows, [[step.id, null]]);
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

  /** These rows are in a file. Only if it lacks none of the page's is the work saved. */
  markFiled(rows, saved = differences(this.rows, rows) ? this.saved : new Map(rows)) {
    for (const [key, row] of rows) {
      if (!row.reviewer && !(this.filed.get(key) > row.date)) this.filed.set(key, row.date);
    }
    this.saved = saved;
    this.storage.write(Object.entries({ saved, filed: this.filed }));
  }

  /** The row that a step of one's own leaves. To replace or withdraw what a file holds, it must be later. */
  outdating({ target }, key, row = null) {
    const filed = this.filed.get(key);
    if (!target || filed === undefined || row?.date >= filed) return row;
    return { ...(row ?? { ...this.rows.get(key), ...UNDECIDED }), date: after(filed) };
  }

  perform(step, undone = []) {
    step.id ??= Math.max(Date.now(), (this.done.at(-1)?.id ?? 0) + 1);
    [this.undone, this.gesture] = [undone, null];
    this.done.push(step);
    const forgotten = this.done.splice(0, this.done.length - MOST_UNDOS).map(({ id }) => [id, null]);
    const rows = step.changes.map(([key, , row]) => [key, this.outdating(step, key, row)]);
    this.apply(rows, [[step.id, step], ...forgotten]);
  }

  apply(rows, steps = []) {
    this.index(rows);
    this.storage.write([...rows, ...steps.map(([id, step]) => [`step ${id}`, step])]);
  }

  index(rows) {
    for (const [key, row] of rows) {
      const before = this.rows.get(key);
      row ? this.rows.set(key, row) : this.rows.delete(key);
      const id = (row ?? before)?.image;
      const others = this.on({ id }).filter((each) => each !== before);
      if (id) this.byImage.set(id, others.concat(row ?? []));
    }
  }
}

function under(prefix, stored) {
  return [...stored].filter(([key]) => key.startsWith(prefix));
}

function differences(first, second) {
  const differs = (a, b) => a !== b && !(a?.date === b?.date && sameContent(a, b));
  const keys = new Set([...first.keys(), ...second.keys()]);
  return [...keys].filter((key) => differs(first.get(key), second.get(key))).length;
}

function sameContent(first, second) {
  return ["decision", "note", "overrules", "outline"].every((name) => first?.[name] === second?.[name]);
}
