// One line as DOM: syntax colours, changed tokens and search matches. Text only ever becomes text.
const MAX_TOKEN_PAIRS = 40_000;

function element(tag, name, ...children) {
  const made = document.createElement(tag);
  if (name) made.className = `wb-source-${name}`;
  made.append(...children);
  return made;
}

// For each token of `ours`, whether `theirs` has it too, by a longest common subsequence.
function sharedTokens(ours, theirs) {
  if (ours.length === theirs.length) return ours.map((token, i) => token === theirs[i]);
  const shared = ours.map(() => false);
  let [start, n, m] = [0, ours.length, theirs.length];
  while (start < Math.min(n, m) && ours[start] === theirs[start]) shared[start++] = true;
  while (start < Math.min(n, m) && ours[n - 1] === theirs[m - 1]) {
    shared[--n] = true;
    m--;
  }
  const [a, b] = [ours.slice(start, n), theirs.slice(start, m)];
  if (a.length * b.length > MAX_TOKEN_PAIRS) return shared;
  const width = b.length + 1;
  const table = new Uint16Array((a.length + 1) * width);
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1, at = i * width + j; j >= 0; j--, at--) {
      const skipping = Math.max(table[at + width], table[at + 1]);
      table[at] = a[i] === b[j] ? table[at + width + 1] + 1 : skipping;
    }
  }
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    if (a[i] === b[j]) {
      shared[start + i++] = true;
      j++;
    } else if (table[(i + 1) * width + j] >= table[i * width + j + 1]) i++;
    else j++;
  }
  return shared;
}

// Where a cell differs from its partner; nowhere if so little is shared that marks are only noise.
function changedRanges({ text, other }) {
  if (other === undefined) return [];
  const [tokens, others] = [text, other].map((line) => [...line.matchAll(/\w+|\S/gu)]);
  const shared = sharedTokens(tokens.map(([t]) => t), others.map(([t]) => t));
  if (shared.filter(Boolean).length * 3 < tokens.length) return [];
  const ranges = [];
  tokens.forEach(({ index, 0: token }, i) => {
    if (shared[i]) return;
    if (shared[i - 1] === false) ranges.at(-1)[1] = index + token.length;
    else ranges.push([index, index + token.length]);
  });
  return ranges;
}

// Only the characters `from` to `to` are coloured. The rest is there, plain, to be selected.
function lineParts(cell, { language, glossary }, search, currentStart, [from, to]) {
  const { text } = cell;
  if (cell.hidden) return [Object.assign(element("span", "folded", text), { title: "Unfold" })];
  if (!text) return [element("br")];
  [from, to] = [Math.min(from, text.length), Math.min(to, text.length)];
  const classes = new Array(to - from).fill("");
  const paint = (start, end, name) => {
    for (let i = Math.max(start, from); i < Math.min(end, to); i++) classes[i - from] += ` ${name}`;
  };
  for (const range of syntaxRanges(text, language, from, to)) paint(...range);
  for (const range of changedRanges(cell)) paint(...range, "wb-source-token");
  for (const [start, end] of search.rangesIn(text)) {
    paint(start, end, `wb-source-match${start === currentStart ? " wb-source-current" : ""}`);
  }

  const parts = from ? [text.slice(0, from)] : [];
  for (let start = 0, end = 1; start < classes.length; end++) {
    if (classes[end] === classes[start]) continue;
    let part = text.slice(from + start, from + end);
    if (classes[start]) {
      part = element("span", "", part);
      part.className = classes[start].trim();
      const opcode = part.textContent.split(".")[0];
      if (Object.hasOwn(glossary, opcode)) part.title = `${opcode}: ${glossary[opcode]}`;
    }
    parts.push(part);
    start = end;
  }
  return to < text.length ? [...parts, text.slice(to)] : parts;
}
