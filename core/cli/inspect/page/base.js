// What all the parts share. Whatever a run stored enters the page as a text node or a property, never as markup.
"use strict";

const run = JSON.parse(document.getElementById("run").textContent);
const jobsByNumber = new Map(run.jobs.map((job) => [job.job, job]));
// A call of a workflow stands for its jobs, which are listed themselves.
const jobs = run.jobs.filter((job) => !job.call).sort((a, b) => a.job - b.job);

const WORDS = { success: "passed", failure: "failed" };
const MARKS = { success: "✓", failure: "✕", cancelled: "■", skipped: "–", unfinished: "…" };

function fill(node, children) {
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) node.append(child);
  }
  return node;
}

// el("a.big.red", { href }, "text"). The properties are optional, and `style` among them is an object.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(Object.assign(node, properties).style, style);
  }
  return fill(node, children);
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, children);
}

function table(headings, rows) {
  const head = el("tr", headings.map((heading) => el("th", heading)));
  return el("div.scrolls", el("table", head, rows.map((row) => el("tr", row.map((cell) => el("td", cell))))));
}

const sum = (items, measure) => items.reduce((total, item) => total + (measure(item) ?? 0), 0);
const most = (items, measure) => items.reduce((top, item) => Math.max(top, measure(item) ?? 0), 0);
const percent = (part, whole) => `${(100 * part) / (whole || 1)}%`;
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function duration(ms) {
  if (ms === undefined) return "";
  const tenths = Math.round(ms / 100);
  const seconds = Math.floor(tenths / 10);
  const two = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  if (seconds < 60) return `${(tenths / 10).toFixed(1)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${two(seconds)}s`;
  return `${Math.floor(seconds / 3600)}h${two(seconds / 60)}m`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// Of the run, a job or a step. It is always one of MARKS' keys, and so safe as a class.
function resultOf(subject) {
  const result = subject.outcome ?? subject.result;
  return Object.hasOwn(MARKS, result) ? result : "unfinished";
}

function mark(result) {
  return el(`span.mark.${result}`, { title: WORDS[result] ?? result }, MARKS[result]);
}

function jobLink(job, step) {
  return job ? el("a", { href: "#jobs", title: job.name, onclick: () => showJob(job, step) }, job.name) : "";
}

const timed = jobs.filter((job) => job.started !== undefined && job.reused_from === undefined);
const lastSign = (job) => Math.max(job.started, most(job.steps, (step) => step.started + (step.duration_ms ?? 0)));
const clock = { start: timed.reduce((first, job) => Math.min(first, job.started), Infinity) };
clock.end = most(timed, (job) => job.ended ?? Math.max(lastSign(job), job.samples?.at(-1).time ?? 0));
clock.span = Math.max(clock.end - clock.start, 1);
const endOf = (job) => job.ended ?? clock.end;
