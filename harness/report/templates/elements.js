// Text goes into the page only as text nodes, so that a reply can never become markup.
function fillIn(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const element = (tag, attributes = {}, ...children) => fillIn(document.createElement(tag), attributes, children);
const colourOf = (share) => COLOURS[Math.round(share * 100)];
const percent = (share) => `${Math.round(share * 100)}%`;
