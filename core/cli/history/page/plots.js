// Plots of a figure over a job's runs. The parts of this page's script, after the base.js of `wfrun report`:
//
//   plots.js  the plots
//   tests.js  a test's results, and the table of all tests
//   main.js   the heading, and each job's findings
//
// Whatever a run recorded enters the page as a text node or a property, never as markup.

const PLOT = { width: 420, height: 150, left: 64, right: 10, top: 10, bottom: 22, dots: 120 };

const seconds = (value) => (value ? duration(value * 1000) : "0ms");
const day = (run) => new Date(run.started).toLocaleDateString();

function commitOf(run) {
  return run.commit && `${run.commit.slice(0, 8)}${run.dirty ? " with uncommitted changes" : ""}`;
}

// The values that a plot's axis spans. A metric's does not start at 0, since its changes are small beside it.
function rangeOf(values, fromZero) {
  const high = values.reduce((a, b) => Math.max(a, b));
  const low = fromZero ? 0 : values.reduce((a, b) => Math.min(a, b));
  if (high > low) return [low, high];
  const margin = Math.abs(high) / 10 || 1;
  return [fromZero ? 0 : low - margin, high + margin];
}

// Points are { run, value, tone }, one for each run, and those without a value are left out. `since` is the id of a run
// to mark, and `format` makes text of a value.
function plot(caption, all, { format, fromZero = false, since }) {
  const points = all.map((point, index) => ({ ...point, index })).filter(({ value }) => value !== null && value !== undefined);
  if (!points.length) return null;
  const [low, high] = rangeOf(points.map(({ value }) => value), fromZero);
  const step = (PLOT.width - PLOT.left - PLOT.right) / all.length;
  const floor = PLOT.height - PLOT.bottom;
  const x = (index) => (PLOT.left + (index + 0.5) * step).toFixed(1);
  const y = (value) => (floor - ((value / 2 - low / 2) / (high / 2 - low / 2)) * (floor - PLOT.top)).toFixed(1);
  const levels = [low, low / 2 + high / 2, high].map((value) => [
    svg("line", { x1: PLOT.left, x2: PLOT.width, y1: y(value), y2: y(value) }),
    svg("text", { x: PLOT.left - 6, y: y(value), dy: 3, "text-anchor": "end" }, format(value, true)),
  ]);
  const end = ({ run }, at, anchor) => svg("text", { x: at, y: PLOT.height - 6, "text-anchor": anchor }, `run ${run.run}, ${day(run)}`);
  const ends = [all.length > 1 && end(all[0], PLOT.left, "start"), end(all.at(-1), PLOT.width, "end")];
  const shifted = points.find(({ run }) => run.run === since);
  const marker = shifted && svg("line", { class: "shift", x1: x(shifted.index), x2: x(shifted.index), y1: PLOT.top, y2: floor });
  const line = svg("polyline", { class: "neutral", points: points.map(({ index, value }) => `${x(index)},${y(value)}`).join(" ") });
  const dots = points
    .filter(({ tone }) => tone || points.length <= PLOT.dots)
    .map(({ index, value, tone }) => svg("circle", { class: tone ?? "neutral", cx: x(index), cy: y(value), r: tone ? 3 : 2 }));
  const targets = points.map(({ index, value, run }) => {
    const label = [`${format(value)} in run ${run.run}`, day(run), commitOf(run)].filter(Boolean).join(" · ");
    return svg("rect", { class: "target", x: x(index - 0.5), y: 0, width: step, height: floor }, svg("title", {}, label));
  });
  const title = el("figcaption", caption);
  const view = { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title.textContent };
  return el("figure", title, svg("svg", view, levels, ends, marker, line, dots, targets));
}

function metricPlot(job, metric) {
  const unit = metric.unit ? `${metric.unit.startsWith("%") ? "" : " "}${metric.unit}` : "";
  const format = (value, isOnAxis) => {
    if (isOnAxis) return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 }) + (unit === "%" ? unit : "");
    return value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 }) + unit;
  };
  const caption = [
    `${metric.name}${metric.shard ? ` (shard ${metric.shard})` : ""}: ${format(metric.latest)}`,
    metric.worse && el("b.cancelled", `, worse than ${format(metric.worse.from)} since run ${metric.worse.since_run}`),
  ];
  const points = job.runs.map((run, i) => ({ run, value: metric.values[i] }));
  return plot(caption, points, { format, since: metric.worse?.since_run });
}

function totalPlots(job) {
  const points = (key) => job.tested.map((run) => ({ run, value: run[key], tone: run.failed ? "failure" : undefined }));
  const count = (value, isOnAxis) => (Number.isInteger(value) || !isOnAxis ? value.toLocaleString("en") : "");
  return [
    plot("Failed tests", points("failed"), { format: count, fromZero: true }),
    plot("Time of all tests", points("seconds"), { format: seconds, fromZero: true }),
  ];
}
