
// The run, as `wfrun show --json` gives it, with the reasons of `wfrun why`.

const run = JSON.parse(document.getElementById("run").textContent);
const jobsByNumber = new Map(run.jobs.map((job) => [job.job, job]));
// A call of a workflow stands for its jobs, which are listed themselves.
const jobs = run.jobs.filter((job) => !job.call).sort((a, b) => a.job - b.job);
const allSteps = jobs.flatMap((job) => job.steps);
const stepOf = (job, number) => job?.steps.find((step) => step.step === number);

const LONG_NAME = 32;

// Names for the cells of one matrix that show how they differ. In a long name, the values that all share give way, as in
// "test (…, gcc-13)". Cells with the same name get their values after it.
function cellLabels(cells) {
  const sameName = new Set(cells.map((job) => job.name)).size < cells.length;
  const values = (job) => Object.values(job.matrix ?? {}).map((value) => (typeof value === "string" ? value : JSON.stringify(value)));
  const names = cells.map((job) => (sameName && job.matrix ? `${job.name} (${values(job).join(", ")})` : job.name));
  if (cells.length < 2 || most(names, (name) => name.length) <= LONG_NAME) return names;
  // Values are at the even indices, and what separates them at the odd ones.
  const pieces = names.map((name) => name.split(/( \(|, |\)(?=$| ))/));
  const isShared = pieces[0].map((piece, i) => i > 0 && i % 2 === 0 && pieces.every((other) => other[i] === piece));
  const shorten = (piece, i) => (isShared[i] && piece.length > 1 && !piece.startsWith(" /") ? "…" : piece);
  return pieces.map((own) => own.map(shorten).join("").replace(/…(, …)+/g, "…"));
}

const labels = new Map();
for (const cells of groupBy(jobs, (job) => job.id).values()) cellLabels(cells).forEach((label, i) => labels.set(cells[i].job, label));
// The name to show in lists and charts for the job of a place, a step or an event.
const labelOf = ({ job }) => labels.get(job) ?? jobsByNumber.get(job)?.name ?? "";

const WORDS = { success: "passed", failure: "failed" };
const MARKS = { success: "✓", failure: "✕", cancelled: "■", skipped: "–", unfinished: "…" };

// Of the run, a job or a step. It is always one of MARKS' keys, and so safe as a class.
function resultOf(subject) {
  const result = subject.outcome ?? subject.result;
  return Object.hasOwn(MARKS, result) ? result : "unfinished";
}

function mark(result) {
  return el(`span.mark.${result}`, { title: WORDS[result] ?? result }, MARKS[result]);
}

// Jobs that were cancelled come last, since a failure is often what cancelled them.
const failedJobs = [
  ...jobs.filter((job) => job.conclusion === "failure"),
  ...jobs.filter((job) => job.conclusion !== "failure" && job.result === "cancelled" && job.workspace),
];

// Whether a step is one of the steps of the composite action that `outer` runs.
const isInside = (step, outer) => (outer.depth ?? 0) < step.depth && outer.step < step.step && step.name.startsWith(`${outer.name} / `);
const outerStep = (job, step) => step.depth && job.steps.findLast((outer) => isInside(step, outer));

// The steps that count against a job. An action that failed only through one of its own steps has no `tail`, and
// continue-on-error on an action excuses the steps inside it.
function failedSteps(job) {
  const isExcused = (step) => Boolean(step) && (step.conclusion === "success" || isExcused(outerStep(job, step)));
  return job.steps.filter((step) => step.tail !== undefined && !isExcused(step));
}

// The line of the log at which to start reading about a step's failure.
const failureLine = ({ excerpt = [] }) => (excerpt.find((line) => line.marked) ?? excerpt.at(-1))?.log_line;

const timed = jobs.filter((job) => job.started !== undefined && job.reused_from === undefined);
const lastSign = (job) => Math.max(job.started, most(job.steps, (step) => step.started && step.started + (step.duration_ms ?? 0)));
const clock = { start: timed.reduce((first, job) => Math.min(first, job.started), Infinity) };
clock.end = most(timed, (job) => job.ended ?? Math.max(lastSign(job), job.samples?.at(-1).time ?? 0));
clock.span = Math.max(clock.end - clock.start, 1);
const endOf = (job) => job.ended ?? clock.end;
