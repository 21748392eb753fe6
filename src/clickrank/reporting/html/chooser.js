const amount = (value) => value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });
const percent = (above, below) => (below ? `${(100 * above / below).toFixed(above && above / below < 0.1 ? 2 : 1)}%` : "-");

// Returns the place in the sweep, and the threshold for which the counts there hold.
function nearest({ at, passing }, wanted) {
  const above = at.findIndex((threshold) => threshold >= wanted);
  const below = Math.max(above - 1, 0);
  if (Object.values(passing).flat().every((counts) => counts[above] === counts[below])) return [above, wanted];
  const place = at[above] - wanted <= wanted - at[below] ? above : below;
  return [place, at[place]];
}

function outcome([clicks, others], place, [falseAlarmCost, missCost], unit) {
  const [hits, falseAlarms, whole] = [clicks[place], others[place], clicks[0] + others[0]];
  const misses = Math.max(clicks[0] - hits, 0);
  const cost = falseAlarmCost * falseAlarms + missCost * misses;
  return {
    precision: percent(hits, hits + falseAlarms),
    recall: percent(hits, clicks[0]),
    F1: clicks[0] ? (2 * hits / (hits + falseAlarms + clicks[0])).toFixed(4) : "-",
    "predicted to click": percent(hits + falseAlarms, whole),
    "clicks found": amount(hits),
    "false alarms": amount(falseAlarms),
    "missed clicks": amount(misses),
    "rightly left out": amount(Math.max(others[0] - falseAlarms, 0)),
    cost: amount(cost),
    [`cost per 1,000 ${unit === "weight" ? "of weight" : unit}`]: amount(1000 * cost / whole),
  };
}

function fill(table, columns) {
  const row = (tag, texts) => {
    const cells = texts.map((textContent) => Object.assign(document.createElement(tag), { textContent }));
    cells[0].className = "text";
    table.insertRow().append(...cells);
  };
  const outcomes = Object.values(columns);
  table.replaceChildren();
  row("th", ["", ...Object.keys(columns)]);
  for (const name of Object.keys(outcomes[0])) row("td", [name, ...outcomes.map((one) => one[name])]);
}

for (const choice of document.querySelectorAll(".choice")) {
  const sweep = JSON.parse(choice.dataset.sweep);
  const control = (name) => choice.querySelector(`[name=${name}]`);
  const [box, slider, costBoxes] = [control("threshold"), control("slider"), [control("false_alarm"), control("miss")]];
  const plots = [...choice.closest("section").querySelectorAll(`[data-output="${choice.parentElement.dataset.output}"] .plot`)];
  let threshold = sweep.chosen;

  const show = (wanted, source) => {
    if (Number.isNaN(wanted)) return;
    let place;
    [place, threshold] = nearest(sweep, Math.min(Math.max(wanted, 0), 1));
    const costs = costBoxes.map((one) => Math.max(one.valueAsNumber || 0, 0));
    const columns = Object.entries(sweep.passing).map(([part, counts]) => [part, outcome(counts, place, costs, sweep.unit)]);
    fill(choice.querySelector("table"), Object.fromEntries(columns));
    choice.querySelector(".setting").textContent = `--set decision.threshold=${threshold}`;
    choice.querySelector(".costs").textContent = costs.every(Boolean)
      ? `--set decision.false_positive_cost=${costs[0]} \\\n--set decision.false_negative_cost=${costs[1]}`
      : "two costs above zero";
    for (const input of [box, slider]) if (input !== source) input.value = threshold;
    const cursor = { type: "line", x0: threshold, x1: threshold, yref: "paper", y0: 0, y1: 1, line: { color: "#1d2939", width: 1 } };
    for (const plot of plots) {
      const isMoved = threshold !== sweep.chosen;
      if (plot.data && (isMoved || plot.layout.shapes[1])) Plotly.relayout(plot, { shapes: [plot.layout.shapes[0], ...(isMoved ? [cursor] : [])] });
    }
  };

  box.addEventListener("input", () => show(box.valueAsNumber, box));
  box.addEventListener("change", () => show(threshold));
  slider.addEventListener("input", () => show(Number(slider.valueAsNumber.toPrecision(3)), slider));
  for (const one of costBoxes) one.addEventListener("input", () => show(threshold));
  for (const name of ["chosen", "best"]) control(name).addEventListener("click", () => show(sweep[name]));
  for (const plot of plots) plot.addEventListener("pick", ({ detail }) => show(detail.x));
  show(threshold);
}
