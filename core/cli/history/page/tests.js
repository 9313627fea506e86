// A test's results, and the table of all tests.

const RESULTS = {
  ".": { word: "passed", tone: "success" },
  x: { word: "failed", tone: "failure" },
  "~": { word: "flaky", tone: "cancelled" },
  s: { word: "skipped", tone: "skipped" },
  "-": { word: "not run", tone: "absent" },
};
const MOST_ROWS = 50;
const STRIP_LENGTH = 20;

// A test's results and times are those of the job's latest runs that had tests.
function outcomesOf(job, test) {
  const runs = job.tested.slice(job.tested.length - test.results.length);
  return runs.map((run, i) => ({ run, value: test.seconds[i], ...RESULTS[test.results[i]] }));
}

function strip(job, test) {
  const outcomes = outcomesOf(job, test).slice(-STRIP_LENGTH);
  const label = outcomes.map(({ word }) => word).join(", ");
  const marks = outcomes.map(({ run, word, tone }) => el(`i.${tone}`, { title: `${word} in run ${run.run}` }));
  return el("span.strip", { role: "img", ariaLabel: label }, marks);
}

function testPlot(job, test, caption, since) {
  const points = outcomesOf(job, test).map((point) => ({ ...point, tone: point.tone === "success" ? undefined : point.tone }));
  return plot(caption, points, { format: seconds, fromZero: true, since });
}

// A test's name, which opens and closes the plot of its times.
function testName(job, test) {
  let opened = null;
  const toggle = () => {
    if (opened) opened.remove();
    opened = opened ? null : (testPlot(job, test, "Its times") ?? el("p.note", "It has no times."));
    if (opened) button.after(opened);
    button.ariaExpanded = Boolean(opened);
  };
  const button = el("button", { onclick: toggle, ariaExpanded: false }, test.name);
  return button;
}

// A row of a test's name, its results and a remark. A test that has not run lately has only the name.
function testRow(job, name, remark) {
  const test = job.byName.get(name);
  return test ? [testName(job, test), strip(job, test), remark] : [name, "", remark];
}

// The first of some rows, which `rowOf` makes of each item, and a button for more.
function longTable(headings, items, rowOf) {
  const holder = el("div");
  const show = (count) => {
    const more = el("button", { onclick: () => show(count * 4) }, `Show more of ${plural(items.length, "test")}`);
    holder.replaceChildren(table(headings, items.slice(0, count).map(rowOf)), ...(items.length > count ? [more] : []));
  };
  show(MOST_ROWS);
  return holder;
}

function allTests(job) {
  const latest = (test) => test.seconds.at(-1) ?? null;
  const sorted = job.tests.slice().sort((a, b) => (latest(b) ?? -1) - (latest(a) ?? -1));
  const rowOf = (test) => testRow(job, test.name, latest(test) === null ? "" : seconds(latest(test)));
  const [holder, found] = [el("div.tests"), el("span.note")];
  const search = (text) => {
    const matches = sorted.filter((test) => test.name.toLowerCase().includes(text.toLowerCase()));
    found.textContent = `${plural(matches.length, "test")}, slowest first`;
    holder.replaceChildren(longTable(["Test", "Results", "Time"], matches, rowOf));
  };
  search("");
  const box = el("input", { type: "search", placeholder: "Find a test", ariaLabel: "Find a test", oninput: () => search(box.value) });
  return [el("div.tools", box, found), holder];
}
