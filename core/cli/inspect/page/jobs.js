
// One job at a time: its steps with the reason for each result, beside its log.

const logView = new LogView();
const jobDetails = el("div.details");
const jobChooser = el(
  "select",
  { ariaLabel: "Job", onchange: () => showJob(jobs[jobChooser.selectedIndex]) },
  jobs.map((job) => el("option", `${MARKS[resultOf(job)]} ${job.name}`)),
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
  const caller = step.depth && job.steps.findLast((other) => other.step < step.step && step.name.startsWith(`${other.name} / `));
  const name = caller ? step.name.slice(caller.name.length + " / ".length) : step.name;
  const heading = [mark(resultOf(step)), el("span.name", name), el("span.figure", step.started && duration(step.duration_ms))];
  return el(
    "li",
    { style: { marginLeft: `${step.depth ?? 0}em` } },
    el("button", { title: step.name, disabled: !step.log_offset, onclick: () => showJob(job, step) }, heading),
    step.because && el("p.note", step.because),
    conditionBox(step.condition),
  );
}

function describeJob(job) {
  const needs = Object.entries(job.needed ?? {}).map(([id, result]) => `${id} (${WORDS[result] ?? result})`);
  const facts = [
    job.because,
    needs.length > 0 && `needs ${needs.join(", ")}`,
    job.cause && ["it goes back to ", jobLink(jobsByNumber.get(job.cause.job)), `: ${job.cause.because ?? ""}`],
  ];
  jobDetails.replaceChildren();
  fill(jobDetails, [
    facts.filter(Boolean).map((fact) => el("p.note", fact)),
    conditionBox(job.condition),
    el("ol.steps", job.steps.map((step) => stepItem(job, step))),
  ]);
}

const failedStep = (job) => job.steps.find((step) => step.tail !== undefined && step.conclusion !== "success");

// A step that failed is shown at its end, and any other at its start.
async function showJob(job, step = failedStep(job)) {
  if (logView.job !== job) describeJob(job);
  jobChooser.selectedIndex = jobs.indexOf(job);
  if (!(await logView.show(job)) || !step?.log_offset) return;
  const next = job.steps.find((other) => other.log_offset > step.log_offset);
  if (step.tail === undefined) logView.goTo(logView.rowAt(step.log_offset - 1), 0);
  else logView.goTo(next ? logView.rowAt(next.log_offset - 1) - 1 : logView.log.lines.length - 1, 0.8);
}

function jobsAndLogs() {
  return jobs.length ? el("div.panes", el("div.side", jobChooser, jobDetails), logView.element) : null;
}
