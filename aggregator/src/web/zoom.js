// Dragging over a chart opens the page for that time.

/** In pixels. Less is a click. */
const SHORTEST_DRAG = 8;

/** @type {{ plot: Element, start: number } | undefined} */
let drag;

/**
 * @param {PointerEvent} event
 * @param {{ plot: Element, start: number }} from
 * @returns {number[]} Its two edges, as shares of the chart's width.
 */
function draggedShares(event, { plot, start }) {
  const { left, width } = plot.getBoundingClientRect();
  const edges = [Math.min(start, event.clientX), Math.max(start, event.clientX)];
  return edges.map((edge) => Math.min(1, Math.max(0, (edge - left) / width)));
}

/** @returns {void} */
function endDrag() {
  drag?.plot.querySelector(".dragged")?.removeAttribute("width");
  drag = undefined;
}

document.addEventListener("pointerdown", (event) => {
  const plot = event.target instanceof Element && event.button === 0 ? event.target.closest("svg.plot") : null;
  drag = plot ? { plot, start: event.clientX } : undefined;
});

document.addEventListener("pointermove", (event) => {
  if (drag) {
    const [from, to] = draggedShares(event, drag);
    const band = drag.plot.querySelector(".dragged");
    band?.setAttribute("x", `${100 * from}%`);
    band?.setAttribute("width", `${100 * (to - from)}%`);
  }
});

document.addEventListener("pointerup", (event) => {
  if (drag && Math.abs(event.clientX - drag.start) >= SHORTEST_DRAG) {
    const [since, until] = ["data-since", "data-until"].map((name) => Number(drag?.plot.getAttribute(name)));
    const [from, to] = draggedShares(event, drag).map((share) => since + share * (until - since));
    const query = new URLSearchParams(location.search);
    query.set("since", new Date(from).toISOString());
    query.set("until", new Date(to + 1).toISOString());
    query.delete("step");
    location.search = query.toString();
  }
  endDrag();
});

document.addEventListener("pointercancel", endDrag);
