// The heading, and each job's findings.

const jobs = JSON.parse(document.getElementById("history").textContent).jobs.map((job) => ({
  ...job,
  tested: job.runs.filter((run) => run.passed !== undefined),
  byName: new Map(job.tests.map((test) => [test.name, test])),
}));
const files = [...new Set(jobs.map((job) => job.file))];
const MOST_PLOTS = 6; // of slower tests

const share = (rate) => (rate < 0.005 ? "under 1%" : `${Math.round(100 * rate)}%`);
const flakiness = ({ flaky_rate }) => (flaky_rate ? `; flaky in ${share(flaky_rate)} of its runs` : "");
const rate = (test) => `${share(test.rate)} (${test.flakes ?? test.failures} of ${plural(test.runs, "run")}, last in run ${test.last_run})`;
const slowdown = (test) => `from ${seconds(test.from)} to ${seconds(test.to)}, since run ${test.since_run}`;

// Each list of findings: its key, its title, its tone, and the heading and text of its last column.
const FINDINGS = [
  ["new_failures", "New failures", "failure", "Last passed", (test) => (test.last_passed_run ? `in run ${test.last_passed_run}` : "a new test") + flakiness(test)],
  ["other_failures", "Failing", "failure", "Since", (test) => `run ${test.since_run}${flakiness(test)}`],
  ["flaky", "Flaky tests", "cancelled", "Rate", rate],
  ["intermittent", "Tests that keep failing and passing from commit to commit", "cancelled", "Rate", rate],
  ["slower", "Slower tests", "cancelled", "Time", slowdown],
];

function jobName(job) {
  const values = Object.values(job.matrix).map((value) => (typeof value === "string" ? value : JSON.stringify(value)));
  return `${files.length > 1 ? `${job.file}: ` : ""}${job.job}${values.length ? ` (${values.join(", ")})` : ""}`;
}

function runsNote(job) {
  const latest = job.runs.at(-1);
  if (!latest) return null;
  const facts = [
    `${plural(job.runs.length, "run")}${latest.ref ? ` on ${latest.ref.replace(/^refs\/heads\//, "")}` : ""}`,
    `up to run ${latest.run} of ${new Date(latest.started).toLocaleString()}`,
    latest.commit && `at ${commitOf(latest)}`,
  ];
  return el("p.note", facts.filter(Boolean).join(", "));
}

function findings(job) {
  return FINDINGS.filter(([key]) => job[key].length).map(([key, title, tone, heading, remark]) => [
    el(`h3.${tone}`, title),
    el(`div.${key}`, longTable(["Test", "Results", heading], job[key], (test) => testRow(job, test.name, remark(test)))),
  ]);
}

function slowerPlots(job) {
  const shown = job.slower.filter(({ name }) => job.byName.has(name)).slice(0, MOST_PLOTS);
  return shown.length > 0 && el("div.plots", shown.map(({ name, since_run }) => testPlot(job, job.byName.get(name), name, since_run)));
}

function jobSection(job) {
  return [
    runsNote(job),
    findings(job),
    slowerPlots(job),
    el("h3", "Trends"),
    el("div.plots.trends", job.metrics.map((metric) => metricPlot(job, metric)), totalPlots(job)),
    job.tests.length > 0 && [el("h3", "All tests"), allTests(job)],
  ];
}

function heading() {
  const figure = (count, noun, tone) => count > 0 && el(`div.${tone}`, el("b", String(count)), count === 1 ? noun : `${noun}s`);
  const total = (key) => sum(jobs, (job) => job[key].length);
  return el(
    "header",
    el("div", el("h1", document.title), !jobs.length && el("p.note", "No tests or metrics have been recorded yet.")),
    el(
      "div.figures",
      figure(total("new_failures"), "new failure", "failure"),
      figure(total("other_failures"), "other failure", "failure"),
      figure(total("flaky"), "flaky test", "cancelled"),
      figure(total("slower"), "slower test", "cancelled"),
      figure(sum(jobs, (job) => job.metrics.filter((metric) => metric.worse).length), "worse metric", "cancelled"),
      figure(total("tests"), "test", "plain"),
    ),
  );
}

document.title = files.length === 1 ? `History of ${files[0]}` : "History";
drawPage(heading(), jobs.map((job, i) => [`job-${i + 1}`, jobName(job), jobSection(job)]));
