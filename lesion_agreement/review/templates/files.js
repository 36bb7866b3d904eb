// Who the reviewer is, and the files that they save and load.

class Files {
  constructor(review) {
    this.review = review;
  }

  /** Rows are always signed, or two who gave no name would pass for one. */
  restore(stored) {
    this.standIn = stored.get("standIn") ?? `Reviewer ${Math.random().toString(36).slice(2, 6)}`;
    this.typed = byId("reviewer").value = stored.get("reviewer") ?? this.review.page.reviewer;
    if (!stored.has("standIn")) this.review.storage.write([["standIn", this.standIn]]);
  }

  get name() {
    return this.typed || this.standIn;
  }

  /** Takes the name that was typed. It may be a better spelling, or the next person at this computer. */
  async sign() {
    const { decisions, storage } = this.review;
    const [typed, former] = [byId("reviewer").value.trim(), this.name];
    if (typed === this.typed || byId("renaming").open) return;
    const count = decisions.ownRows().length;
    const answer = this.typed && count ? await askIfSame(former, count) : "same";
    if (!answer) return (byId("reviewer").value = this.typed);
    answer === "same" ? decisions.disown(former) : decisions.handOver(former);
    this.typed = typed;
    decisions.adopt(this.name);
    storage.write([["reviewer", typed]]);
    this.review.draw();
  }

  async save() {
    const { review } = this;
    const { page, decisions } = review;
    await this.sign();
    if (byId("renaming").open) return;
    download(page.table.name, decisionsCsv(page, [...decisions.rows.values()], this.name));
    decisions.markFiled(decisions.rows);
    const signed = this.typed ? "" : ` You gave no name, so yours are signed ${this.name}.`;
    review.hint(`${page.table.name} is among your downloads, with all that this page holds.${signed}`);
    review.draw();
  }

  async load(files) {
    const { review } = this;
    const { page, decisions } = review;
    const [rows, changes] = [new Map(), new Map()];
    for (const file of files) {
      try {
        const loaded = readDecisions(page, decodeText(await file.arrayBuffer()));
        merge(loaded, file.name, this.name, decisions.rows, { rows, changes });
      } catch (error) {
        const cause = error instanceof BadTable ? error.message : `it cannot be read (${error.message}).`;
        return review.tell(`Nothing was loaded. ${file.name}: ${cause}`, { warning: true });
      }
    }
    const replaces = ([key, row]) => decisions.rows.has(key) && !sameContent(row, decisions.rows.get(key));
    const updated = [...changes].filter(replaces).length;
    decisions.setAll([...changes]);
    decisions.markFiled(rows, files.length > 1 ? decisions.saved : undefined);
    review.filter();
    const spoken = [...rows.values()].filter((row) => row.decision || row.note);
    this.report(spoken, updated);
  }

  report(rows, updated) {
    const { review } = this;
    const some = (names) => [...new Set(names)].join(", ").replace(/^(.{120}[^,]*),.*/, "$1, …");
    const [conflicts, reviewers] = [review.conflicts, new Set(rows.map((row) => row.reviewer))];
    const unfitting = rows.filter((row) => row.isUnfitting);
    const older = rows.filter((row) => review.decisions.rows.get(rowKey(row)).date > row.date).length;
    const foreign = rows.filter((row) => !row.image).length - unfitting.length;
    const sentences = [
      `Loaded ${counted(rows.length, "row")} of ${some([...reviewers].map((name) => name || "yours")) || "nobody"}.`,
      updated && `${updated} replaced an earlier row of the same reviewer; Undo brings that back.`,
      older && `${older} are older than what their reviewer has done here since, which stays.`,
      conflicts.length && `The reviewers disagree on ${some(conflicts.map(({ id }) => id))}.`,
      foreign && `On other images: ${foreign}.`,
      unfitting.length &&
        `On masks that have changed or cannot be told here: ${some(unfitting.map((row) => row.image_id))}.`,
      (foreign || unfitting.length) && "Those are not shown, but are saved with the rest.",
    ];
    const [only] = reviewers;
    const claim = () => ((byId("reviewer").value = only), this.sign());
    const action = reviewers.size === 1 && only && !this.typed ? ["These are mine", claim] : [];
    const warning = conflicts.length + unfitting.length > 0;
    review.tell(sentences.filter(Boolean).join(" "), { warning, action });
  }
}

/** A promise of "same" or "other", or of "" if the question was dismissed. */
function askIfSame(former, count) {
  byId("renaming-text").textContent = `${former} has made ${counted(count, "decision")} here. Is that you?`;
  const dialog = update("renaming", { returnValue: "" });
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue)));
}
