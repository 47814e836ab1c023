// The scrolling area. It has the size of the whole listing, and holds only the rows near the view.
const ROW_HEIGHT = 18; // As in the style sheet.
const SPARE_ROWS = 12;
const ROWS_ABOVE = 3; // A row that the view is moved to.
const COLUMN_STEP = 128; // Long lines are coloured again each time they scroll this far.

class Sheet {
  constructor(fold) {
    this.fold = fold;
    this.ruler = element("div", "ruler", "0".repeat(100));
    this.page = element("div", "page");
    this.extent = element("div", "extent", this.page);
    this.node = element("div", "scroller", this.ruler, this.extent);
    Object.assign(this.node, { tabIndex: 0, role: "region", ariaLabel: "Source code" });
    this.folded = true;
    this.marks = {}; // Warnings, by line from 1.
    this.linked = new Set(); // The rows that come from the line of source that was clicked.
  }

  load(listing, search) {
    Object.assign(this, { listing, search, drawn: new Map(), change: null });
    this.halves = Array.from({ length: listing.halves }, () => ({
      numbers: element("div", "numbers"),
      lines: element("div", "lines"),
    }));
    const columns = this.halves.map(({ numbers, lines }) =>
      element("div", "half", numbers, element("div", "text", lines)),
    );
    this.page.replaceChildren(this.fold, ...columns);
    this.page.style.setProperty("--wb-digits", Math.max(listing.digits, 3));
    this.page.style.setProperty("--wb-columns", listing.columns + 3);
  }

  get firstRow() {
    return this.folded ? this.listing.preamble : 0;
  }

  // The fold's button takes the place of one row.
  top(row) {
    return (row - this.firstRow + (this.listing.preamble ? 1 : 0)) * ROW_HEIGHT;
  }

  // The rows that are wholly in view, as [first, end).
  get view() {
    const y = this.node.scrollTop - this.top(0);
    const end = Math.floor((y + this.node.clientHeight) / ROW_HEIGHT);
    const first = Math.max(Math.ceil(y / ROW_HEIGHT), this.firstRow);
    return [first, Math.min(end, this.listing.rows.length)];
  }

  shows(row) {
    const [first, end] = this.view;
    return row >= first && row < end;
  }

  layOut() {
    this.extent.style.height = `${this.top(this.listing.rows.length) + 4}px`;
    this.characterWidth = this.ruler.offsetWidth / 100;
    this.page.style.width = `${this.node.clientWidth}px`;
    this.textWidth = this.halves[0].lines.parentNode.clientWidth;
    const beyond = this.halves[0].lines.offsetWidth - this.textWidth;
    this.extent.style.width = `calc(100% + ${beyond}px)`;
  }

  setFolded(folded) {
    this.folded = folded;
    this.erase();
    this.layOut();
  }

  // Brings a row into view, and in it the characters `start` to `end`.
  reveal(row, half = 0, start = 0, end = start) {
    if (row < this.firstRow) this.setFolded(false);
    if (!this.shows(row)) this.node.scrollTop = this.top(row) - ROW_HEIGHT * ROWS_ABOVE;
    const text = this.listing.rows[row].cells[half]?.text ?? "";
    const place = (offset) => columnsOf(text.slice(0, offset)) * this.characterWidth;
    const [left, right] = [place(start), place(end)];
    const room = this.textWidth - 3 * this.characterWidth;
    if (left < this.node.scrollLeft || right > this.node.scrollLeft + room) {
      this.node.scrollLeft = right <= room ? 0 : left - room / 3;
    }
  }

  erase(keep = () => false) {
    for (const [row, { nodes }] of this.drawn) {
      if (keep(row)) continue;
      for (const node of nodes) node.remove();
      this.drawn.delete(row);
    }
  }

  draw() {
    if (!this.node.clientHeight) return;
    const [first, end] = this.view;
    const x = this.node.scrollLeft;
    const step = Math.floor(x / this.characterWidth / COLUMN_STEP);
    const across = Math.ceil(this.textWidth / this.characterWidth);
    this.step = step;
    this.coloured = [Math.max(step - 1, 0) * COLUMN_STEP, (step + 1) * COLUMN_STEP + across];
    const from = Math.max(first - SPARE_ROWS, this.firstRow);
    const to = Math.min(end + SPARE_ROWS, this.listing.rows.length);
    // A selection lives only as long as the rows at its ends.
    const held = selectedEnds(this).map(({ row }) => row);
    const fresh = (row) => row >= from && row < to && this.drawn.get(row).step === step;
    this.erase((row) => held.includes(row) || fresh(row));
    for (let row = from; row < to; row++) this.drawRow(row);
    // Sideways the page stands still and its text moves, so that both halves move together.
    for (const { lines } of this.halves) lines.style.transform = `translateX(${-x}px)`;
  }

  // Returns the row's line in each half.
  drawRow(row) {
    if (this.drawn.has(row)) return this.drawn.get(row).lines;
    const { cells, cut, cutBelow } = this.listing.rows[row];
    // Selections follow the order of the DOM.
    const next = this.drawn.get(Math.min(...[...this.drawn.keys()].filter((other) => other > row)));
    const made = { nodes: [], lines: [], step: this.step };
    const { search, listing, coloured } = this;
    const { current } = search;
    cells.forEach((cell, half) => {
      const start = current?.row === row && current.half === half ? current.start : -1;
      const parts = cell && lineParts(cell, listing, search, start, coloured);
      const line = element("div", "line", ...(parts ?? []));
      const number = element("div", "number-cell", cell ? cell.line + 1 : "");
      const states = [cell ? cell.mark : "gap", cut && "cut", cutBelow && "cut-below"];
      states.push(this.linked.has(row) && "linked");
      for (const node of [line, number]) {
        node.style.top = `${this.top(row)}px`;
        node.classList.add(...states.filter(Boolean).map((state) => `wb-source-${state}`));
      }
      if (row === this.change) number.classList.add("wb-source-here");
      if (cell && this.marks[cell.line + 1]) {
        number.classList.add("wb-source-warned");
        number.title = this.marks[cell.line + 1];
      }
      if (cell?.line === listing.loop && !cell.hidden) line.classList.add("wb-source-loop");
      if (cell) line.dataset.line = cell.line + 1;
      line.place = { row, half };
      this.halves[half].lines.insertBefore(line, next?.lines[half] ?? null);
      this.halves[half].numbers.append(number);
      made.nodes.push(line, number);
      made.lines.push(line);
    });
    this.drawn.set(row, made);
    return made.lines;
  }
}
