// The same formulas as harness/stats/curves.py. A browser test holds the two together.
const model = {
  tau: (quality) => 0.12 + 0.35 * quality,
  floor: (quality, chunks) => Math.min(0.95, Math.max(0.03, 0.08 + 0.55 * quality - (0.35 * (chunks - 8)) / 88)),
  recall(depth, quality, chunks) {
    const [tau, floor] = [this.tau(quality), this.floor(quality, chunks)];
    return floor + ((1 - floor) * (Math.exp(-depth / tau) + Math.exp(-(1 - depth) / tau))) / (1 + Math.exp(-1 / tau));
  },
};

(function simulator() {
  const BINS = 20;
  const SWEEP_TRIALS = 60 * (BINS + 1);
  const byId = (id) => document.getElementById(id);
  const value = (id) => byId(id).valueAsNumber;
  const recall = (depth) => model.recall(depth, value("quality"), value("chunks"));
  const choices = MEASURED.flatMap(({ quality, lengths }) => lengths.map((length) => ({ quality, ...length })));
  let bins, points = [], sweeping = null;

  function drawCurve() {
    const { width, height } = byId("curve").getBoundingClientRect();
    const x = (depth) => 44 + depth * (width - 60);
    const y = (share) => 12 + (1 - share) * (height - 40);
    const line = (pairs, kind) => shape("polyline", { class: kind, points: pairs.map(([d, p]) => `${x(d)},${y(p)}`).join(" ") });
    const dot = (depth, share, r, kind) => shape("circle", { class: kind, cx: x(depth), cy: y(share), r });
    const floor = model.floor(value("quality"), value("chunks"));
    const drawn = bins.flatMap((bin, index) => (bin.trials ? [[index / BINS, bin.hits / bin.trials]] : []));
    const depth = value("depth");
    byId("curve").setAttribute("viewBox", `0 0 ${width} ${height}`);
    byId("curve").replaceChildren(
      ...[0, 0.25, 0.5, 0.75, 1].flatMap((tick) => [
        line([[0, tick], [1, tick]], "grid"),
        shape("text", { x: 36, y: y(tick) + 4, "text-anchor": "end" }, percent(tick)),
        shape("text", { x: x(tick), y: height - 6, "text-anchor": "middle" }, tick === 0.5 ? "depth 50%" : percent(tick)),
      ]),
      line([[0, floor], [1, floor]], "floor"),
      shape("text", { x: x(0) + 4, y: y(floor) - 5 }, "floor"),
      line([[depth, 0], [depth, 1]], "floor"),
      line(Array.from({ length: 101 }, (_, step) => [step / 100, recall(step / 100)]), "theory"),
      line(drawn, "draws"),
      ...drawn.map(([at, share]) => dot(at, share, 3.5, "draw")),
      ...points.flatMap((point) => [
        line([[point.depth, point.low], [point.depth, point.high]], "interval"),
        shape("rect", { class: "point", x: x(point.depth) - 4, y: y(point.accuracy) - 4, width: 8, height: 8 }),
      ]),
      dot(depth, recall(depth), 6, "here"),
    );
  }

  function render() {
    const [chunks, depth, quality] = ["chunks", "depth", "quality"].map(value);
    const total = (key) => bins.reduce((sum, bin) => sum + bin[key], 0);
    const readouts = {
      "chunks-shown": `${chunks} chunks`,
      "depth-shown": percent(depth),
      "quality-shown": quality.toFixed(2),
      recall: `${(recall(depth) * 100).toFixed(1)}%`,
      tau: model.tau(quality).toFixed(3),
      floor: model.floor(quality, chunks).toFixed(3),
      trials: total("trials"),
      accuracy: total("trials") ? percent(total("hits") / total("trials")) : "–",
    };
    for (const [id, text] of Object.entries(readouts)) byId(id).textContent = text;
    const chunk = (_, index) => element("span", { style: `background: ${colourOf(recall(index / (chunks - 1)))}` });
    byId("chunk-row").replaceChildren(...Array.from({ length: chunks }, chunk));
    byId("needle").style.left = `${depth * 100}%`;
    drawCurve();
  }

  function draw(depth) {
    const hit = Math.random() < recall(depth);
    const bin = bins[Math.round(depth * BINS)];
    bin.trials += 1;
    bin.hits += hit;
    return hit;
  }

  function runTrial() {
    const hit = draw(value("depth"));
    byId("result").textContent = hit ? "✓ Found" : "✗ Missed";
    byId("result").className = `outcome ${hit ? "hit" : "miss"}`;
    byId("result").animate({ transform: ["scale(1.35)", "scale(1)"] }, 300);
    byId("needle").animate({ boxShadow: [`0 0 0 14px ${hit ? "#0072b2" : "#d55e00"}`, "0 0 0 2px #fff"] }, 500);
    render();
  }

  function stopSweep() {
    clearInterval(sweeping);
    sweeping = null;
    byId("sweep").setAttribute("aria-pressed", false);
  }

  function toggleSweep() {
    if (sweeping) return stopSweep();
    let done = 0;
    byId("sweep").setAttribute("aria-pressed", true);
    sweeping = setInterval(() => {
      byId("depth").value = ((done / 20) % (BINS + 1)) / BINS;
      for (let trial = 0; trial < 20; trial++) draw(value("depth"));
      if ((done += 20) >= SWEEP_TRIALS) stopSweep();
      render();
    }, 50);
  }

  // Draws from another curve would no longer belong on this one.
  function clearDraws() {
    stopSweep();
    bins = Array.from({ length: BINS + 1 }, () => ({ hits: 0, trials: 0 }));
    byId("result").textContent = byId("result").className = "";
    render();
  }

  function drag(event) {
    if (!event.buttons) return;
    byId("context").setPointerCapture(event.pointerId);
    const { left, width } = byId("chunk-row").getBoundingClientRect();
    byId("depth").value = (event.clientX - left) / width;
    render();
  }

  // Back to the fit, where there is one.
  function reset() {
    const choice = choices[byId("measured").selectedIndex] ?? {};
    for (const id of ["chunks", "depth", "quality"]) byId(id).value = choice[id] ?? byId(id).defaultValue;
    points = choice.points ?? [];
    clearDraws();
  }

  // After Back, a browser puts the controls as they were, and tells no one.
  function followTheControls() {
    points = choices[byId("measured").selectedIndex]?.points ?? [];
    render();
  }

  byId("chunks").oninput = byId("quality").oninput = clearDraws;
  byId("measured").onchange = byId("reset").onclick = reset;
  window.addEventListener("pageshow", () => setTimeout(followTheControls));
  byId("depth").oninput = window.onresize = render;
  byId("context").onpointerdown = byId("context").onpointermove = drag;
  byId("run-trial").onclick = runTrial;
  byId("sweep").onclick = toggleSweep;
  if (choices.length) {
    byId("measured").append(...choices.map((choice) => element("option", {}, choice.label)));
    byId("measured").selectedIndex = MEASURED[0].lengths.length - 1;
    document.querySelectorAll("#simulator [hidden]").forEach((node) => (node.hidden = false));
  }
  reset();
})();
