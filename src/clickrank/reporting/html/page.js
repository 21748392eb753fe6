const axis = {
  gridcolor: "#eef1f5", zeroline: false, ticklabelstandoff: 4, automargin: true, fixedrange: true,
  hoverformat: ",.4~r", title: { standoff: 8 },
};
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#475467" },
    margin: { l: 8, r: 12, t: 8, b: 8 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", align: "left", font: { color: "#1d2939" } },
    // With any drag mode, Plotly takes the touches that would scroll the page.
    dragmode: false,
    xaxis: axis,
    yaxis: axis,
  },
};

function hoverText(trace, layout) {
  const named = (name, value) => (layout[name]?.title?.text ? `${layout[name].title.text}: ${value}` : value);
  const lines = [named("xaxis", "%{x}"), named(trace.yaxis ? "yaxis2" : "yaxis", "%{y}")];
  return `<b>%{fullData.name}</b><br>${lines.join("<br>")}<extra></extra>`;
}

// A hidden chart has no width, so it is drawn when it is shown.
function drawCharts() {
  for (const plot of document.querySelectorAll("figure:not([hidden]) .plot")) {
    if (plot.data) {
      Plotly.Plots.resize(plot);
      continue;
    }
    const { data, layout: { height = 280, ...layout } } = JSON.parse(plot.dataset.figure);
    const traces = data.map((trace) => ({ hovertemplate: hoverText(trace, layout), ...trace }));
    plot.style.height = `${height}px`;
    Plotly.newPlot(plot, traces, { ...layout, template }, { responsive: true, displayModeBar: false });
    plot.on("plotly_click", ({ points }) => plot.dispatchEvent(new CustomEvent("pick", { detail: points[0], bubbles: true })));
  }
}

drawCharts();

// A tap shows a point's figures, so only a mouse follows its link.
document.addEventListener("pick", ({ detail }) => {
  if (detail.customdata && matchMedia("(hover: hover)").matches) location.href = detail.customdata;
});

for (const button of document.querySelectorAll(".show-all")) {
  button.addEventListener("click", () => {
    for (const row of button.parentElement.querySelectorAll(".more")) row.hidden = false;
    button.remove();
  });
}

for (const select of document.querySelectorAll("select")) {
  select.selectedIndex = 0;
  select.addEventListener("change", () => {
    const top = select.getBoundingClientRect().top;
    for (const other of document.querySelectorAll("select")) other.value = select.value;
    for (const figure of document.querySelectorAll("[data-output]")) figure.hidden = figure.dataset.output !== select.value;
    drawCharts();
    scrollBy(0, select.getBoundingClientRect().top - top);
  });
}
