// Draws a view. Layout takes quadratic time, so the items are cut into sections where few values cross, and dagre lays
// out each section only when it nears the screen. A value from far above enters through a dashed stub.

const SECTION_ITEMS = {
  least: 50,
  most: 120
};
const LONGEST_EDGE_ITEMS = 40;
const MOST_STUBS_OF_ITEM = 8;
const BOX = {
  width: 236,
  height: 58,
  stubHeight: 22,
  rankGap: 22,
  characters: 35
};

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const cutEnd = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const cutStart = (text, most) => (text.length > most ? `…${text.slice(1 - most)}` : text);

/** The [begin, end) of each section. */
function cutIntoSections(items) {
  const lastReader = items.map((item) => item.index);
  for (const item of items)
    for (const read of item.reads) lastReader[read.index] = item.index;
  const ending = new Array(items.length).fill(0);
  for (const index of lastReader) ending[index]++;
  const crossingBefore = [0];
  for (const {index} of items) crossingBefore.push(crossingBefore[index] + 1 - ending[index]);

  const sections = [];
  for (let begin = 0, end = 0; begin < items.length; begin = end) {
    end = Math.min(begin + SECTION_ITEMS.most, items.length);
    for (let cut = end - 1; cut >= begin + SECTION_ITEMS.least; cut--) {
      if (crossingBefore[cut] < crossingBefore[end]) end = cut;
    }
    sections.push([begin, end]);
  }
  return sections;
}

function layOut(items, begin, end) {
  const graph = new dagre.graphlib.Graph().setGraph({nodesep: 22, ranksep: BOX.rankGap, marginx: 24, marginy: 14});
  for (const item of items.slice(begin, end)) {
    graph.setNode(item.index, {item, width: BOX.width, height: BOX.height});
    const isNear = (read) => read.index >= Math.max(begin, item.index - LONGEST_EDGE_ITEMS);
    for (const read of item.reads.filter(isNear)) {
      const isFused = read.steps.some((step) => doesWork(step) && item.steps.includes(step));
      graph.setEdge(read.index, item.index, {isFused, weight: isFused ? 4 : 1});
    }
    for (const read of item.reads.filter((each) => !isNear(each)).slice(0, MOST_STUBS_OF_ITEM)) {
      const stub = `${read.index} to ${item.index}`;
      graph.setNode(stub, {item: read, isStub: true, width: BOX.width, height: BOX.stubHeight});
      graph.setEdge(stub, item.index, {});
    }
  }
  dagre.layout(graph);
  return graph;
}

function drawEdge({points, isFused}) {
  const at = ({x, y}) => `${x},${y}`;
  const bends = points.slice(1, -1).map((point, i) => {
    const next = points[i + 2];
    return `Q${at(point)} ${at({x: (point.x + next.x) / 2, y: (point.y + next.y) / 2})}`;
  });
  return svg(
    "path", {class: isFused ? "edge fused" : "edge", d: `M${at(points[0])}${bends.join("")}L${at(points.at(-1))}`});
}

function drawLabels(item) {
  const step = mainStep(item) ?? item.step;
  const badge = step ? `#${step.index}${step.calls ? ` · ${formatTime(step.milliseconds)}` : ""}` : "";
  return [
    svg("text", {class: "title", x: 9, y: 18}, cutEnd(item.title, Math.floor(27 - badge.length * 0.85))),
    svg("text", {class: "badge", x: BOX.width - 9, y: 18}, badge),
    svg("text", {x: 9, y: 35}, cutStart(item.name, BOX.characters)),
    svg("text", {x: 9, y: 50}, cutEnd(item.type, BOX.characters)),
  ];
}

class GraphView {
  /** `style(item)` gives {colour, classes}, and `onSelect(item)` hears of clicks. */
  constructor(container, items, {style, onSelect, zoom}) {
    Object.assign(this, {container, items, style, onSelect, zoom, boxes: new Map()});
    this.observer = new IntersectionObserver(
      (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({target}) => this.draw(target.section)),
      {root: container, rootMargin: "600px"},
    );
    this.sections = cutIntoSections(items).map(([begin, end]) => {
      const element = document.createElement("section");
      element.style.height = `${(end - begin) * BOX.height}px`;
      element.section = {begin, end, element};
      this.observer.observe(element);
      return element.section;
    });
    container.replaceChildren(...this.sections.map(({element}) => element));
    container.scrollTo(0, 0);
    this.draw(this.sections[0]);
    this.boxes.get(items[0])?.scrollIntoView({block: "nearest", inline: "center"});
  }

