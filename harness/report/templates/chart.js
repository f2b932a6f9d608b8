// Draws what core/chart.py describes. It is drawn at the size at which it is shown, so its text never shrinks.
const DASHES = { solid: "none", dashed: "7 4", dotted: "2 3", dashdot: "8 3 2 3" };
const MARKERS = {
  circle: "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0",
  square: "M-.9-.9h1.8v1.8h-1.8z",
  diamond: "M0-1.3 1.3 0 0 1.3-1.3 0z",
  up: "M0-1.2 1.2 1h-2.4z",
  down: "M0 1.2 1.2-1h-2.4z",
  plus: "M-.4-1.2h.8v.8h.8v.8h-.8v.8h-.8v-.8h-.8v-.8h.8z",
  cross: "M0-.6.6-1.2l.6.6-.6.6.6.6-.6.6-.6-.6-.6.6-.6-.6.6-.6-.6-.6.6-.6z",
};

function stroke(points, { colour, dashes }, width = 1.6) {
  if (dashes === "none") return [];
  const steps = points.map((point, index) => (point ? `${points[index - 1] ? "L" : "M"}${point}` : ""));
  return [shape("path", { d: steps.join(""), fill: "none", stroke: colour, "stroke-width": width, "stroke-dasharray": DASHES[dashes] })];
}

function marker([x, y], { colour, marker }, size = 4) {
  if (marker === "none") return [];
  return [shape("path", { class: "marker", d: MARKERS[marker], fill: colour, transform: `translate(${x} ${y}) scale(${size})` })];
}

function drawPanel(svg, { axis, lines, marks, message, top: most }, width) {
  const [left, right, top, bottom] = [42, width - 12, 8, svg.clientHeight - 40];
  const scaled = axis.is_log ? Math.log : (value) => value;
  const x = (value) => left + ((right - left) * (scaled(value) - scaled(axis.start))) / (scaled(axis.end) - scaled(axis.start));
  const y = (share) => bottom - (share / most) * (bottom - top);
  const text = (at, words, anchor, more = {}) => shape("text", { x: at[0], y: at[1], "text-anchor": anchor, ...more }, words);
  const rule = (from, to, dashes = "solid", colour = "#dfe3ea") => stroke([from, to], { colour, dashes }, 1);
  const drawn = [];

  for (const share of [0, 0.25, 0.5, 0.75, 1].map((quarter) => quarter * most)) {
    const label = `${Number((share * 100).toPrecision(3))}%`;
    drawn.push(...rule([left, y(share)], [right, y(share)]), text([left - 6, y(share) + 4], label, "end"));
  }
  let freeFrom = -Infinity;
  for (const [value, label] of axis.ticks) {
    const half = 3.6 * label.length + 2;
    if (x(value) - half < freeFrom) continue;
    freeFrom = x(value) + half;
    drawn.push(text([x(value), bottom + 18], label, "middle"));
  }
  drawn.push(text([(left + right) / 2, bottom + 35], axis.label, "middle"), text([(left + right) / 2, y(0.6 * most)], message, "middle"));

  for (const mark of marks) {
    if (mark.span) {
      const [start, end] = mark.span.map(x);
      drawn.push(shape("rect", { x: start, y: top, width: end - start, height: bottom - top, fill: "#8882" }));
    }
    const foot = [x(mark.x) - 4, bottom - 4];
    drawn.push(...rule([x(mark.x), top], [x(mark.x), bottom], "dashed", "#888"), text(foot, mark.text, "start", { transform: `rotate(-90 ${foot})` }));
  }

  for (const line of lines) {
    const isCrowded = Math.max(line.low.length, 2 * lines.length) > 15;
    const points = line.x.map((value, index) => (line.y[index] === null ? null : [x(value), y(line.y[index])]));
    const group = shape("g", {}, shape("title", {}, line.name), ...stroke(points, line.style));
    points.forEach((point, index) => {
      if (!point) return;
      const ends = line.low.length ? [line.low[index], line.high[index]].map((share) => [point[0], y(share)]) : [];
      group.append(...stroke(ends, { ...line.style, dashes: "solid" }, isCrowded ? 0.5 : 1), ...marker(point, line.style, isCrowded ? 3 : 4));
    });
    drawn.push(group);
  }
  svg.setAttribute("viewBox", `0 0 ${width} ${svg.clientHeight}`); // Paper has another width, and nothing is redrawn for it.
  svg.replaceChildren(...drawn);
}

function drawChart(root, { title, panels }) {
  const boxes = panels.map((panel) => {
    const svg = shape("svg", { role: "img", "aria-label": `${title}: ${panel.title}` });
    const box = element("div", {}, element("p", {}, panel.title), svg);
    whenResized(box, (width) => drawPanel(svg, panel, width));
    return box;
  });
  const styles = new Map(panels.flatMap((panel) => panel.lines.map((line) => [line.name, line.style])));
  const keys = [...styles].map(([name, style]) => {
    const sample = shape("svg", { "aria-hidden": true }, ...stroke([[0, 6], [30, 6]], style), ...marker([15, 6], style));
    return element("span", {}, sample, name);
  });
  root.classList.add(panels.length > 1 ? "wide" : "single");
  root.append(element("div", { class: "panels" }, ...boxes), element("p", { class: "legend" }, ...keys));
}
