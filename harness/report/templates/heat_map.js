function describeCell(cell, { unit, rowName }) {
  const length = cell.length ? `${cell.length.toLocaleString("en")} ${unit}, ` : "";
  const score = cell.scored ? `${percent(cell.accuracy)} (${percent(cell.low)} to ${percent(cell.high)})` : "no score";
  const sentences = [`${length}${rowName.toLowerCase()} ${cell.row}: ${score}, ${cell.scored} of ${cell.planned} trials scored.`];
  if (cell.scored < cell.planned) {
    sentences.push(`If the rest had all missed or all hit: ${percent(cell.accuracy_if_none_hit)} to ${percent(cell.accuracy_if_all_hit)}.`);
  }
  if (!cell.has_verdict) sentences.push("There is no verdict here.");
  return sentences.join(" ");
}

function listTrial(trial, command) {
  const reply = element("pre", {}, trial.reply);
  const about = [trial.expected && `Expected ${trial.expected}`, trial.remark].filter(Boolean).join(" · ");
  const item = element("li", {}, element("span", { class: `outcome ${trial.outcome}` }, trial.outcome), element("span", { class: "small" }, ` ${about}`), reply);
  if (trial.whole) {
    const more = element("button", { class: "link" }, "Show the whole reply");
    more.onclick = () => {
      reply.textContent = trial.whole;
      more.remove();
    };
    item.append(more);
  }
  if (command) {
    const purpose = trial.whole === null ? "Its prompt and its whole reply: " : "Its prompt: ";
    item.append(element("p", { class: "small" }, purpose, element("code", {}, `${command} ${trial.id}`)));
  }
  return item;
}

// The whole map is one tab stop. The arrow keys move within it, past places that have no cell.
function addArrowKeys(grid, buttons) {
  const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  let stop = buttons.flat().find(Boolean);
  stop.tabIndex = 0;
  grid.addEventListener("focusin", ({ target }) => {
    stop.tabIndex = -1;
    stop = target;
    stop.tabIndex = 0;
  });
  grid.addEventListener("keydown", (event) => {
    if (!(event.key in steps) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [down, across] = steps[event.key];
    let row = buttons.findIndex((own) => own.includes(stop));
    let column = buttons[row].indexOf(stop);
    do {
      row += down;
      column += across;
    } while (buttons[row]?.[column] === null);
    buttons[row]?.[column]?.focus();
  });
}

function drawHeatMap(root, map) {
  const { rows, lengths } = map;
  const cellAt = new Map(map.cells.map((cell) => [`${cell.length} ${cell.row}`, cell]));
  const details = element("div", { class: "trials", "aria-live": "polite" });

  function open(cell, button) {
    root.querySelector(".chosen")?.classList.remove("chosen");
    button.classList.add("chosen");
    const items = cell.trials.map((trial) => listTrial(trial, map.command));
    const some = items.length && items.length < cell.recorded ? ` The first ${items.length} are shown, failures first.` : "";
    details.replaceChildren(element("p", {}, describeCell(cell, map) + some), element("ul", {}, ...items));
    details.scrollIntoView({ block: "nearest" });
  }

  function square(cell) {
    if (!cell) return null;
    const words = describeCell(cell, map);
    const button = element("button", { title: words, "aria-label": words, tabindex: -1 }, element("span", {}, cell.has_verdict ? percent(cell.accuracy) : "n/a"));
    if (cell.has_verdict) {
      button.style.backgroundColor = colourOf(cell.accuracy);
      button.style.color = cell.accuracy > 0.5 ? "#000" : "#fff";
    }
    if (!cell.has_verdict || cell.scored < cell.planned) button.className = cell.has_verdict ? "partial" : "unscored";
    if (cell.firmness < 1) {
      button.classList.add("thin");
      button.style.setProperty("--unfilled", `${50 * (1 - cell.firmness)}%`);
    }
    button.onclick = () => open(cell, button);
    return button;
  }

  const buttons = rows.map((row) => lengths.map(({ value }) => square(cellAt.get(`${value} ${row}`))));
  const labels = lengths.map(({ label }) => element("span", { class: "length" }, element("span", {}, label)));
  const grid = element("div", { class: "heat-map", role: "group", "aria-label": "Heat map. The arrow keys move between its cells" });
  grid.style.gridTemplateColumns = `max-content repeat(${lengths.length}, minmax(0, 9rem))`;
  grid.classList.toggle("tall", rows.length > 15);
  grid.classList.toggle("many", lengths.length > 12);
  rows.forEach((row, index) => grid.append(element("span", { class: "row" }, row), ...buttons[index].map((button) => button ?? element("span"))));
  grid.append(element("span"), ...labels);
  addArrowKeys(grid, buttons);

  // Where the columns are narrow, their labels stand upright, and only those that would still touch are left out.
  whenResized(root, () => {
    const column = labels[0].getBoundingClientRect().width + 1;
    const longest = Math.max(...lengths.map(({ label }) => label.length));
    const step = Math.ceil(16 / column);
    grid.classList.toggle("narrow", column < 36);
    grid.classList.toggle("upright", column < 8 * longest + 8);
    labels.forEach((label, index) => (label.firstChild.hidden = index % step !== 0));
  });

  const scale = element("span", { class: "scale", style: `background: linear-gradient(90deg, ${COLOURS})` });
  const caption = [` 100%. ${map.rowName} runs down, and length in ${map.unit} across.`];
  if (map.cells.some((cell) => !cell.has_verdict)) caption.push("Grey hatched cells have no verdict: too few of that length's trials were scored.");
  if (map.cells.some((cell) => cell.has_verdict && cell.scored < cell.planned)) caption.push("Striped cells lack some of their trials.");
  if (map.cells.some((cell) => cell.firmness < 1)) caption.push("Thin cells rest on few trials.");
  if (map.cells.some((cell) => cell.trials.length)) caption.push("Choose a cell to read its replies.");
  root.append(grid, element("p", { class: "small" }, "Accuracy 0% ", scale, caption.join(" ")), details);
}
