// Draws the model's figure with plotly.js, in the page's theme, and reports what the user picks.
const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  plotGlPixelRatio: Math.min(devicePixelRatio, 2),
  modeBarButtonsToRemove: ["autoScale2d", "zoomIn2d", "zoomOut2d"],
};
const ANSWER_MS = 1000; // A figure that comes this soon after an input is taken for its answer.
const ROOM_FOR_VALUES = 36; // Pixels, for one such as "500 µs".
const ARRAYS = { float32: Float32Array, int32: Int32Array };

async function loadPlotly() {
  const shared = (globalThis.tvmWorkbench ??= {});
  if (!shared.source) {
    await new Promise((done) => addEventListener("tvm-workbench-source", done, { once: true }));
  }
  if (!shared.plotly) {
    const module = { exports: {} };
    new Function("module", "exports", "define", shared.source())(module, module.exports);
    shared.plotly = module.exports;
  }
  return shared.plotly;
}

// A copy, since plotly writes into its input.
function unpacked(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(unpacked);
  if (value.packed in ARRAYS) {
    const { buffer, byteOffset, byteLength } = value.bytes;
    return new ARRAYS[value.packed](buffer.slice(byteOffset, byteOffset + byteLength));
  }
  return Object.fromEntries(Object.entries(value).map(([key, one]) => [key, unpacked(one)]));
}

function themed({ data, layout }, element) {
  const style = getComputedStyle(element);
  const css = (name, fallback) => style.getPropertyValue(name).trim() || fallback;
  const color = css("--jp-ui-font-color1", style.color);
  const paper = css("--jp-layout-color1", "#fff");
  for (const [name, axis] of Object.entries(layout)) {
    if (/^[xy]axis/.test(name)) axis.gridcolor = "rgba(128, 128, 128, 0.22)";
  }
  for (const trace of data.filter(({ type }) => type === "parcoords")) {
    trace.tickfont.shadow = ["1px 1px", "-1px 1px", "1px -1px", "-1px -1px"]
      .map((offset) => `${offset} 1px ${paper}`)
      .join(", ");
  }
  const clear = "rgba(0, 0, 0, 0)";
  return {
    ...layout,
    paper_bgcolor: clear,
    plot_bgcolor: clear,
    font: { color, size: 12, family: css("--jp-ui-font-family", "sans-serif") },
    modebar: { bgcolor: clear, color: "#888", activecolor: color, orientation: "v" },
    width: element.clientWidth,
    height: element.clientHeight,
  };
}

const pitchOf = ({ dimensions }, { width, margin }) => (width - margin.l - margin.r) / (dimensions.length - 1);

// Where parallel axes stand close, their values would run into each other.
function shrinkCrowdedValues({ data: [trace], layout }) {
  if (trace?.type !== "parcoords" || pitchOf(trace, layout) >= ROOM_FOR_VALUES) return;
  trace.tickfont.size = 8;
  for (const one of trace.dimensions) one.ticktext &&= one.ticktext.map((text) => text.replace(" ", ""));
}

// plotly lets the names of parallel axes run into each other. Those are put on a slant instead.
function slantCrowdedNames({ data: [trace], layout }) {
  if (trace?.type !== "parcoords") return;
  const { dimensions, labelfont } = trace;
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.font = `${labelfont.size}px ${layout.font.family}`;
  const width = (text) => pen.measureText(text).width;
  const pitch = pitchOf(trace, layout);
  const rows = dimensions.map(({ label }) => label.split("<br>").map(width));
  const meet = (one, next) => one.some((wide, row) => (wide + next[row]) / 2 + 4 > pitch);
  if (!rows.slice(1).some((next, place) => meet(rows[place], next))) return;
  for (const one of dimensions) one.label = one.label.replace("<br>", " ");
  const widths = dimensions.map(({ label }) => width(label));
  const angle = Math.asin(Math.min(Math.max((1.5 * labelfont.size) / pitch, 0.5), 1));
  trace.labelangle = (-angle * 180) / Math.PI;
  layout.margin.t = 40 + Math.max(...widths) * Math.sin(angle);
  const overhangs = widths.map((wide, at) => wide * Math.cos(angle) - (widths.length - 1 - at) * pitch);
  layout.margin.r = Math.max(layout.margin.r, 6 + Math.max(...overhangs));
}

function outline({ lassoPoints, range }) {
  if (lassoPoints) return Object.values(lassoPoints);
  const [[left, right], [bottom, top]] = Object.values(range);
  return [
    [left, right, right, left],
    [bottom, bottom, top, top],
  ];
}

