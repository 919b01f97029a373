// Sorting, comparing, copying and charts. Users' text reaches the page only as text nodes and as chart data.
"use strict";

const dataOf = (element) => JSON.parse(element.querySelector("script").textContent);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const named = ({ name, isOwn }) => (isOwn ? [name, " ", element("span", { className: "own" }, "ours")] : [name]);

// The best entry comes first at the first click, and in these columns it has the lowest value.
const LOWER_IS_BETTER = ["Rank", "Could rank", "FLOPs", "Time"];

function sortBy(heading, direction) {
  const table = heading.closest("table"), isName = heading.classList.contains("name");
  const current = heading.getAttribute("aria-sort");
  const risesAtFirst = isName || LOWER_IS_BETTER.includes(heading.textContent);
  const rises = direction ? direction === "ascending" : current ? current === "descending" : risesAtFirst;
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rises ? "ascending" : "descending");
  const text = (row) => row.cells[heading.cellIndex].dataset.value ?? row.cells[heading.cellIndex].textContent;
  const sign = rises ? 1 : -1;
  const order = (a, b) => {
    if (isName) return sign * text(a).localeCompare(text(b), "en", { numeric: true });
    const [x, y] = [a, b].map((row) => parseFloat(text(row)));
    // Rows with no number stay last, either way.
    return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
  };
  // Ties keep the board's own order, whatever was sorted before, so that a link gives the same rows.
  for (const body of table.tBodies) body.append(...(body.unsorted ??= all("tr:not(.section)", body)).toSorted(order));
}

