// The widget's content as rows of one or two cells, and the search through them. No DOM here.
const splitLines = (text) => (text ? text.replace(/\n$/, "").split("\n") : []);

function columnsOf(text) {
  if (!text.includes("\t")) return text.length;
  const pieces = text.split("\t");
  const last = pieces.pop();
  return pieces.reduce((at, piece) => (((at + piece.length) >> 3) + 1) << 3, 0) + last.length;
}

// A cell is { line, text, mark, other }: `other` is the text that it differs from.
// A row is { cells, changed, cut }: a gap is a null cell, and `cut` follows removed lines.
// A cell with `hidden` stands for that many folded lines, whose text is its `whole`.
class Listing {
  constructor(content, folds) {
    const { text, before, titles, runs, language, loop, preamble = 0, kernels = [] } = content;
    const [olds, news] = [splitLines(before), splitLines(text)];
    Object.assign(this, { language, titles, compared: Boolean(runs), rows: [] });
    this.halves = titles ? 2 : 1;
    this.counts = { same: 0, changed: 0, added: 0, removed: 0 };
    this.glossary = content.glossary ?? {};
    const rowOfLine = (this.rowOfLine = []);
    let [i, j, cut] = [0, 0, false];
    for (const [kind, count] of runs ?? [["same", news.length]]) {
      this.counts[kind] += count;
      const changed = kind !== "same";
      for (let n = 0; n < count; n++) {
        const old = kind === "added" ? null : { line: i, text: olds[i++] };
        const now = kind === "removed" ? null : { line: j, text: news[j++] };
        if (changed && old) Object.assign(old, { mark: "old", other: now?.text });
        if (changed && now) Object.assign(now, { mark: "new", other: old?.text });
        if (now) rowOfLine.push(this.rows.length);
        if (titles) this.rows.push({ cells: [old, now], changed });
        else if (now) this.rows.push({ cells: [now], changed, cut });
        cut = !now;
      }
    }
    if (cut && !titles && news.length) this.rows.at(-1).cutBelow = true;
    if (folds.length) this.fold(folds, news);

    this.kernels = kernels.map(([name, line]) => ({ name, row: rowOfLine[line] }));
    // A kernel may have no loop, and where lines have changed, they are what matters.
    this.loop = !runs && /^\s*for \(/.test(news[loop] ?? "") ? loop : null;
    this.preamble = rowOfLine[preamble] ?? 0;
    if (titles) {
      const left = this.rows.findIndex(({ cells }) => cells[0]?.line === content.before_preamble);
      this.preamble = Math.min(this.preamble, Math.max(left, 0));
    }
    const shown = titles ? olds.concat(news) : news;
    this.columns = shown.reduce((most, line) => Math.max(most, columnsOf(line)), 0);
    this.digits = String(Math.max(news.length, titles ? olds.length : 0)).length;
  }

  // Until now each line is a row.
  fold(folds, lines) {
    const [all, counts] = [this.rows, new Map(folds)];
    this.rows = [];
    for (let line = 0, count; line < all.length; line += count) {
      count = counts.get(line) ?? 1;
      this.rowOfLine.fill(this.rows.length, line, line + count);
      this.rows.push(all[line]);
      if (!counts.has(line)) continue;
      const changed = all.slice(line, line + count).some((row) => row.changed);
      const text = `${lines[line].match(/^\s*/)[0]}⋯ ${grouped(count)} more lines like that`;
      const whole = lines.slice(line, line + count).join("\n");
      const cell = { line, text, whole, hidden: count, mark: changed && "new" };
      this.rows[this.rows.length - 1] = { cells: [cell], changed };
    }
  }

  isMarked(row) {
    const { changed, cut, cutBelow } = this.rows[row];
    return Boolean(changed || cut || cutBelow);
  }

  // The first row of each stretch of changes, from the row `first` on.
  changesFrom(first) {
    const starts = [];
    for (let row = first; row < this.rows.length; row++) {
      if (this.isMarked(row) && (row === first || !this.isMarked(row - 1))) starts.push(row);
    }
    return starts;
  }
}

// Keeps a count for each cell rather than each match, since "(" can match a million times.
class Search {
  constructor(listing, query) {
    this.listing = listing;
    this.pattern = query && new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
    this.totals = []; // Of the matches up to the end of each cell.
    this.count = 0;
    this.current = null;
    for (const { cells } of query ? listing.rows : []) {
      for (const cell of cells) {
        while (cell && this.pattern.test(cell.text)) this.count++;
        this.totals.push(this.count);
      }
    }
  }

  rangesIn(text) {
    if (!this.count) return [];
    return Array.from(text.matchAll(this.pattern), (m) => [m.index, m.index + m[0].length]);
  }

  countAbove(row) {
    return this.totals[row * this.listing.halves - 1] ?? 0;
  }

  // Makes a match the current one. Past either end it starts again.
  choose(number) {
    const { halves, rows } = this.listing;
    const index = (number + this.count) % this.count;
    const place = this.totals.findIndex((total) => total > index);
    const [row, half] = [Math.floor(place / halves), place % halves];
    const ranges = this.rangesIn(rows[row].cells[half].text);
    const [start, end] = ranges[index - (this.totals[place - 1] ?? 0)];
    this.current = { index, row, half, start, end };
  }
}
