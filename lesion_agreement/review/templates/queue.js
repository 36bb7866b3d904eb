// The list of images and its filters. Only the rows in sight exist.

const ROW_HEIGHT = 28; // as in review.css
const DECIDED = { keep: "keep", drop: "drop", redo: "redo", draw: "drawn", accept: "accepted" };

const decidedAs = (row) => DECIDED[row.outline && row.origin === "accepted_draft" ? "accept" : row.decision];

class Queue {
  constructor(review) {
    const [{ page, decisions }, onFilter] = [review, () => review.filter()];
    Object.assign(this, { review, page, decisions, images: page.images });
    const { compare } = new Intl.Collator("en", { numeric: true });
    const filter = (label, values, valuesOf, revealing = true) => {
      const sorted = values ?? [...new Set(page.images.flatMap(valuesOf))].sort(compare);
      const options = ["all", ...sorted].map((value) => element("option", `${label}: ${value || "unknown"}`));
      const select = element("select", { "aria-label": label, onchange: onFilter }, options);
      const chosen = () => sorted[select.selectedIndex - 1];
      const passes = (image) => !select.selectedIndex || valuesOf(image).includes(chosen());
      return sorted.length > 1 ? [{ select, chosen, passes, revealing }] : [];
    };
    const states = ["undecided", "not decided by me", "conflict", ...Object.values(DECIDED), "with a note"];
    const annotators = filter("Annotator", null, ({ masks }) => masks.map((mask) => mask.annotator ?? ""));
    const usual = [...filter("Decision", states, (image) => this.states(image), false), ...annotators];
    [this.byAnnotator] = annotators;
    // Metadata in a blind file was asked for by name.
    const further = page.metadata.flatMap((name, at) =>
      filter(name, null, (image) => [image.metadata[at]], !page.blind),
    );
    this.filters = [...usual, ...further];
    byId("search").after(...usual.map(({ select }) => select));
    byId("more-filters").append(...further.map(({ select }) => select));
    byId("search").oninput = onFilter;
    byId("queue").onscroll = () => this.drawRows();
    new ResizeObserver(() => this.drawRows()).observe(byId("queue"));
  }

  /** Whether the filter on annotators leaves this mask. */
  isAbout(mask) {
    const annotator = this.byAnnotator?.chosen();
    return annotator === undefined || mask?.annotator === annotator;
  }

  /** What the image's masks are in the words of the filter. With an annotator chosen, only theirs count. */
  states(image) {
    const verdicts = verdictsOn(image, this.decisions).filter(({ mask }) => this.isAbout(mask));
    const states = verdicts.flatMap(({ mask, rows, conflict }) => {
      const cast = this.decisions.on(image).filter((row) => !mask || row.masks.includes(mask.code));
      return [
        ...(conflict ? ["conflict"] : rows.length ? rows.map(decidedAs) : ["undecided"]),
        ...(cast.some((row) => row.decision && !row.reviewer) ? [] : ["not decided by me"]),
        ...(cast.some((row) => row.note) ? ["with a note"] : []),
      ];
    });
    return [...new Set(states)];
  }

  /** The list then stays as it is until a filter changes, so that one can go back to what one decided. */
  filter(blind) {
    for (const { select, revealing } of this.filters) {
      select.hidden = blind && revealing;
      if (select.hidden) select.selectedIndex = 0;
      select.classList.toggle("active", select.selectedIndex > 0);
    }
    byId("more-filters").hidden = !byId("more-filters").querySelector("select:not([hidden])");
    byId("more-filters").open ||= Boolean(byId("more-filters").querySelector(".active"));
    const wanted = byId("search").value.trim().toLowerCase();
    this.images = this.page.images.filter(
      (image) => image.id.toLowerCase().includes(wanted) && this.filters.every(({ passes }) => passes(image)),
    );
    const all = counted(this.page.images.length, "image");
    byId("matching").textContent =
      this.images.length < this.page.images.length ? `${this.images.length} of ${all}` : all;
    byId("rows").style.height = `${this.images.length * ROW_HEIGHT}px`;
  }

  /** The texts of the filters' options. */
  get chosen() {
    return this.filters.map(({ select }) => select.value);
  }

  choose(texts, blind) {
    byId("search").value = "";
    for (const { select } of this.filters) {
      const at = [...select.options].findIndex(({ value }) => texts.includes(value));
      select.selectedIndex = Math.max(0, at);
    }
    this.filter(blind);
  }

  show(current) {
    const list = byId("queue");
    if (current !== this.current || this.images !== this.scrolledIn) {
      const top = this.images.indexOf(current) * ROW_HEIGHT;
      list.scrollTop = clamp(list.scrollTop, top + 3 * ROW_HEIGHT - list.clientHeight, top - 2 * ROW_HEIGHT);
    }
    [this.current, this.scrolledIn] = [current, this.images];
    this.drawRows();
  }

  drawRows() {
    const { scrollTop, clientHeight } = byId("queue");
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - 10);
    const rows = this.images.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 20).map((image) => {
      const states = this.states(image);
      const decided = Object.values(DECIDED).filter((state) => states.includes(state));
      const verdicts = states.includes("conflict") ? ["conflict"] : decided;
      return element(
        "div.row",
        {
          title: image.id,
          "aria-current": image === this.current || null,
          onclick: () => this.review.go(image),
        },
        [element("span.rank", `${image.rank}`), element("span.cut", image.id)],
        verdicts.map((state) => element(`span.verdict.${state}`, state)),
      );
    });
    byId("rows").style.paddingTop = `${first * ROW_HEIGHT}px`;
    byId("rows").replaceChildren(...rows);
  }
}