function compare(ranking) {
  const panel = ranking.querySelector(".comparison"), entries = (panel.entries ??= dataOf(panel));
  const ticked = all(":checked", ranking).map((box) => box.value), chosen = entries.filter(({ id }) => ticked.includes(id));
  if (chosen.length < 2) return panel.lastElementChild.replaceWith(element("div"));
  const [first] = chosen;
  const headings = ["Compared", `Score minus ${first.name}'s, paired by seed [95%]`, ...first.cells.map(([name]) => name)];
  const header = headings.map((name, index) => element("th", { scope: "col", className: index ? "" : "name" }, name));
  const lines = chosen.map((entry) => {
    const cells = [entry.leads[entries.indexOf(first)] ?? "", ...entry.cells.map(([, cell]) => cell)];
    const name = element("th", { scope: "row", className: "name" }, ...named(entry));
    return element("tr", {}, name, ...cells.map((cell) => element("td", {}, cell)));
  });
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...header)), element("tbody", {}, ...lines));
  panel.lastElementChild.replaceWith(
    element("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: "The compared entries" }, table));
}

async function copy(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  // A page that is served without HTTPS has no clipboard, and there the text is left selected.
  const isCopied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
  button.textContent = isCopied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

// The colours are mid-tones, which stand out in light and dark. With the shapes they make 42 symbols.
const COLOURS = ["#2b8fd0", "#009e73", "#c2609a", "#a87f00", "#8672e6", "#d1495b"];
const SHAPES = [
  "M-.9,0A.9,.9 0 1 0 .9,0A.9,.9 0 1 0 -.9,0Z", "M-.8,-.8H.8V.8H-.8Z", "M0,-1L1,.8H-1Z", "M-1,0H1M0,-1V1",
  "M0,1L1,-.8H-1Z", "M-.8,-.8L.8,.8M-.8,.8L.8,-.8", "M0,-1L1,0L0,1L-1,0Z"];
const STAR = "M0,-1.1L.3,-.35L1.1,-.35L.45,.15L.7,.95L0,.5L-.7,.95L-.45,.15L-1.1,-.35L-.3,-.35Z";

function symbolOf({ kind, style }) {
  if (kind === "retrain") return { colour: "#d55e00", shape: STAR };
  return { colour: kind === "control" ? "#808080" : COLOURS[style % COLOURS.length], shape: SHAPES[style % SHAPES.length] };
}

function legendItem(point) {
  const symbol = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  symbol.setAttribute("viewBox", "-1.3 -1.3 2.6 2.6");
  symbol.ariaHidden = true;
  symbol.innerHTML = `<path d="${point.shape}" stroke="${point.colour}"/>`;
  return element("li", { point }, symbol, ...named(point));
}

function specification(chart) {
  // An axis reaches a little beyond its last point, which leaves room for a name.
  const upTo = (field) => ({ domain: [0, 1.05 * Math.max(1, ...chart.points.map((point) => point[field]))], nice: false });
  const x = { field: "x", type: "quantitative", title: chart.x, scale: upTo("x"), axis: { tickCount: 5 } };
  if (chart.isCurve) x.axis = { tickCount: 5, tickMinStep: 1 };
  if (chart.costLimit) {
    // It is linear near zero, since some methods cost nothing.
    x.scale = { type: "symlog", constant: 0.001, ...upTo("x") };
    x.axis = { values: [0, 0.01, 0.1, 1], format: ".0%" };
  }
  const y = { field: "y", type: "quantitative", title: chart.y, scale: upTo("y"), axis: { tickCount: 5 } };
  const color = { field: "colour", scale: null }, shape = { field: "shape", scale: null }, description = { field: "description" };
  const behind = chart.isCurve
    ? { mark: { type: "line", aria: false }, encoding: { y, color, detail: { field: "kind" } } }
    : { mark: { type: "rule", opacity: 0.4, aria: false }, encoding: { y: { ...y, field: "low" }, y2: { field: "high" }, color } };
  const limit = { data: { values: [{ x: chart.costLimit }] }, mark: { type: "rule", color: "#808080", strokeDash: [4, 4], aria: false } };
  return {
    width: "container", height: "container", background: null, padding: 8,
    config: { axis: { labelFontSize: 13, titleFontSize: 13, titleFontWeight: 400 }, view: { stroke: null }, font: "system-ui, sans-serif" },
    data: { values: chart.points },
    params: [{ name: "chosen", value: -1 }],
    encoding: { x },
    layer: [
      behind,
      ...(chart.costLimit ? [limit] : []),
      // The symbols are outlines, so that one does not hide another.
      { name: "points", mark: { type: "point", opacity: 1, strokeWidth: 2, size: chart.isCurve ? 45 : 130 }, encoding: { y, color, shape, description } },
      { transform: [{ filter: "datum.index === chosen" }], mark: { type: "point", size: 600, strokeWidth: 2, aria: false }, encoding: { y, color } },
    ],
  };
}

// Vega places each name where it covers nothing. One that finds no room is still in the legend.
function withLabels(compiled) {
  const update = { text: { field: "datum.label" }, fontSize: { value: 12 }, limit: { value: 130 } };
  const anchor = ["right", "left", "top", "bottom", "top-right", "bottom-right", "top-left", "bottom-left"];
  const transform = [{ type: "label", anchor, offset: [2], size: { signal: "[width, height]" } }];
  compiled.marks.push({ type: "text", aria: false, interactive: false, from: { data: "points_marks" }, encode: { update }, transform });
  return compiled;
}

async function draw(figure) {
  if (!window.vegaEmbed) return figure.replaceChildren("For this chart, install vl-convert-python and write the page again.");
  const chart = dataOf(figure), list = figure.querySelector("select"), readout = figure.querySelector("output");
  const across = (value) => (chart.costLimit ? `${+(100 * value).toPrecision(3)}%` : chart.isCurve ? value : value.toFixed(2));
  chart.points.forEach((point, index) => {
    const isLast = chart.points[index + 1]?.kind !== point.kind;
    Object.assign(point, { index }, symbolOf(point));
    point.label = !chart.isCurve || isLast ? point.name : "";
    point.description = `${point.name}. ${chart.x}: ${across(point.x)}. ${chart.y}: ${point.y.toFixed(2)}.`;
    if (point.label) figure.querySelector(".legend").append(legendItem(point));
    list.append(new Option(chart.isCurve ? `${point.name}, ${point.x}` : point.name, index));
  });
  const options = { actions: false, renderer: "svg", tooltip: false, patch: withLabels };
  const { view } = await vegaEmbed(figure.querySelector(".plot"), specification(chart), options);
  const from = (x, y) => (mark) => Math.hypot(mark.x - x, mark.y - y);
  const choose = (index) => {
    const marks = view.data("points_marks"), own = marks.find((mark) => mark.datum.index === index);
    // Points that lie on each other cannot be reached one by one, so they are named together.
    const alike = own ? marks.filter((mark) => mark !== own && from(own.x, own.y)(mark) < 2) : [];
    list.value = own ? index : "";
    readout.textContent = own ? [own, ...alike].map((mark) => mark.datum.description).join("\n") : "";
    for (const item of all(".legend li", figure)) item.ariaCurrent = item.point.name === own?.datum.name || null;
    view.signal("chosen", own ? index : -1).runAsync();
  };
  const chooseNearest = ({ clientX, clientY }) => {
    const { left, top } = figure.querySelector(".plot svg").getBoundingClientRect(), [x, y] = view.origin();
    const distance = from(clientX - left - x - view.padding().left, clientY - top - y - view.padding().top);
    const [nearest] = view.data("points_marks").toSorted((a, b) => distance(a) - distance(b));
    // A finger needs a larger target than the point.
    if (distance(nearest) < 30) choose(nearest.datum.index);
  };
  list.addEventListener("change", () => choose(parseInt(list.value)));
  for (const event of ["pointerdown", "pointermove"]) {
    figure.querySelector(".plot").addEventListener(event, chooseNearest);
    for (const item of all(".legend li", figure)) item.addEventListener(event, () => choose(item.point.index));
  }
  figure.view = view;
}

// The address holds what the reader has sorted, ticked and opened, so that a copy of it shows the same.
function sortKey(heading) {
  const table = heading.closest("table");
  const owner = table.dataset.key ?? `${table.closest("details")?.id ?? ""} ${table.parentElement.ariaLabel}`.trim();
  return `${owner}: ${heading.textContent}`;
}

function remember(anchor = location.hash.slice(1)) {
  const query = new URLSearchParams([
    ...all("[aria-sort]").map((heading) => [heading.getAttribute("aria-sort"), sortKey(heading)]),
    ...all(".scores :checked").map((box) => ["compare", box.value]),
    ...all("details[id][open]").filter(({ id }) => id !== anchor).map(({ id }) => ["open", id]),
  ]);
  history.replaceState(null, "", Object.assign(new URL(location), { search: query, hash: anchor }));
}

function restore() {
  const query = new URLSearchParams(location.search);
  for (const direction of ["ascending", "descending"].filter((name) => query.has(name)))
    for (const { parentElement: heading } of all("th button"))
      if (query.getAll(direction).includes(sortKey(heading))) sortBy(heading, direction);
  for (const box of all(".scores input")) box.checked = query.getAll("compare").includes(box.value);
  all(".ranking").forEach(compare);
  for (const row of all("details[id]")) row.open = query.getAll("open").includes(row.id);
}

function reveal() {
  const row = document.getElementById(location.hash.slice(1));
  if (row?.tagName !== "DETAILS") return;
  row.open = true;
  row.firstElementChild.focus();
  remember();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("th button"), row = target.closest("details[id] > summary")?.parentElement;
  if (button) sortBy(button.parentElement);
  if (target.matches(".copy")) copy(target);
  if (target.matches(".scores input")) compare(target.closest(".ranking"));
  // The reader is now at the table, so a link should no longer jump to an entry's details.
  if (button || target.matches(".scores input")) remember((target.closest("details[id]") ?? target.closest("section")?.querySelector("h2[id]"))?.id ?? "");
  if (target.closest(".scores a")) setTimeout(reveal);
  if (row) setTimeout(() => remember(row.open ? row.id : ""));
});
addEventListener("hashchange", reveal);
restore();
reveal();

// A board has dozens of charts, so each is drawn when it comes near the screen or gets the focus.
const drawOnce = (figure) => (figure.drawn ??= draw(figure));
const watcher = new IntersectionObserver(
  (seen) => seen.forEach(({ isIntersecting, target }) => isIntersecting && target.checkVisibility() && drawOnce(target)),
  { rootMargin: "400px" });
for (const figure of document.querySelectorAll("figure")) {
  watcher.observe(figure);
  figure.addEventListener("focusin", () => drawOnce(figure));
  figure.closest("details")?.addEventListener("toggle", () => drawOnce(figure));
}