  close() {
    this.observer.disconnect();
  }

  draw(section) {
    if (!section || section.drawing) return;
    const graph = layOut(this.items, section.begin, section.end);
    section.size = graph.graph();
    section.drawing = svg(
      "svg",
      {viewBox: `0 0 ${section.size.width} ${section.size.height}`},
      ...graph.edges().map((edge) => drawEdge(graph.edge(edge))),
      ...graph.nodes().map((id) => this.drawBox(graph.node(id))),
    );
    section.element.style.height = "";
    section.element.append(section.drawing);
    this.resize(section);
  }

  drawBox({item, isStub, x, y, width, height}) {
    const box = svg(
      "g",
      {class: "box stub", transform: `translate(${x - width / 2} ${y - height / 2})`},
      svg("rect", {width, height, rx: item.node || item.step ? 5 : 16, fill: "#fff"}),
      svg("title", {}, [item.title, item.name, item.type].join("\n")),
      ...(isStub ? [svg("text", {x: 9, y: 15}, `↑ ${cutStart(item.name, BOX.characters - 2)}`)] : drawLabels(item)),
    );
    box.addEventListener("click", () => this.onSelect(item, isStub));
    if (!isStub) {
      this.boxes.set(item, box);
      this.paint(item);
    }
    return box;
  }

  paint(item) {
    const {colour, classes} = this.style(item);
    const box = this.boxes.get(item);
    box.setAttribute("class", ["box", ...classes].join(" "));
    box.firstChild.setAttribute("fill", colour ?? "#fff");
  }

  repaint() {
    for (const item of this.boxes.keys()) this.paint(item);
  }

  resize({drawing, size}) {
    drawing?.setAttribute("width", size.width * this.zoom);
    drawing?.setAttribute("height", size.height * this.zoom);
  }

  setZoom(zoom) {
    const middle = this.items[this.indexAt(this.container.scrollTop + this.container.clientHeight / 2)];
    this.zoom = zoom;
    this.sections.forEach((section) => this.resize(section));
    if (middle) this.reveal(middle);
  }

  reveal(item) {
    const position = this.sections.findIndex(({end}) => item.index < end);
    // The neighbours too, or their change of height would move the item.
    for (const near of [position - 1, position, position + 1]) this.draw(this.sections[near]);
    this.boxes.get(item).scrollIntoView({block: "center", inline: "center"});
  }

  /** Roughly the item at a height in the whole drawing. */
  indexAt(y) {
    for (const {begin, end, element} of this.sections) {
      if (y < element.offsetHeight) return begin + Math.floor(((end - begin) * y) / element.offsetHeight);
      y -= element.offsetHeight;
    }
    return this.items.length - 1;
  }

  /** One stripe for each item, and a frame around those on the screen. */
  drawOverview(canvas) {
    const {clientWidth: width, clientHeight: height} = canvas;
    Object.assign(canvas, {width, height});
    const context = canvas.getContext("2d");
    const scale = height / this.items.length;
    context.globalCompositeOperation = "darken";  // Where stripes share a pixel, the hottest shows.
    for (const item of this.items) {
      context.fillStyle = item.problems.length > 0 ? "#c01c28" : (this.style(item).colour ?? "#fff");
      context.fillRect(
        0, Math.floor(item.index * scale), width, Math.max(Math.ceil(scale), item.problems.length > 0 ? 3 : 1));
    }
    const first = this.indexAt(this.container.scrollTop);
    const last = this.indexAt(this.container.scrollTop + this.container.clientHeight);
    context.globalCompositeOperation = "source-over";
    context.strokeRect(0.5, first * scale, width - 1, Math.max((last + 1 - first) * scale, 3));
  }
}
