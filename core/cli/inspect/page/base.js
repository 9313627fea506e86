// The parts of the page's script. The first three know nothing of a run, and can serve any page of wfrun's.
//
//   base.js       makes elements, and formats numbers
//   emoji.js      the emoji for codes such as :rocket:
//   markdown.js   copies the harmless part of rendered Markdown into a page
//   run.js        the run's data, and its results
//   address.js    the addresses of jobs, steps and lines
//   graph.js      the job graph and the timeline
//   charts.js     shard balance and resources
//   failures.js   failures, failed tests and warnings
//   terminal.js   takes a terminal's escapes out of a log, and keeps its colours
//   log.js        a job's log: unpacking it, its rows, and searching it
//   folds.js      which of a log's rows are folded away
//   log_view.js   draws the rows that are in view, and copies a selection
//   log_tools.js  the search box and the buttons above a log
//   jobs.js       a job's steps beside its log
//   main.js       the heading, the other lists, and the order of the sections
//
// Whatever a run stored enters the page as a text node or a property, never as markup.
"use strict";

function fill(node, children) {
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) node.append(child);
  }
  return node;
}

// el("a.big.red", { href }, "text"). The properties are optional, and `style` among them is an object. One such as
// `onclick` adds a listener: as a property, a function that returned false would cancel the event.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node[name] = value;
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

// Puts a heading and its sections into the page, with a link to each. A section is [id, title, content], and is left
// out if it has no content.
function drawPage(heading, sections) {
  const shown = sections.filter(([, , content]) => content);
  document.body.prepend(
    heading,
    el("nav", shown.map(([id, title]) => el("a", { href: `#${id}` }, title))),
    el("main", shown.map(([id, title, content]) => el("section", { id }, el("h2", title), content))),
  );
}

const sum = (items, measure) => items.reduce((total, item) => total + (measure(item) ?? 0), 0);
const most = (items, measure) => items.reduce((top, item) => Math.max(top, measure(item) ?? 0), 0);
const percent = (part, whole) => `${(100 * part) / (whole || 1)}%`;
const plural = (count, noun, many = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : many}`;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// The index of the last of the sorted numbers that is at most `value`, or -1.
function lastAtMost(numbers, value) {
  let [low, high] = [-1, numbers.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (numbers[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

function duration(ms) {
  if (ms === undefined) return "";
  if (ms < 0.5) return "<1ms";
  if (ms < 999.5) return `${Math.round(ms)}ms`;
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
