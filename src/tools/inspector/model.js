// Turns the report into views. A view is a list of items, each after those that it reads:
//   {index, title, name, type, reads: items, steps, problems, error, and a node, a step or neither}.

const report = JSON.parse(document.getElementById("report").textContent);
const steps = report.steps.map((step, index) => ({...step, index, nodeItems: []}));
const totalMilliseconds = steps.reduce((total, step) => total + (step.milliseconds ?? 0), 0);
const longestMilliseconds = steps.reduce((most, step) => Math.max(most, step.milliseconds ?? 0), 0);
const doesWork = (step) => step.kind === "kernel" || step.kind === "host";

/** The run of the verification that is shown: the first that failed, if any did. */
const verifiedRun = report.verification?.runs.find((run) => !run?.passed) ?? report.verification?.runs[0];
const verifiedKernels = verifiedRun?.kernels ?? [];
const faultyKernel = verifiedKernels[verifiedRun?.fault?.kernel];

function append(map, key, value) {
  if (!map.has(key)) map.set(key, []);
  map.get(key).push(value);
}

function makeItem(fields) {
  return {reads: [], steps: [], problems: [], error: null, ...fields};
}

function numbered(items) {
  items.forEach((item, index) => {
    item.index = index;
    item.reads = [...new Set(item.reads)];
  });
  return items;
}

/** The main graph's nodes, without those that only prepare weights. Inputs come just before their first use. */
function makeNodeItems({inputs, outputs, nodes}) {
  const items = [];
  const makers = new Map();
  const foldedMakers = new Map();
  const faultyNames = report.obstacles.map(({node}) => node);
  const isFaulty = ({name, inner_nodes}) =>
    faultyNames.some((faulty) => faulty === name || faulty.startsWith(`${name}/`) || inner_nodes.includes(faulty));
  const isWeight = (node) => !/^(Random|Bernoulli|Multinomial)/.test(node.op_type) && !isFaulty(node) &&
    !node.outputs.some(({name}) => results.has(name));
  const unplaced = new Map(inputs.map((input) => [input.name, input]));
  const results = new Map(outputs.map((output) => [output.name, output]));
  const add = (item, values) => {
    items.push(item);
    for (const {name} of values) {
      makers.set(name, item);
      if (results.has(name)) items.push(makeItem({title: "output", ...results.get(name), reads: [item]}));
    }
  };
  const makerOf = ({name}) => {
    const input = unplaced.get(name);
    if (unplaced.delete(name)) add(makeItem({title: "input", ...input}), [input]);
    return makers.get(name);
  };
  for (const node of nodes) {
    const reads = node.inputs.map(makerOf).filter(Boolean);
    if (reads.length === 0 && isWeight(node)) {
      if (node.op_type !== "Constant") node.outputs.forEach(({name}) => foldedMakers.set(name, node));
      continue;
    }
    add(makeItem({title: node.op_type, name: node.name, type: node.outputs[0]?.type ?? "", node, reads}), node.outputs);
  }
  inputs.forEach(makerOf);
  return {items: numbered(items), makers, foldedMakers};
}

const {items: nodeItems, makers: itemOfValue, foldedMakers} =
  makeNodeItems(report.graph ?? {inputs: [], outputs: [], nodes: []});
const itemsOfNodeName = new Map();
for (const item of nodeItems.filter((each) => each.node)) {
  for (const name of [item.name, ...item.node.inner_nodes]) append(itemsOfNodeName, name, item);
}

/** A node in a subgraph belongs to the node that holds it. So does one in a function, whose name is "call/node". */
function itemsOfNode(name) {
  for (let end = name.length; end > 0; end = name.lastIndexOf("/", end - 1)) {
    const items = itemsOfNodeName.get(name.slice(0, end));
    if (items) return items;
  }
  return [];
}

const stepItems = [];
const stepItemsOfNodeName = new Map();
for (const step of steps) {
  const item = makeItem({title: step.operation, name: step.nodes[0]?.name ?? "", type: step.results, step});
  item.reads = step.reads.map((index) => stepItems[index]);
  item.steps = [step];
  stepItems.push(item);
  for (const {name} of step.nodes) append(stepItemsOfNodeName, name, item);
  step.nodeItems = [...new Set(step.nodes.flatMap(({name}) => itemsOfNode(name)))];
  for (const nodeItem of step.nodeItems) nodeItem.steps.push(step);
}
numbered(stepItems);

for (const obstacle of report.obstacles) {
  for (const item of itemsOfNode(obstacle.node)) item.problems.push(obstacle);
}
for (const kernel of verifiedKernels) {
  const named =
    (kernel.nodes ?? []).flatMap(({name}) => [...itemsOfNode(name), ...(stepItemsOfNodeName.get(name) ?? [])]);
  for (const item of new Set(named)) {
    if (kernel === faultyKernel) item.problems.push({cause: verifiedRun.fault.explanation});
    if (kernel.error !== null && kernel.error >= (item.error?.error ?? 0)) item.error = kernel;
  }
}

/** The step that stands for an item: the slowest of those that do its work, or else the last. */
function mainStep(item) {
  const slower = (best, step) => ((step.milliseconds ?? 0) >= (best?.milliseconds ?? 0) ? step : best);
  return item.steps.filter(doesWork).reduce(slower, undefined);
}

function search(items, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf =
    ({title, name, type, node, step}) => [title, name, type, ...(node?.inner_nodes ?? [])]
                                           .concat([
                                             ...(node?.inputs ?? []), ...(node?.outputs ?? []), ...(step?.nodes ?? [])
                                           ].map((each) => each.name))
                                           .join(" ")
                                           .toLowerCase();
  const found = items.filter((item) => words.every((word) => (item.searchText ??= textOf(item)).includes(word)));
  return [...found.filter((item) => item.name === query), ...found.filter((item) => item.name !== query)];
}

const formatTime = (ms) => (ms >= 1 ? `${ms.toFixed(2)} ms` : `${(ms * 1000).toFixed(1)} µs`);
const formatError = (error) => (error >= 1e308 ? "NaN or overflow" : Number(error).toExponential(1));

/** From pale at 0 to red at 1, always light enough for dark text. */
const heat = (level) => `hsl(${52 - 44 * level} 100% ${95 - 29 * level}%)`;
const PRECISION_COLOURS = new Map([["float32", "#cfe2ff"], ["float16", "#c9f0d2"], ["bfloat16", "#e6d9fb"]]);

/** Each gives an item's colour, or nothing, and a legend of [label, colour]. */
const COLOURINGS = [
  {
    name: "error",
    isOffered: verifiedKernels.length > 0,
    colourOf: ({error}) => error && heat(Math.min(Math.max(1 + Math.log10(error.error) / 7, 0), 1)),
    legend: [["1e-7", heat(0)], ["3e-4", heat(0.5)], ["1", heat(1)]],
  },
  {
    name: "time",
    isOffered: totalMilliseconds > 0,
    colourOf: (item) => mainStep(item) && heat((mainStep(item).milliseconds ?? 0) / longestMilliseconds),
    legend: [0, 0.5, 1].map((level) => [formatTime(level * longestMilliseconds), heat(level)]),
  },
  {
    name: "precision",
    isOffered: true,
    colourOf: (item) => mainStep(item) && (PRECISION_COLOURS.get(mainStep(item).precision) ?? "#e4e7ec"),
    legend: [...PRECISION_COLOURS, ["other", "#e4e7ec"]],
  },
].filter((colouring) => colouring.isOffered);
