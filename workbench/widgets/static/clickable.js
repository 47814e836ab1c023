// Shows the model's HTML, and reports the key of a clicked element.
function render({ model, el }) {
  const draw = () => (el.innerHTML = model.get("html"));
  const report = ({ target }) => {
    const key = target.closest("[data-key]")?.dataset.key;
    if (key !== undefined) model.send(key);
  };
  // On the press, because a live table may be redrawn before the release.
  el.addEventListener("pointerdown", (event) => event.button === 0 && report(event));
  el.addEventListener("keydown", (event) => event.key === "Enter" && report(event));
  model.on("change:html", draw);
  draw();
}

export default { render };
