
// Shard balance and resources.

function barRow(label, result, value, top, figure, planned) {
  return el(
    "div.row",
    label,
    el(
      "div.track",
      el(`span.stretch.bar.${result}`, { style: { width: percent(value, top) } }),
      planned > 0 && el("span.planned", { title: `planned: ${duration(planned)}`, style: { left: percent(planned, top) } }),
    ),
    el("span.figure", figure),
  );
}

function shardGroup(shards) {
  const planned = (job) => sum(job.shards ?? [], (split) => split.planned_ms);
  const slowest = most(shards, (job) => job.duration_ms);
  const mean = sum(shards, (job) => job.duration_ms) / shards.length;
  const top = Math.max(slowest, most(shards, planned));
  const rows = shards.map((job) => {
    const items = job.shards && plural(sum(job.shards, (split) => split.items), "item");
    const figure = [items, job.reused_from !== undefined && "reused", duration(job.duration_ms)].filter(Boolean).join(" · ");
    return barRow(jobLink(job), resultOf(job), job.duration_ms, top, figure, planned(job));
  });
  const verdict = `: the slowest of ${shards.length} took ${(slowest / (mean || 1)).toFixed(2)} times the mean of ${duration(mean)}.`;
  return [
    el("p.note", el("b", shards[0].id), verdict, shards.some(planned) && " A line marks the planned time."),
    barChart(shards, rows),
  ];
}

function shardBalance() {
  const shards = jobs.filter((job) => job.matrix?.shard !== undefined && job.duration_ms !== undefined);
  const groups = groupBy(shards, (job) => JSON.stringify([job.caller, job.id, { ...job.matrix, shard: 0 }]));
  const several = [...groups.values()].filter((group) => group.length > 1);
  return several.length ? several.map(shardGroup) : null;
}

const PLOT = { width: 480, height: 170, left: 58, bottom: 20, top: 8, colours: 8, points: 400 };

// Of more points than can be told apart, keeps each stretch's highest.
function thin(points) {
  const buckets = groupBy(points, ([time]) => Math.floor(((time - clock.start) / clock.span) * PLOT.points));
  return [...buckets.values()].map((bucket) => bucket.reduce((top, point) => (point[1] > top[1] ? point : top)));
}

// A series is { name, colour, points: [[time, value]] }.
function plot(title, format, all) {
  const series = all.map((one) => ({ ...one, points: thin(one.points.filter(([, value]) => value !== undefined)) }));
  if (!series.some((one) => one.points.length)) return null;
  const top = most(series, (one) => most(one.points, ([, value]) => value)) || 1;
  const x = (time) => PLOT.left + ((time - clock.start) / clock.span) * (PLOT.width - PLOT.left - 16);
  const y = (value) => PLOT.top + (1 - value / top) * (PLOT.height - PLOT.top - PLOT.bottom);
  const levels = [0, top / 2, top].map((value) => [
    svg("line", { x1: PLOT.left, x2: PLOT.width, y1: y(value), y2: y(value) }),
    svg("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const moments = ticks().map((at) => svg("text", { x: x(clock.start + at), y: PLOT.height - 4, "text-anchor": "middle" }, tickLabel(at)));
  const lines = series.map(({ name, colour, points }) => {
    const corners = [...points.slice(0, 1), ...points].map(([time, value]) => `${x(time).toFixed(1)},${y(value).toFixed(1)}`);
    return svg("polyline", { points: corners.join(" "), class: `series${colour}` }, svg("title", {}, name));
  });
  const picture = svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title }, levels, moments, lines);
  return el("figure", el("figcaption", title), picture);
}

function samplePlots() {
  const sampled = timed.filter((job) => job.samples).map((job, i) => ({ job, colour: i % PLOT.colours }));
  if (!sampled.length) return el("p.note", "For plots over time, run with ", el("code", "--monitor SECONDS"), ".");
  const ofJobs = (key) =>
    sampled.map(({ job, colour }) => ({ name: job.name, colour, points: job.samples.map((sample) => [sample.time, sample[key]]) }));
  const ofDevices = (key) =>
    sampled.flatMap(({ job, colour }) => {
      const readings = job.samples.flatMap(({ time, devices = [] }) => devices.map((device) => ({ ...device, time })));
      return [...groupBy(readings, ({ kind, id }) => `${job.name}: ${kind} ${id}`)].map(([name, own]) => ({
        name,
        colour,
        points: own.map((reading) => [reading.time, reading[key]]),
      }));
    });
  const share = (value) => `${Math.round(value)}%`;
  return [
    el(
      "div.plots",
      plot("Processor, in percent of one", share, ofJobs("cpu_percent")),
      plot("Memory", size, ofJobs("memory")),
      plot("Devices busy", share, ofDevices("busy_percent")),
      plot("Device memory", size, ofDevices("memory")),
    ),
    el("p.legend", sampled.slice(0, 40).map(({ job, colour }) => el(`span.series${colour}`, jobLink(job)))),
  ];
}

function resources() {
  const measured = timed.filter((job) => job.samples || job.steps.some((step) => step.peak_memory));
  if (!measured.length) return null;
  const bars = (title, format, measure) => {
    const top = most(measured, measure);
    const rows = measured.map((job) => barRow(jobLink(job), "neutral", measure(job), top, format(measure(job))));
    return el("figure", el("figcaption", title), barChart(measured, rows));
  };
  return [
    samplePlots(),
    el(
      "div.plots",
      bars("Processor time", duration, (job) => sum(job.steps, (step) => step.cpu_ms)),
      bars("Largest process", size, (job) => most(job.steps, (step) => step.peak_memory)),
    ),
  ];
}