function listen(chart, send) {
  chart.on("plotly_click", ({ points }) => send("click", points[0].customdata));
  chart.on("plotly_deselect", () => send("lasso", null));
  chart.on("plotly_selected", (event) => {
    if (!event?.lassoPoints && !event?.range) return;
    const keys = event.points.map((point) => point.customdata);
    send("lasso", { keys: keys.filter((key) => key !== undefined), outline: outline(event) });
  });
  chart.on("plotly_restyle", ([changes]) => {
    const { dimensions } = chart.data[0];
    if (changes.dimensions) return send("reorder", changes.dimensions[0].map(({ name }) => name));
    for (const [path, value] of Object.entries(changes)) {
      const place = path.match(/^dimensions\[(\d+)\]\.constraintrange$/)?.[1];
      if (place) send("brush", { name: dimensions[place].name, ends: (value ?? []).flat(3) });
    }
  });
}

// Parallel coordinates are slow to draw, and already show a brush that the user has just made.
function withoutBrushes({ data, layout }) {
  if (data[0]?.type !== "parcoords") return null;
  return JSON.stringify([data, layout], (key, value) => {
    if (key === "constraintrange") return undefined;
    return ArrayBuffer.isView(value) ? value.join() : value;
  });
}

function render({ model, el }) {
  const chart = document.createElement("div");
  el.classList.add("wb-plot", `wb-plot-${model.get("name")}`);
  Object.assign(el, { role: "figure", ariaLabel: `The ${model.get("name")} chart` });
  el.append(chart);
  let plotly, busy, pressed, stale, listening, drawn, brushed, resting, pointAgain;
  let [restUntil, lastInput] = [0, 0];

  // A redraw in the middle of a click or a drag would swallow it, so it waits.
  async function draw() {
    stale = true;
    if (busy || pressed || !el.clientWidth || !model.get("figure").data) return;
    // A live run must leave a slow browser time for its user.
    const rest = restUntil - performance.now();
    clearTimeout(resting);
    if (rest > 0 && performance.now() > lastInput + ANSWER_MS) {
      resting = setTimeout(draw, rest);
      return;
    }
    busy = true;
    try {
      plotly ??= await loadPlotly();
      const started = performance.now();
      stale = false;
      const figure = unpacked(model.get("figure"));
      figure.layout = themed(figure, el);
      shrinkCrowdedValues(figure);
      slantCrowdedNames(figure);
      const lines = withoutBrushes(figure);
      const skipped = brushed && lines === drawn;
      [drawn, brushed] = [lines, false];
      const config = { ...CONFIG, displayModeBar: model.get("toolbar") ? "hover" : false };
      // The figure says what is selected. plotly's own outline and highlight are dropped.
      const layout = { ...figure.layout, selections: [], selectionrevision: Math.random() };
      if (!skipped) await plotly.react(chart, figure.data, layout, config);
      const longestRest = !listening ? 0 : lines ? 6000 : 1200;
      if (!listening) listen(chart, send);
      listening = true;
      if (model.get("clickable")) {
        pointAgain ??= walkMarks(el, chart, plotly, (to) => send("click", to), () => model.get("figure"));
      }
      pointAgain?.();
      if (!document.hidden) await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
      restUntil = performance.now() + Math.min(6 * (performance.now() - started), longestRest);
    } finally {
      busy = false;
    }
    if (stale) draw();
  }

  function drawNow() {
    restUntil = 0;
    draw();
  }

  function send(kind, value) {
    brushed = kind === "brush";
    model.send({ kind, value });
  }

  function release() {
    if (!pressed) return;
    setTimeout(() => {
      pressed = false;
      if (stale) draw();
    }, 50);
  }

  const listeners = new AbortController();
  const options = { capture: true, signal: listeners.signal };
  addEventListener("pointerdown", () => (pressed = true), options);
  for (const type of ["pointerdown", "keydown"]) {
    addEventListener(type, () => (brushed = false), options); // It may be for Clear.
  }
  for (const type of ["pointerup", "change", "keydown"]) {
    addEventListener(type, () => (lastInput = performance.now()), options);
  }
  for (const type of ["pointerup", "pointercancel", "change", "keydown"]) {
    addEventListener(type, release, options); // A menu swallows the release of its press.
  }
  addEventListener("pointermove", ({ buttons }) => buttons || release(), options);
  const sizes = new ResizeObserver(drawNow);
  sizes.observe(el);
  const themes = new MutationObserver(() => setTimeout(drawNow, 300));
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  model.on("change:figure", draw);
  // Loading takes a core for a second. Better now than while the first kernels are being timed.
  setTimeout(loadPlotly, 1000);

  return () => {
    listeners.abort();
    clearTimeout(resting);
    sizes.disconnect();
    themes.disconnect();
    plotly?.purge(chart);
  };
}
