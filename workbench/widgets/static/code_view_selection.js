// Selecting and copying. Rows out of view are not in the DOM, so the text comes from the listing.

// The ends { row, half, offset } of the page's selection that lie in this sheet's lines.
function selectedEnds(sheet) {
  const selection = getSelection();
  if (!selection.rangeCount) return [];
  const range = selection.getRangeAt(0);
  const ends = [
    [range.startContainer, range.startOffset],
    [range.endContainer, range.endOffset],
  ];
  return ends.flatMap(([node, offset]) => {
    const line = (node instanceof Element ? node : node.parentElement)?.closest(".wb-source-line");
    if (!line || !sheet.node.contains(line)) return [];
    const ahead = new Range();
    ahead.setStart(line, 0);
    ahead.setEnd(node, offset);
    return [{ ...line.place, offset: ahead.toString().length }];
  });
}

function selectedText(sheet) {
  const [start, end] = selectedEnds(sheet);
  if (!end || start.half !== end.half) return "";
  const lines = [];
  for (let row = start.row; row <= end.row; row++) {
    const cell = sheet.listing.rows[row].cells[start.half];
    const from = row === start.row ? start.offset : 0;
    if (cell?.whole) lines.push(cell.whole);
    else if (cell) lines.push(cell.text.slice(from, row === end.row ? end.offset : undefined));
  }
  return lines.join("\n");
}

function selectAll(sheet) {
  const half = selectedEnds(sheet)[0]?.half ?? sheet.listing.halves - 1;
  const rows = [sheet.firstRow, sheet.listing.rows.length - 1];
  const [first, last] = rows.map((row) => sheet.drawRow(row)[half]);
  getSelection().setBaseAndExtent(first, 0, last, last.childNodes.length);
}

// navigator.clipboard is absent on plain HTTP, and may be refused in a frame.
async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    let copied = false;
    const supply = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
      event.stopImmediatePropagation();
      copied = true;
    };
    addEventListener("copy", supply, true);
    document.execCommand("copy");
    removeEventListener("copy", supply, true);
    return copied;
  }
}

function downloadText(text, filename) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(element("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
