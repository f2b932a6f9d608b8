function drawHeatMap(root, { unit, cells }) {
  const distinct = (key) => [...new Set(cells.map((cell) => cell[key]))].sort((a, b) => a - b);
  const [lengths, depths] = [distinct("length"), distinct("depth")];
  const cellAt = new Map(cells.map((cell) => [`${cell.length} ${cell.depth}`, cell]));
  const dense = lengths.length > 12 || depths.length > 15;
  const short = (length) => (length >= 1000 ? `${+(length / 1000).toPrecision(3)}k` : `${length || ""}`);
  const everyFew = (index, text) => (dense && index % 3 ? "" : text);
  const details = element("div", { class: "trials", "aria-live": "polite" });

  function summary(cell) {
    const place = `${cell.length.toLocaleString("en")} ${unit}, depth ${percent(cell.depth)}`;
    const score = cell.scored ? `${percent(cell.accuracy)} (${percent(cell.low)} to ${percent(cell.high)})` : "no score";
    const bounds = ` If the rest had all missed or all hit: ${percent(cell.accuracy_if_none_hit)} to ${percent(cell.accuracy_if_all_hit)}.`;
    return `${place}: ${score}, ${cell.scored} of ${cell.planned} trials scored.${cell.scored < cell.planned ? bounds : ""}`;
  }

  function open(cell, button) {
    root.querySelector(".chosen")?.classList.remove("chosen");
    button.classList.add("chosen");
    const rows = cell.trials.map((trial) =>
      element(
        "li",
        {},
        element("span", { class: `outcome ${trial.outcome}` }, trial.outcome),
        element("span", { class: "small" }, ` ${trial.id}${trial.expected && ` · expected ${trial.expected}.`} ${trial.remark}`),
        element("pre", {}, trial.reply),
      ),
    );
    const some = rows.length && rows.length < cell.recorded ? ` The first ${rows.length} are shown, failures first.` : "";
    details.replaceChildren(element("p", {}, summary(cell) + some), element("ul", {}, ...rows));
  }

  function square(cell) {
    if (!cell) return element("span");
    const text = cell.scored ? percent(cell.accuracy) : "n/a";
    const button = element("button", { title: summary(cell), "aria-label": summary(cell) }, dense ? "" : text);
    if (cell.scored) {
      button.style.backgroundColor = colourOf(cell.accuracy);
      button.style.color = cell.accuracy > 0.5 ? "#000" : "#fff";
    }
    if (cell.scored < cell.planned) button.className = cell.scored ? "partial" : "unscored";
    button.onclick = () => open(cell, button);
    return button;
  }

  const grid = element("div", { class: `heat-map${dense ? " dense" : ""}` });
  grid.style.gridTemplateColumns = `3rem repeat(${lengths.length}, minmax(${dense ? "0.8rem" : "2.6rem"}, 9rem))`;
  depths.forEach((depth, index) => {
    const row = lengths.map((length) => square(cellAt.get(`${length} ${depth}`)));
    grid.append(element("span", { class: "depth" }, everyFew(index, percent(depth))), ...row);
  });
  grid.append(element("span"), ...lengths.map((length, index) => element("span", {}, everyFew(index, short(length)))));
  const scale = element("span", { class: "scale", style: `background: linear-gradient(90deg, ${COLOURS})` });
  const caption = ` 100%. Depth runs down, and length in ${unit} across. Hatched cells have unscored trials. Choose a cell to read its replies.`;
  root.append(element("div", { class: "scroll" }, grid), element("p", { class: "small" }, "Accuracy 0% ", scale, caption), details);
}
