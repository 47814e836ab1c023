// What holds for a whole view: its keys, focus, messages, height and scrolling, and saying that its kernel has gone.
const ENDINGS = ["restarting", "autorestarting", "dead"];
const SETTLING_MS = 200;
const DOUBLE_CLICK_MS = 400;
const GROWTH_PX = 60; // The lines above the chart get longer as a run goes on.
const GONE =
  "The kernel has restarted or ended, and any run with it. " +
  "Run the cell again; the panel's Runs view has every run's trials, and can resume.";

function watchKernel(root, kernel, signal) {
  function end() {
    if (root.classList.contains("wb-dead")) return;
    const note = Object.assign(document.createElement("p"), { role: "alert", textContent: GONE });
    note.className = "wb-note";
    for (const part of root.children) part.inert = true;
    root.classList.add("wb-dead");
    root.prepend(note);
  }

  const hear = (_, status) => ENDINGS.includes(status) && end();
  kernel?.statusChanged?.connect(hear);
  kernel?.disposed?.connect(end);
  signal.addEventListener("abort", () => {
    kernel?.statusChanged?.disconnect(hear);
    kernel?.disposed?.disconnect(end);
  });
}

// ipywidgets holds a control's later changes back until the kernel has answered its first. What the
// user does next would overtake them, and Tune would read 5 where 500 was typed.
async function keepOrder(root, model, signal) {
  function sendHeldBack(widget) {
    if (widget._msg_buffer) {
      widget.rememberLastUpdateFor(widget.send_sync_message(widget._msg_buffer, widget._msg_buffer_callbacks));
      widget._msg_buffer = null;
    }
    widget.get("children")?.forEach(sendHeldBack);
  }

  const whole = await model.widget_manager.get_model(model.get("whole"));
  for (const type of ["focusout", "pointerdown"]) {
    root.addEventListener(type, () => sendHeldBack(whole), { capture: true, signal });
  }
}

// The row of tasks empties while a field is wrong or TVM is asked. All below it would jump.
function holdHeight(root, signal) {
  const row = root.querySelector(".wb-row:has(> .wb-tasks)");
  if (!row) return;
  const advice = root.querySelector(".wb-advice");
  let timer;
  let settled = 0;

  // Advice floats over this row, and must not reach the buttons below it.
  function hold() {
    row.style.minHeight = `${Math.max(settled, advice?.offsetHeight ?? 0)}px`;
  }

  function settle() {
    if (root.querySelector(".wb-invalid") || row.querySelector(":scope > .wb-muted > div:not(:empty)")) return;
    row.style.minHeight = "";
    settled = row.getBoundingClientRect().height;
    hold();
  }

  function changed() {
    clearTimeout(timer);
    timer = setTimeout(settle, SETTLING_MS);
  }

  const observers = [new ResizeObserver(changed), new MutationObserver(changed), new ResizeObserver(hold)];
  observers[0].observe(row);
  observers[1].observe(row, { subtree: true, childList: true, attributeFilter: ["open"] });
  if (advice) observers[2].observe(advice);
  signal.addEventListener("abort", () => observers.forEach((one) => one.disconnect()));
}

// On a small screen, the chart of a run that has just been started lies below the notebook's edge.
function scrollToRun(root) {
  const notebook = root?.closest(".jp-WindowedPanel-outer");
  if (!notebook || !root.contains(document.activeElement)) return;
  const boxes = [notebook, root, root.querySelector(".wb-launch")];
  const [view, whole, buttons] = boxes.map((one) => one.getBoundingClientRect());
  const top = Math.min(whole.bottom + GROWTH_PX - view.bottom, buttons.top - view.top - 4);
  if (top > 0) notebook.scrollBy({ top, behavior: "smooth" });
}

function render({ model, el }) {
  const ended = new AbortController();
  el.classList.add("wb-frame");
  // It is drawn before it is put into its view, and gets a size once it has been.
  const placed = new ResizeObserver(() => {
    const root = el.closest(".wb-root");
    if (!root) return;
    placed.disconnect();
    claimKeys(root, ended.signal);
    keepFocus(root, ended.signal);
    keepOrder(root, model, ended.signal);
    holdHeight(root, ended.signal);
    watchKernel(root, model.widget_manager?.kernel, ended.signal);
  });
  placed.observe(el);
  const started = () => setTimeout(() => scrollToRun(el.closest(".wb-root")), DOUBLE_CLICK_MS);
  model.on("change:starts", started);
  return () => {
    model.off("change:starts", started);
    placed.disconnect();
    ended.abort();
  };
}
