
// One job at a time: its steps with the reason for each result, beside its log.

const logPane = new LogPane();
const firstJob = failedJobs[0] ?? timed[0] ?? jobs[0];
const lostPlace = el("p.lost", { role: "alert" });
const jobDetails = el("div.details");
const jobChooser = el(
  "select",
  { ariaLabel: "Job", onchange: () => (location.hash = addressOf(jobs[jobChooser.selectedIndex])) },
  jobs.map((job) => el("option", `${MARKS[resultOf(job)]} ${labelOf(job)}`)),
);

function operandValue(operand) {
  if (operand.hidden) return operand.hidden === "secret" ? "***" : "(not stored)";
  return operand.excerpt ?? ("value" in operand ? JSON.stringify(operand.value) : "?");
}

function conditionBox(condition) {
  if (!condition?.text && !condition?.function) return null;
  const row = (text, value, note, depth = 0) =>
    el("div", { style: { paddingLeft: `${depth + 1}em` } }, `${text} → `, el("b", value), note && el("i", ` ${note}`));
  return el(
    "div.condition",
    { title: condition.file ? `${condition.file}:${condition.line}` : "" },
    el("div", `if: ${[condition.text, condition.function && "a function"].filter(Boolean).join(", then ")}`),
    "implicit_success" in condition && row("success()", String(condition.implicit_success), "implicit"),
    condition.operands?.map((operand) => row(operand.text, operandValue(operand), operand.unreached && "not reached", operand.depth)),
  );
}

function stepItem(job, step) {
  const caller = outerStep(job, step);
  const name = caller ? step.name.slice(caller.name.length + " / ".length) : step.name;
  const heading = [mark(resultOf(step)), el("span.name", name), el("span.figure", step.started && duration(step.duration_ms))];
  return el(
    "li",
    { style: { marginLeft: `${step.depth ?? 0}em` } },
    el("a", { href: addressOf(step) }, heading),
    step.because && el("p.note", step.because),
    conditionBox(step.condition),
  );
}

function describeJob(job) {
  const needs = Object.entries(job.needed ?? {}).map(([id, result]) => `${id} (${WORDS[result] ?? result})`);
  const facts = [
    job.because,
    needs.length > 0 && `needs ${needs.join(", ")}`,
    job.cause && ["it goes back to ", jobLink(job.cause), `: ${job.cause.because ?? ""}`],
  ];
  jobDetails.replaceChildren();
  fill(jobDetails, [
    job.name.length > LONG_NAME && el("h3", job.name),
    facts.filter(Boolean).map((fact) => el("p.note", fact)),
    conditionBox(job.condition),
    el("ol.steps", job.steps.map((step) => stepItem(job, step))),
  ]);
}

// Marks a step in the list, and scrolls the list to it.
function markStep(job, step) {
  const items = [...jobDetails.querySelectorAll(".steps > li")];
  items.forEach((item, i) => (item.ariaCurrent = job.steps[i] === step ? "step" : null));
  const [item, list] = [items[job.steps.indexOf(step)], jobDetails].map((node) => node?.getBoundingClientRect());
  if (item && (item.top < list.top || item.bottom > list.bottom)) jobDetails.scrollTop += item.top - list.top;
}

function showLines(first, last = first, place = undefined) {
  const { view } = logPane;
  view.goTo(view.log.firstRowOf(first), view.log.lastRowOf(last), place);
}

// A step that failed is shown at its failure, and any other at its heading.
function showStep(step) {
  const { view } = logPane;
  const fold = view.folds.steps.find((other) => other.step === step);
  if (!fold) return;
  view.setOpen([fold], true);
  if (failureLine(step)) showLines(failureLine(step), undefined, 0.3);
  else view.goTo(fold.head, fold.head, 0);
}

// The level of each line that is a failure or an annotation: line -> "error", "warning" or "notice".
function notableLines(job) {
  const failing = job.steps.flatMap(({ excerpt = [] }) => excerpt.filter((line) => line.marked || line === excerpt.at(-1)));
  const noted = run.notes.filter((note) => note.job === job.job);
  return new Map([...failing, ...noted].filter((line) => line.log_line).map((line) => [line.log_line, line.level ?? "error"]));
}

// Shows a place. A job alone means its first failure, or else its start.
async function showPlace(place) {
  const job = jobs.find((other) => other.job === place.job);
  const lacks = (what) => (lostPlace.textContent = `The address names ${what}, which this run does not have.`);
  lostPlace.textContent = "";
  if (!job) {
    await showPlace({ job: firstJob.job });
    lacks(`job ${place.job}`);
    return;
  }
  if (logPane.job !== job) describeJob(job);
  jobChooser.selectedIndex = jobs.indexOf(job);
  if (!(await logPane.show(job, notableLines(job)))) return;
  const { view } = logPane;
  let step = place.step ? stepOf(job, place.step) : failedSteps(job)[0];
  if (place.line <= view.log.lineCount) {
    showLines(place.line, place.lastLine);
    step = view.folds.stepAt(view.current.first);
  } else if (step) {
    showStep(step);
  } else {
    view.goTo(0, -1, 0);
  }
  if (place.line > view.log.lineCount) lacks(`line ${place.line} of this job`);
  if (place.step && !step) lacks(`step ${place.step} of this job`);
  markStep(job, step);
}

// Follows the page's address. One that names no place leaves the log as it is.
function showAddress(place) {
  if (place) {
    const { top, bottom } = logPane.view.port.getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) document.getElementById("jobs").scrollIntoView();
    showPlace(place);
  } else if (!logPane.job || !location.hash) {
    showPlace({ job: firstJob.job });
  }
}

function jobsAndLogs() {
  return jobs.length ? el("div.panes", el("div.side", lostPlace, jobChooser, jobDetails), logPane.element) : null;
}
