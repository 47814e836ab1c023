// The source view's controls, and what they do to the sheet.
const ROWS_OF_LOOP = 6; // With fewer of the main loop in view, it is scrolled to.
const grouped = (n) => n.toLocaleString("en-US");
const lineCount = (n) => `${grouped(n)} line${n === 1 ? "" : "s"}`;

function button(name, label, title, onclick) {
  const made = element("button", name, label);
  if (title) Object.assign(made, { title, ariaLabel: title });
  return Object.assign(made, { type: "button", onclick });
}

function describeChanges({ counts, titles }) {
  const { changed, added, removed } = counts;
  if (!(changed + added + removed)) return titles ? "No differences" : "No lines changed";
  if (titles) return `${lineCount(changed + added + removed)} changed`;
  if (!(changed + added)) return `${lineCount(removed)} removed`;
  return `${lineCount(changed + added)} changed${removed ? `, ${grouped(removed)} removed` : ""}`;
}

class View {
  // `onPick` gets the lines of source behind a line that is clicked.
  constructor(el, onPick) {
    const stepper = (name, [back, on], step) => [
      button(`previous-${name}`, back, `Previous ${name}`, () => step(-1)),
      button(`next-${name}`, on, `Next ${name}`, () => step(1)),
    ];
    this.query = Object.assign(element("input", "search"), {
      type: "search",
      placeholder: "Search",
      ariaLabel: "Search the source",
      spellcheck: false,
      oninput: () => this.find(),
    });
    this.matchCount = Object.assign(element("span", "matches"), { ariaLive: "polite" });
    this.matchSteps = stepper("match", "‹›", (by) => this.stepMatch(by));
    this.changeCount = element("span", "changes");
    this.changeSteps = stepper("change", "↑↓", (by) => this.stepChange(by));
    this.changeGroup = element("span", "group", ...this.changeSteps, this.changeCount);
    this.kernels = Object.assign(element("select", "kernels"), {
      title: "Go to a kernel",
      ariaLabel: "Go to a kernel",
      onchange: () => this.goToKernel(),
    });
    const copy = button("copy", "Copy", "", async () => {
      copy.textContent = (await copyText(this.content.text)) ? "Copied" : "Failed";
      setTimeout(() => (copy.textContent = "Copy"), 1500);
    });
    const download = button("download", "Download", "", () =>
      downloadText(this.content.text, this.content.filename),
    );
    this.fileGroup = element("span", "group", copy, download);
    this.titles = element("div", "titles");
    this.sheet = new Sheet(button("fold", "", "", () => this.toggleFold()));
    const searchGroup = element("span", "group", this.query, ...this.matchSteps, this.matchCount);
    this.loop = button("to-loop", "Main loop", "Go to the main loop", () => this.goToLoop());
    const rightGroup = element("span", "end", this.loop, this.kernels, this.fileGroup);
    this.name = element("b", "name");
    const bar = element("div", "bar", this.name, searchGroup, this.changeGroup, rightGroup);
    this.frame = element("div", "frame", bar, this.titles, this.sheet.node);
    this.position = [0, 0];
    el.append(this.frame);

    this.sheet.node.onscroll = () => this.draw();
    this.frame.onkeydown = (event) => this.onKey(event);
    this.sheet.node.oncopy = (event) => {
      const text = selectedText(this.sheet);
      if (!text) return;
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    this.sheet.node.onclick = ({ target }) => {
      const place = target.closest(".wb-source-line")?.place;
      const cell = place && this.listing.rows[place.row].cells[place.half];
      if (!cell || !getSelection().isCollapsed) return;
      if (cell.hidden) this.refold(this.folds.filter(([line]) => line !== cell.line));
      else onPick(this, (this.content.origins?.[cell.line] ?? [cell.line + 1])[0]);
    };
    this.sheet.node.onmousedown = (event) => {
      const pressed = event.target.closest(".wb-source-half");
      for (const half of this.sheet.page.querySelectorAll(".wb-source-half")) {
        half.classList.toggle("wb-source-passive", Boolean(pressed) && half !== pressed);
      }
      if (event.shiftKey) event.stopPropagation(); // The notebook would select cells.
    };
  }

  load(content) {
    this.folds = this.query.value ? [] : (content.folds ?? []);
    const [old, listing] = [this.listing, new Listing(content, this.folds)];
    // The same lines written another way, as in readable mode, keep their place too.
    const related = listing.compared || old?.rowOfLine.length === listing.rowOfLine.length;
    if (!related || old?.language !== listing.language || old?.halves !== listing.halves) {
      this.position = [0, 0];
      this.sheet.folded = true;
      this.opening = true;
    }
    Object.assign(this, { content, listing, arriving: true, placed: false });
    this.sheet.load(listing, new Search(listing, this.query.value));
    this.sheet.linked.clear();
    this.frame.hidden = content.text === undefined;
    Object.assign(this.name, { textContent: content.title ?? "", hidden: !content.title });
    this.fileGroup.hidden = !content.filename;
    this.titles.hidden = !listing.titles;
    const titles = (listing.titles ?? []).map((title) =>
      Object.assign(element("div", "title", title), { title }),
    );
    this.titles.replaceChildren(...titles);
    this.loop.hidden = listing.loop === null || Boolean(content.title);
    this.kernels.hidden = listing.kernels.length < 2;
    this.kernels.replaceChildren(...listing.kernels.map(({ name }) => new Option(name)));
    this.changeGroup.hidden = !listing.compared;
    this.changeCount.textContent = listing.compared ? describeChanges(listing) : "";
    this.changeGroup.title = this.changeCount.textContent;
    this.redraw();
    this.fit();
  }

  // Nothing can be measured or scrolled in a hidden tab, so this runs again when it is shown.
  fit() {
    const { sheet } = this;
    this.placed = sheet.node.clientHeight > 0;
    if (!this.placed) return;
    sheet.layOut();
    this.titles.style.width = sheet.page.style.width;
    sheet.node.scrollTo(...this.position);
    if (this.opening && this.content.tuned > 0) {
      this.kernels.selectedIndex = this.content.tuned;
      this.goToKernel();
    }
    const loop = this.opening && this.listing.rowOfLine[this.content.loop];
    if (loop && loop + ROWS_OF_LOOP > sheet.view[1]) this.goToLoop();
    this.opening = false;
    if (this.arriving) {
      const [first, end] = sheet.view;
      const inView = this.listing.changesFrom(first)[0] < end;
      const [change] = this.listing.changesFrom(sheet.firstRow);
      if (!inView && change !== undefined) this.revealChange(change);
    }
    this.arriving = false;
    this.draw();
  }

  draw() {
    const { sheet } = this;
    if (!this.placed || !sheet.node.clientHeight) return;
    this.position = [sheet.node.scrollLeft, sheet.node.scrollTop];
    const [first, end] = sheet.view;
    if (!sheet.shows(this.listing.kernels[this.kernels.selectedIndex]?.row)) {
      const index = this.listing.kernels.findLastIndex(({ row }) => row <= (first + end) / 2);
      this.kernels.selectedIndex = Math.max(index, 0);
    }
    this.loop.ariaCurrent = String(sheet.shows(this.listing.rowOfLine[this.listing.loop]));
    sheet.draw();
  }

  // After a change to the search, the fold or the current change.
  redraw() {
    const { listing, sheet } = this;
    const { count, current, pattern } = sheet.search;
    const found = current
      ? `${grouped(current.index + 1)} of ${grouped(count)}`
      : `${count ? grouped(count) : "No"} match${count === 1 ? "" : "es"}`;
    this.matchCount.textContent = pattern ? found : "";
    for (const step of this.matchSteps) Object.assign(step, { disabled: !count, hidden: !pattern });
    for (const step of this.changeSteps) step.disabled = !listing.changesFrom(0).length;

    const inside = listing.rows.slice(0, listing.preamble).filter((row) => row.changed).length;
    sheet.fold.hidden = !listing.preamble;
    sheet.fold.ariaExpanded = String(!sheet.folded);
    sheet.fold.textContent =
      `TVM's preamble, ${lineCount(listing.preamble)}` + (inside ? `, ${inside} changed` : "");
    sheet.erase();
    this.draw();
  }

  refold(folds) {
    Object.assign(this, { folds, listing: new Listing(this.content, folds) });
    this.sheet.load(this.listing, new Search(this.listing, this.query.value));
    this.sheet.linked.clear();
    this.redraw();
    this.fit();
  }

  // Lights what comes from this line of source, and with `reveal` goes there.
  light(line, reveal) {
    const { origins } = this.content;
    const lines = origins?.flatMap((its, at) => (its.includes(line) ? [at] : [])) ?? [line - 1];
    const rows = lines.map((at) => this.listing.rowOfLine[at]).filter((row) => row !== undefined);
    this.sheet.linked = new Set(rows);
    if (reveal && rows.length && !rows.some((row) => this.sheet.shows(row))) this.sheet.reveal(rows[0]);
    this.redraw();
  }

  find() {
    if (this.folds.length) this.refold([]);
    this.sheet.search = new Search(this.listing, this.query.value);
    this.stepMatch(1);
  }

  stepMatch(by) {
    const { sheet } = this;
    const { search } = sheet;
    if (search.count) {
      const fromView = search.countAbove(sheet.view[0]) - (by < 0 ? 1 : 0);
      search.choose(search.current ? search.current.index + by : fromView);
      const { row, half, start, end } = search.current;
      sheet.reveal(row, half, start, end);
    }
    this.redraw();
  }

  stepChange(by) {
    const { sheet, listing } = this;
    // The preamble repeats each kernel's first line, which is no reason to unfold it.
    const unfolded = listing.changesFrom(sheet.firstRow);
    const starts = unfolded.length ? unfolded : listing.changesFrom(0);
    const known = sheet.change !== null && sheet.shows(sheet.change);
    const here = known ? sheet.change : sheet.view[0] - 0.5;
    this.revealChange(
      by > 0
        ? (starts.find((row) => row > here) ?? starts[0])
        : (starts.findLast((row) => row < here) ?? starts.at(-1)),
    );
    this.redraw();
  }

  revealChange(row) {
    const { cells } = this.listing.rows[row];
    const half = cells.findLastIndex(Boolean);
    const [start] = changedRanges(cells[half])[0] ?? [0];
    this.sheet.change = row;
    this.sheet.reveal(row, half, start, start + 4);
  }

  goToKernel() {
    const { row } = this.listing.kernels[this.kernels.selectedIndex];
    this.sheet.node.scrollTo(0, this.sheet.top(row - 1));
  }

  goToLoop() {
    const { node } = this.sheet;
    node.scrollTo(0, this.sheet.top(this.listing.rowOfLine[this.content.loop]) - node.clientHeight / 3);
  }

  toggleFold() {
    this.sheet.setFolded(!this.sheet.folded);
    this.redraw();
  }

  onKey(event) {
    const command = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
    const searching = event.target === this.query;
    event.stopPropagation();
    if (command === "f") {
      this.query.focus();
      this.query.select();
    } else if (command === "a" && !searching && this.listing.rows.length) selectAll(this.sheet);
    else if (event.key === "Enter" && searching) this.stepMatch(event.shiftKey ? -1 : 1);
    else return;
    event.preventDefault();
  }
}

function render({ model, el }) {
  el.classList.add("wb-source");
  // JupyterLab leaves keys and right clicks alone inside an element that has these.
  Object.assign(el.dataset, { lmSuppressShortcuts: "true", jpSuppressContextMenu: "true" });
  const views = [];
  const sizes = new ResizeObserver(() => views.forEach((view) => view.fit()));
  function pick(clicked, line) {
    if (model.get("content").panes) for (const view of views) view.light(line, view !== clicked);
  }
  function load() {
    const panes = model.get("content").panes ?? [model.get("content")];
    while (views.length < panes.length) {
      views.push(new View(el, pick));
      sizes.observe(views.at(-1).sheet.node);
    }
    for (const view of views.splice(panes.length)) view.frame.remove();
    views[0].sheet.marks = model.get("marks");
    views.forEach((view, place) => view.load(panes[place]));
  }
  function mark() {
    views[0].sheet.marks = model.get("marks");
    views[0].redraw();
  }
  const dim = () => el.classList.toggle("wb-source-stale", model.get("stale"));
  const watchers = Object.entries({ content: load, marks: mark, stale: dim });
  for (const [name, watcher] of watchers) model.on(`change:${name}`, watcher);
  load();
  dim();
  return () => {
    sizes.disconnect();
    for (const [name, watcher] of watchers) model.off(`change:${name}`, watcher);
  };
}
