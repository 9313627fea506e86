
// The sections on what went wrong. Each entry leads to its place in a log.

// Further failures are listed by name, and open to show their lines.
const MAX_OPEN_FAILURES = 5;

function excerptBox(step) {
  const lines = step.excerpt ?? [];
  const row = ({ log_line: line, text, marked }, i) => {
    const followsGap = i > 0 && line > lines[i - 1].log_line + 1;
    const number = el("a.number", { href: line && addressOf({ job: step.job, line }), ariaLabel: line && `Line ${line}` });
    number.dataset.number = line ?? "";
    // The text is no link, so that the mouse can select it. A click that selects nothing follows the number's.
    const onclick = (event) => event.target !== number && getSelection().isCollapsed && number.click();
    return el(`div${marked ? ".marked" : ""}${followsGap ? ".gap" : ""}`, { onclick }, number, el("span", text));
  };
  return [
    lines.length > 0 && el("div.excerpt", lines.map(row)),
    step.excerpt_partial && el("p.note", placeLink(step, "The log has more failures.")),
  ];
}

function failure({ job, step }, index) {
  const subject = step ?? job;
  const title = [
    mark(resultOf(subject)),
    el("b", placeLink(subject, labelOf(job), step && ` › ${step.name}`)),
    el("span.because", subject.because ?? job.because),
  ];
  if (!step) return el("div.failed", el("p", title));
  return el("details.failed", { open: index < MAX_OPEN_FAILURES }, el("summary", title), excerptBox(step));
}

function failures() {
  const all = failedJobs.flatMap((job) => {
    const steps = failedSteps(job);
    return steps.length ? steps.map((step) => ({ job, step })) : { job };
  });
  if (!all.length) return null;
  return [all.map(failure), el("p.note", "To run only what failed: ", el("code", `wfrun rerun ${run.run} --failed`))];
}

function failedTests() {
  const rows = allSteps.flatMap((step) => {
    const { failed = 0, failures: named = [], flaky = [] } = step.tests ?? {};
    const placeOf = (test) => ({ ...step, line: step.excerpt?.find((line) => line.marked && line.text.includes(test.name))?.log_line });
    return [
      ...named.map((test) => [[mark("failure"), test.name], el("pre", test.message), jobLink(placeOf(test))]),
      ...(failed > named.length ? [[`and ${failed - named.length} more`, "", jobLink(step)]] : []),
      ...flaky.map((name) => [[mark("cancelled"), name], "flaky: it passed only on a retry", jobLink(step)]),
    ];
  });
  return rows.length ? table(["Test", "Message", "Job"], rows) : null;
}

// Annotations and wfrun's own warnings. One that came several times is listed once, with each of its places.
function notes() {
  const excused = [...allSteps, ...jobs].filter((subject) => resultOf(subject) === "failure" && subject.conclusion === "success");
  const reused = allSteps.filter((step) => step.reused_from !== undefined && !excused.includes(step));
  const all = [...run.notes, ...[...excused, ...reused].map(({ job, step, name, because }) => ({ job, step, message: `${name}: ${because}` }))];
  const text = (note) => [note.file && [note.file, note.line].filter(Boolean).join(":"), note.title, note.message].filter(Boolean).join(": ");
  const placeOf = (note) => ({ job: note.job, step: note.step, line: note.log_line });
  const where = (note) => {
    const parts = [labelOf(note), note.log_line && `line ${note.log_line}`];
    return el("div", placeLink(placeOf(note), parts.filter(Boolean).join(", ")));
  };
  const rows = [...groupBy(all, (note) => `${note.level} ${text(note)}`).values()].map(([first, ...others]) => [
    first.level ?? "warning",
    el("div.message", placeLink(placeOf(first), text(first))),
    [where(first), others.length > 0 && el("details", el("summary", `and ${others.length} more`), others.map(where))],
  ]);
  return rows.length ? table(["Level", "Message", "Where"], rows) : null;
}
