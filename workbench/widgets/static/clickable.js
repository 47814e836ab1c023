// Shows the model's HTML, and reports clicks on keyed elements and changes to named controls.
const KEPT = ["open", "tabindex"]; // The browser's side sets these.
const DOUBLE_CLICK_MS = 400;

// Changes only what differs, so that focus, scrolling and open menus outlive a redraw.
function patch(old, wanted, withValues) {
  const children = [...wanted.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  children.forEach((next, place) => {
    const node = old.childNodes[place];
    if (!node) return old.append(next);
    if (node.nodeName !== next.nodeName) return node.replaceWith(next);
    if (node.nodeType !== Node.ELEMENT_NODE) {
      if (node.data !== next.data) node.data = next.data;
      return;
    }
    const { value, checked } = next;
    for (const name of node.getAttributeNames()) {
      if (!next.hasAttribute(name) && !KEPT.includes(name)) node.removeAttribute(name);
    }
    for (const { name, value } of next.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    patch(node, next, withValues);
    const typing = node.type === "text" && node === document.activeElement && node.value !== node.sent;
    if (withValues && node.matches("select, input") && !typing) {
      if (node.value !== value) node.value = value;
      node.checked = checked;
    }
  });
}

function render({ model, el }) {
  el.classList.add("wb-clickable", ...model.get("classes"));
  let awaited = null;
  let lastPress = null;

  function draw() {
    // An answer to an earlier change must not turn a control back.
    if (awaited === model.get("handled")) awaited = null;
    const wanted = document.createElement("template");
    wanted.innerHTML = model.get("html");
    patch(el, wanted.content, awaited === null);
    placeTabStops(el);
  }

  function send(key, value) {
    awaited = `${Math.random()}`;
    model.send({ key, value, ticket: awaited });
  }

  function report({ target }) {
    const keyed = target.closest("[data-key]");
    if (!keyed || keyed.disabled) return;
    if (document.activeElement?.type === "text") document.activeElement.blur(); // Sends its value.
    send(keyed.dataset.key, keyed.dataset.value ?? null);
  }

  // The first half of a double click may have put another button under the pointer.
  function isStray({ target, timeStamp, clientX, clientY }) {
    const before = lastPress;
    const key = target.closest("[data-key]")?.dataset.key;
    lastPress = { key, timeStamp, place: `${clientX >> 2} ${clientY >> 2}` };
    const twice = before?.place === lastPress.place && timeStamp < before.timeStamp + DOUBLE_CLICK_MS;
    return twice && key !== before.key;
  }

  // On the press, because a live table may be redrawn before the release.
  el.addEventListener("pointerdown", (event) => event.button || isStray(event) || report(event));
  // A key or a screen reader clicks with no pointer.
  el.addEventListener("click", (event) => event.detail || report(event));
  el.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (key === "Enter" && target.dataset.enter) {
      target.blur(); // Sends its value first.
      target.focus();
      send(target.dataset.enter, null);
    } else if (target.matches(ROWS)) {
      if (key === "Enter" || key === " ") report(event);
      else if (!moveAmongRows(event)) return;
      event.preventDefault();
    }
  });
  el.addEventListener("focusin", () => placeTabStops(el));
  // While the user chooses a knob's value, Python can build what it would lead to.
  let neared = null;
  function near({ target }) {
    const key = target.matches(".wb-knobs select") && `${target.name} ${target.value}`;
    if (key && key !== neared) model.send({ key: "nearing", value: target.name, ticket: null });
    neared = key || neared;
  }
  for (const type of ["pointermove", "focusin"]) el.addEventListener(type, near);
  el.addEventListener("change", ({ target }) => {
    target.sent = target.value;
    send(target.name, target.type === "checkbox" ? String(target.checked) : target.value);
  });
  model.on("change:html", draw);
  model.on("change:handled", draw);
  draw();
}
