
// The job graph and the timeline. A node is a job with all its cells; a called workflow's jobs stand in for the call.

const cellsById = groupBy(run.jobs, (job) => job.id);
const callerOf = (id) => id.slice(0, Math.max(id.lastIndexOf("/"), 0));
const idsByCaller = groupBy(cellsById.keys(), callerOf);

function ownNeeds(id) {
  const prefix = callerOf(id) && `${callerOf(id)}/`;
  return Object.keys(cellsById.get(id)?.[0].needed ?? {}).map((need) => prefix + need);
}

// The jobs with which `id` ends: itself, or those of its workflow that no other needs.
function lastJobsOf(id) {
  const inner = idsByCaller.get(id);
  if (!inner) return [id];
  const needed = new Set(inner.flatMap(ownNeeds));
  return inner.filter((other) => !needed.has(other)).flatMap(lastJobsOf);
}

function needsOf(id) {
  const own = ownNeeds(id);
  return own.length || !callerOf(id) ? own.flatMap(lastJobsOf) : needsOf(callerOf(id));
}

// The run lists a job behind all that it needs, so one pass finds the columns.
const nodes = new Map();
for (const [id, all] of cellsById) {
  const cells = all.filter((job) => !job.call);
  const needs = needsOf(id).map((need) => nodes.get(need)).filter(Boolean);
  if (cells.length) nodes.set(id, { id, cells, needs, column: most(needs, (need) => need.column + 1) });
}

const ranHere = new Set(timed);
const lastToEnd = (cells) => cells.reduce((last, job) => (!last || endOf(job) > endOf(last) ? job : last), undefined);

// The job whose end let this one start.
function gateOf(job) {
  const before = nodes.get(job.id).needs.flatMap((need) => need.cells);
  return lastToEnd(before.filter((other) => ranHere.has(other) && endOf(other) <= job.started));
}

const criticalPath = new Set();
for (let job = lastToEnd(timed); job && !criticalPath.has(job); job = gateOf(job)) criticalPath.add(job);
const isCritical = (node) => node.cells.some((job) => criticalPath.has(job));

function worstOf(cells) {
  const order = ["failure", "cancelled", "unfinished", "success", "skipped"];
  return cells.reduce((worst, job) => (order.indexOf(resultOf(job)) < order.indexOf(resultOf(worst)) ? job : worst));
}

function nodeBox(node) {
  const { cells } = node;
  const worst = worstOf(cells);
  const result = resultOf(worst);
  const alike = cells.filter((job) => resultOf(job) === result).length;
  const ran = cells.filter((job) => ranHere.has(job));
  const reused = cells.filter((job) => job.reused_from !== undefined).length;
  const facts = [
    [cells.length > 1 && alike, alike < cells.length && `of ${cells.length}`, WORDS[result] ?? result].filter(Boolean).join(" "),
    ran.length && duration(most(ran, (job) => endOf(job) - job.started)),
    reused && (reused < cells.length ? `${reused} reused` : "reused"),
  ];
  const name = cells.length > 1 ? node.id : worst.name;
  const style = { gridColumn: node.column + 1, gridRow: node.row + 1 };
  return el(
    `a.node.${result}`,
    { href: addressOf(worst), title: worst.because, style },
    mark(result),
    el("b", name),
    el("small", facts.filter(Boolean).join(" · ")),
  );
}

// The gaps between the boxes, in pixels.
const GAP = { across: 56, down: 14 };

function edge(from, to) {
  const [start, end] = [from.box, to.box];
  const [x1, y1] = [start.offsetLeft + start.offsetWidth, start.offsetTop + start.offsetHeight / 2];
  const [x2, y2] = [end.offsetLeft, end.offsetTop + end.offsetHeight / 2];
  const bend = GAP.across / 2;
  // One that passes other columns runs in the gap below a row, not behind its boxes.
  const lane = start.offsetTop + start.offsetHeight + GAP.down / 2;
  const curve = (xa, ya, xb, yb) => `C${xa + bend},${ya} ${xb - bend},${yb} ${xb},${yb}`;
  const path =
    to.column - from.column > 1
      ? `${curve(x1, y1, x1 + 2 * bend, lane)} H${x2 - 2 * bend} ${curve(x2 - 2 * bend, lane, x2, y2)}`
      : curve(x1, y1, x2, y2);
  const critical = to.cells.some((job) => criticalPath.has(job) && gateOf(job)?.id === from.id);
  return svg("path", { d: `M${x1},${y1} ${path}`, class: critical ? "critical" : "" });
}

