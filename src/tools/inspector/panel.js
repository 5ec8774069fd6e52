// The side panel. Everything from the model goes in as text nodes, never as markup.

const MOST_ROWS = 200;

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.flat().filter((child) => child !== undefined && child !== null && child !== false));
  return element;
}

const row = (label, value) => html("div", "row", html("span", "", label), html("span", "faint", value));

/** Text that leads to `item`, if there is one. */
function link(text, item) {
  if (!item) return text;
  const button = html("button", "", text);
  button.addEventListener("click", () => select(item, true));
  return button;
}

function section(title, entries, describe = (entry) => entry) {
  if (entries.length === 0) return [];
  const rest = entries.length > MOST_ROWS && html("p", "faint", `and ${entries.length - MOST_ROWS} more`);
  return [html("h3", "", title), ...entries.slice(0, MOST_ROWS).map(describe), rest];
}

function describeProblem({node, cause, details, remedy}) {
  const lines = [node && link(node, itemsOfNode(node)[0]), cause, ...(details ?? []), remedy && `Remedy: ${remedy}`];
  return html("div", "problem", lines.filter(Boolean).map((line) => html("p", "", line)));
}

const shareOfRun = (step) =>
  `${formatTime(step.milliseconds)}, ${((100 * step.milliseconds) / totalMilliseconds).toFixed(1)}%`;

function describeStep(step) {
  const rate = (amount, unit) => `${(amount / step.milliseconds / 1e6).toFixed(1)} ${unit}`;
  const isTimed = step.milliseconds > 0;
  return [
    html("h3", "", `${step.kind} #${step.index}`),
    html("p", "", link(step.operation, stepItems[step.index])),
    step.precision && row("precision", step.precision),
    step.results && row("gives", step.results),
    step.tactic && row("tactic", step.tactic),
    isTimed && row(step.calls > 1 ? `time of ${step.calls} calls` : "time", shareOfRun(step)),
    isTimed && step.bytes > 0 && row("bandwidth", rate(step.bytes, "GB/s")),
    isTimed && step.flops > 0 && row("arithmetic", rate(step.flops, "GFLOP/s")),
    isTimed && step.floor_milliseconds > 0 &&
      row("of the device's limit", `${((100 * step.floor_milliseconds) / step.milliseconds).toFixed(0)}%`),
    ...step.nodes.map(({name, op_type}) => row(op_type, link(name, itemsOfNode(name)[0]))),
  ];
}

function describeError(kernel) {
  const rows =
    [["against the reference", kernel.error], ["inherited", kernel.inherited_error], ["made here", kernel.own_error]];
  return section(
    "Relative error", rows.filter(([, error]) => typeof error === "number"),
    ([label, error]) => row(label, formatError(error)));
}

function describeItem(item, items) {
  const {node} = item;
  const sourceOf = (name) => (foldedMakers.has(name) ? `, folded from ${foldedMakers.get(name).op_type}` : "");
  const describeValue = ({name, type}) => row(link(name, itemOfValue.get(name)), (type || "unknown") + sourceOf(name));
  const readers = items.filter((other) => other.reads.includes(item));
  return [
    html("h2", "", item.title),
    html("p", "faint", item.name),
    !node && !item.step && html("p", "", item.type),
    ...item.problems.map(describeProblem),
    ...(item.error ? describeError(item.error) : []),
    ...section("Attributes", Object.entries(node?.attributes ?? {}), ([name, value]) => row(name, value)),
    ...section("Inputs", node?.inputs ?? [], describeValue),
    ...section("Outputs", node?.outputs ?? [], describeValue),
    ...section("Reads", node ? [] : item.reads, describeFound),
    ...section("Read by", readers, describeFound),
    node && steps.length > 0 && item.steps.length === 0 &&
      html("p", "faint", "No step does its work: it was folded away, is only a view, or did not run."),
    ...item.steps.slice(0, MOST_ROWS).flatMap(describeStep),
  ];
}

const describeFound = (item) => row(link(item.name || item.title, item), cutEnd(item.title, 30));

function describeVerification() {
  const fault = verifiedRun.fault && {node: faultyKernel?.nodes?.[0]?.name, cause: verifiedRun.fault.explanation};
  return [
    html("h3", "", `Verification ${report.verification.passed ? "passed" : "failed"}`),
    fault && describeProblem(fault),
    ...(verifiedRun.outputs ?? []).map(({name, error}) => row(name, formatError(error))),
  ];
}

function describeSummary() {
  const typeOf = ({dtype, shape}) => (shape ? `${dtype}[${shape.join(", ")}]` : dtype);
  const describePort = (port) => row(link(port.name, itemOfValue.get(port.name)), port.type ?? typeOf(port));
  const slowest = steps.filter((step) => step.milliseconds > 0).sort((a, b) => b.milliseconds - a.milliseconds);
  const operators = Object.entries(report.operators ?? {}).sort((a, b) => b[1] - a[1]);
  return [
    html("h2", "", "Summary"),
    report.device && row("built for", `${report.precision} on ${report.device_description}`),
    report.graph && row("nodes", `${operators.reduce((total, [, count]) => total + count, 0)}`),
    foldedMakers.size > 0 && row("of which only prepare weights", `${new Set(foldedMakers.values()).size}, not drawn`),
    report.device && row("kernels", `${steps.filter((step) => step.kind === "kernel").length}`),
    report.device && row("weights", `${(report.weight_bytes / 2 ** 20).toFixed(1)} MiB`),
    totalMilliseconds > 0 && row("steps, each timed apart", formatTime(totalMilliseconds)),
    report.device && report.graph && html("p", "faint", "A thick line joins nodes that run in one kernel."),
    ...section("Obstacles to a build", report.obstacles, describeProblem),
    ...(verifiedRun ? describeVerification() : []),
    ...section("Inputs", report.inputs ?? report.graph.inputs, describePort),
    ...section("Outputs", report.outputs ?? report.graph.outputs, describePort),
    ...section(
      "Slowest steps", slowest.slice(0, 10),
      (step) => row(
        link(`#${step.index} ${cutEnd(step.operation, 28)}`, step.nodeItems[0] ?? stepItems[step.index]),
        shareOfRun(step))),
    ...section("Operators", operators, ([name, count]) => row(name, `${count}`)),
  ];
}

function showInPanel(children) {
  const panel = document.getElementById("panel");
  panel.replaceChildren(...children.filter(Boolean));
  panel.scrollTo(0, 0);
}
