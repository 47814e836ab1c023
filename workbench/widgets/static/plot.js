// Draws the model's figure with plotly.js, in the page's theme, and reports clicked points.
const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "autoScale2d"],
};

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

function themed(layout, element) {
  const style = getComputedStyle(element);
  const css = (name, fallback) => style.getPropertyValue(name).trim() || fallback;
  const color = css("--jp-ui-font-color1", style.color);
  for (const [name, axis] of Object.entries(layout)) {
    if (/^[xy]axis/.test(name)) axis.gridcolor = "rgba(128, 128, 128, 0.22)";
  }
  const clear = "rgba(0, 0, 0, 0)";
  return {
    ...layout,
    paper_bgcolor: clear,
    plot_bgcolor: clear,
    font: { color, size: 12, family: css("--jp-ui-font-family", "sans-serif") },
    modebar: { bgcolor: clear, color: "#888", activecolor: color },
    width: element.clientWidth,
    height: element.clientHeight,
  };
}

function render({ model, el }) {
  const chart = document.createElement("div");
  el.classList.add("wb-plot");
  el.append(chart);
  let plotly, busy, pressed, stale, listening;

  // A redraw in the middle of a click or a drag would swallow it, so it waits.
  async function draw() {
    stale = true;
    if (busy || pressed || !el.clientWidth || !model.get("figure").data) return;
    busy = true;
    try {
      plotly ??= await loadPlotly();
      stale = false;
      const { data, layout } = structuredClone(model.get("figure"));
      await plotly.react(chart, data, themed(layout, el), CONFIG);
      if (!listening) chart.on("plotly_click", ({ points }) => model.send(points[0].customdata));
      listening = true;
    } finally {
      busy = false;
    }
    if (stale) draw();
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
  el.addEventListener("pointerdown", () => (pressed = true), options);
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, release, options);
  const sizes = new ResizeObserver(draw);
  sizes.observe(el);
  const themes = new MutationObserver(() => setTimeout(draw, 300));
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  model.on("change:figure", draw);
  // Loading takes a core for a second. Better now than while the first kernels are being timed.
  setTimeout(loadPlotly, 1000);

  return () => {
    listeners.abort();
    sizes.disconnect();
    themes.disconnect();
    plotly?.purge(chart);
  };
}

export default { render };