// The boxes are a grid whose rows grow to fit their names, so the edges are drawn once that is laid out. Each workflow
// of a run that has several gets rows of its own.
function jobGraph() {
  const all = [...nodes.values()];
  if (!all.length) return null;
  let firstRow = 0;
  for (const own of groupBy(all, (node) => node.cells[0].workflow).values()) {
    for (const [, members] of [...groupBy(own, (node) => node.column)].sort(([a], [b]) => a - b)) {
      const height = (node) => sum(node.needs, (need) => need.row) / (node.needs.length || 1);
      members.sort((a, b) => height(a) - height(b) || isCritical(b) - isCritical(a));
      members.forEach((node, row) => (node.row = firstRow + row));
    }
    firstRow = most(own, (node) => node.row) + 1;
  }
  for (const node of all) node.box = nodeBox(node);
  const edges = svg("svg", {});
  const graph = el("div.graph", { style: { gap: `${GAP.down}px ${GAP.across}px` } }, edges, all.map((node) => node.box));
  new ResizeObserver(() => {
    const paths = all.map((node) => node.needs.map((need) => edge(need, node)));
    edges.replaceChildren(svg("g", {}, paths));
  }).observe(graph);
  return el("div.scrolls", graph);
}

// Round moments along the run, in milliseconds from its start.
function ticks() {
  const steps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
  const step = 1000 * (steps.find((seconds) => seconds * 6000 >= clock.span) ?? 86400);
  return Array.from({ length: Math.floor(clock.span / step) + 1 }, (_, i) => i * step);
}

const tickLabel = (ms) => (ms ? duration(ms) : "0");

function timelineRow(job, ready) {
  const stretch = (from, to) => ({ left: percent(from - clock.start, clock.span), width: percent(to - from, clock.span) });
  const visible = job.steps.filter((step) => !step.depth && step.started && step.duration_ms > clock.span / 300);
  const steps = visible.map((step) => {
    const title = `${step.name}: ${duration(step.duration_ms)}`;
    return el("a.stretch.step", { href: addressOf(step), title, style: stretch(step.started, step.started + step.duration_ms) });
  });
  const waiting = job.started - ready > clock.span / 200 &&
    el("span.stretch.waiting", { title: `waited for ${duration(job.started - ready)}`, style: stretch(ready, job.started) });
  return el(
    criticalPath.has(job) ? "div.row.critical" : "div.row",
    jobLink(job),
    el("div.track", waiting, el(`span.stretch.bar.${resultOf(job)}`, { style: stretch(job.started, endOf(job)) }), steps),
    el("span.figure", duration(endOf(job) - job.started)),
  );
}

// Rows of bars, with room for the names of these jobs. A name that is longer still is wrapped, never cut.
function barChart(named, ...rows) {
  const chart = el("div.rows", rows);
  chart.style.setProperty("--name-length", most(named, (job) => labelOf(job).length));
  return chart;
}

function timeline() {
  if (!timed.length) return null;
  const readyAt = new Map();
  for (const [id, [first]] of groupBy([...timed].sort((a, b) => a.started - b.started), (job) => job.id)) {
    readyAt.set(id, gateOf(first)?.ended ?? clock.start);
  }
  const axis = ticks().map((at) => el("span.tick", { style: { left: percent(at, clock.span) } }, tickLabel(at)));
  const path = [...criticalPath].reverse();
  return [
    el(
      "p.note.path",
      el("b", "Critical path: "),
      `${path.map(labelOf).join(" → ")}. These jobs ran for ${duration(sum(path, (job) => endOf(job) - job.started))}`,
      ` of the ${duration(clock.span)}.`,
    ),
    barChart(timed, el("div.row.axis", el("span"), el("div.track", axis)), timed.map((job) => timelineRow(job, readyAt.get(job.id)))),
  ];
}
