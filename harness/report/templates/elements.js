// Text goes into the page only as text nodes, so that a reply can never become markup.
function fillIn(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const element = (tag, attributes = {}, ...children) => fillIn(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fillIn(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const colourOf = (share) => COLOURS[Math.round(share * 100)];
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" }); // As Python rounds.
const percent = (share) => `${WHOLE.format(share * 100)}%`;

// A folded or hidden node has no width, so it is drawn when it gets one.
function whenResized(node, draw) {
  let drawnAt = 0;
  const drawIfResized = () => {
    const width = node.clientWidth;
    if (width && width !== drawnAt) draw(width);
    drawnAt = width;
  };
  addEventListener("load", drawIfResized); // A page may be printed before its first frame.
  new ResizeObserver(() => requestAnimationFrame(drawIfResized)).observe(node);
}
