// The page's state and controls.

const VIEWS = [{name: "ONNX nodes", items: nodeItems}, {name: "kernels", items: stepItems}].filter(
  ({items}, index) => items.length > 0 || (index === 1 && nodeItems.length === 0));
const controls = Object.fromEntries(["title", "view", "colouring", "legend", "zoom", "search", "graph", "overview"].map(
  (id) => [id, document.getElementById(id)]));
let graphView = null;
let selected = null;

const colouring = () => COLOURINGS[controls.colouring.selectedIndex];

function styleOf(item) {
  const classes = {
    selected: item === selected,
    related: item !== selected && item.steps.some((step) => doesWork(step) && selected?.steps.includes(step)),
    faulty: item.problems.length > 0,
    idle: steps.length > 0 && (item.node || item.step) && !mainStep(item),
  };
  return {colour: colouring().colourOf(item), classes: Object.keys(classes).filter((name) => classes[name])};
}

let isOverviewDue = false;
function updateOverview() {
  if (isOverviewDue) return;
  isOverviewDue = true;
  requestAnimationFrame(() => {
    isOverviewDue = false;
    graphView.drawOverview(controls.overview);
  });
}

function showView(index) {
  controls.view.selectedIndex = index;
  graphView?.close();
  graphView = new GraphView(
    controls.graph, VIEWS[index].items, {style: styleOf, onSelect: select, zoom: controls.zoom.valueAsNumber});
  updateOverview();
}

function showColouring() {
  controls.legend.replaceChildren(...colouring().legend.map(([label, colour]) => {
    const swatch = html("span", "", label);
    swatch.style.background = colour;
    return swatch;
  }));
  graphView.repaint();
  updateOverview();
}

/** Shows an item of either view, or with none, the summary. */
function select(item, shouldReveal) {
  selected = item;
  if (item && graphView.items[item.index] !== item) showView(1 - controls.view.selectedIndex);
  if (item && shouldReveal) graphView.reveal(item);
  graphView.repaint();
  showInPanel(item ? describeItem(item, graphView.items) : describeSummary());
}

function switchView() {
  const counterpart = selected?.step?.nodeItems[0] ?? (selected?.node && stepItems[mainStep(selected)?.index]);
  showView(controls.view.selectedIndex);
  select(counterpart ?? null, true);
}

function showMatches() {
  if (controls.search.value.trim() === "") return select(selected, false);
  const found = search(graphView.items, controls.search.value);
  showInPanel([html("h2", "", `${found.length} found`), ...section("Enter goes to the next", found, describeFound)]);
}

function selectNextMatch() {
  const found = search(graphView.items, controls.search.value);
  if (found.length > 0) select(found[(found.indexOf(selected) + 1) % found.length], true);
}

function onKey(event) {
  const isSearching = event.target === controls.search;
  if (event.key === "Escape") select(null, false);
  if (event.key === "Enter" && isSearching) selectNextMatch();
  if (event.key === "/" && !isSearching) {
    event.preventDefault();
    controls.search.select();
  }
}

/** An address that ends in #NAME opens at that node. */
function selectFromAddress() {
  const name = new URLSearchParams(`name=${location.hash.slice(1)}`).get("name");
  select(name ? (search(graphView.items, name)[0] ?? null) : null, true);
}

document.title = `${report.model} · Camshaft`;
controls.title.textContent = report.model.split("/").slice(-2).join("/");
controls.view.append(...VIEWS.map(({name}) => new Option(name)));
controls.colouring.append(...COLOURINGS.map(({name}) => new Option(name)));
showView(0);
showColouring();
selectFromAddress();

controls.title.addEventListener("click", () => select(null, false));
controls.view.addEventListener("change", switchView);
controls.colouring.addEventListener("change", showColouring);
controls.zoom.addEventListener("input", () => graphView.setZoom(controls.zoom.valueAsNumber));
controls.search.addEventListener("input", showMatches);
controls.graph.addEventListener("scroll", updateOverview);
controls.overview.addEventListener("click", ({offsetY}) => {
  const item = graphView.items[Math.floor((offsetY / controls.overview.clientHeight) * graphView.items.length)];
  if (item) graphView.reveal(item);
});
window.addEventListener("keydown", onKey);
window.addEventListener("resize", updateOverview);
window.addEventListener("hashchange", selectFromAddress);
