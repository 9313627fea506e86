
// The heading, the lists, and the order of the sections.

const MAX_FAILURES = 5;
const allSteps = jobs.flatMap((job) => job.steps);
const failedJobs = jobs.filter((job) => job.conclusion === "failure" || (job.result === "cancelled" && job.workspace));

function figures() {
  const counts = groupBy(jobs, resultOf);
  const tests = (kind) => sum(allSteps, (step) => step.tests?.[kind]);
  const reused = jobs.filter((job) => job.reused_from !== undefined).length;
  const figure = (value, label, kind = "plain") => value !== 0 && value !== "" && el(`div.${kind}`, el("b", String(value)), label);
  const noun = (count, word) => (count === 1 ? word : `${word}s`);
  return el(
    "div.figures",
    figure(duration(run.duration_ms), "in all"),
    Object.keys(MARKS).map((result) => {
      const count = counts.get(result)?.length ?? 0;
      return figure(count, `${noun(count, "job")} ${WORDS[result] ?? result}`, result);
    }),
    figure(reused, `${noun(reused, "result")} reused${jobs.some((job) => job.older_source) ? " from older source" : ""}`),
    figure(tests("passed"), `${noun(tests("passed"), "test")} passed`, "success"),
    figure(tests("failed"), `${noun(tests("failed"), "test")} failed`, "failure"),
  );
}

function heading() {
  const facts = [
    `${run.file} on ${run.event}`,
    run.commit && `${run.ref ?? ""} at ${run.commit.slice(0, 8)}${run.dirty ? " with uncommitted changes" : ""}`,
    run.rerun_of && `attempt ${run.attempt}, after run ${run.rerun_of}`,
    new Date(run.started).toLocaleString(),
  ];
  return el(
    "header",
    el(
      "div",
      el("h1", el(`span.badge.${run.result === "incomplete" ? "incomplete" : resultOf(run)}`, WORDS[run.result] ?? run.result), document.title),
      el("p.note", facts.filter(Boolean).join(" · ")),
      run.missing ? run.missing.map((item) => el("p", item.message)) : run.reason && el("p", run.reason),
      run.command && el("p", "Next: ", el("code", run.command)),
    ),
    figures(),
  );
}

function failure(job) {
  const step = failedStep(job);
  const lines = step?.tail.trimEnd().split("\n").slice(-12) ?? [];
  return el(
    "div.failed",
    el("p", mark(resultOf(job)), el("b", jobLink(job)), step ? `${step.name}: ${step.because ?? job.because}` : job.because),
    lines.join("") !== "" && el("pre", lines.map((line) => el("div", terminalLine(line, "")))),
  );
}

function failures() {
  if (!failedJobs.length) return null;
  const others = failedJobs.slice(MAX_FAILURES);
  return [
    failedJobs.slice(0, MAX_FAILURES).map(failure),
    others.length > 0 && el("p.legend", "Also failed:", others.map((job) => jobLink(job))),
    el("p.note", "To run only what failed: ", el("code", `wfrun rerun ${run.run} --failed`)),
  ];
}

function failedTests() {
  const rows = allSteps.flatMap((step) => {
    const where = () => jobLink(jobsByNumber.get(step.job), step);
    const failed = (step.tests?.failures ?? []).map((test) => [[mark("failure"), test.name], el("pre", test.message), where()]);
    const flaky = (step.tests?.flaky ?? []).map((name) => [[mark("cancelled"), name], "flaky: it passed only on a retry", where()]);
    const unlisted = (step.tests?.failed ?? 0) - failed.length;
    return [...failed, ...(unlisted > 0 ? [[`and ${unlisted} more`, "", where()]] : []), ...flaky];
  });
  return rows.length ? table(["Test", "Message", "Job"], rows) : null;
}

function notes() {
  const excused = allSteps.filter((step) => step.reused_from !== undefined || (step.outcome === "failure" && step.conclusion === "success"));
  const all = [...run.notes, ...excused.map((step) => ({ job: step.job, message: `${step.name}: ${step.because}` }))];
  const text = (note) => [note.file && [note.file, note.line].filter(Boolean).join(":"), note.title, note.message].filter(Boolean).join(": ");
  const rows = [...groupBy(all, text)].map(([message, [first, ...others]]) => [
    first.level ?? "warning",
    message,
    [jobLink(jobsByNumber.get(first.job)), others.length > 0 && ` and ${others.length} more`],
  ]);
  return rows.length ? table(["Level", "Message", "Job"], rows) : null;
}

function writes() {
  const fate = (write) => (write.sent ? "sent" : write.reason ? `held: ${write.reason}` : "held");
  const shown = ([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
  const what = ({ description, details }) =>
    details ? el("details", el("summary", description), el("pre", Object.entries(details).map(shown).join("\n"))) : description;
  const rows = run.writes.map((write) => [fate(write), what(write), jobLink(jobsByNumber.get(write.job))]);
  return rows.length ? table(["Outcome", "Write", "Job"], rows) : null;
}

function summaries() {
  const parts = [...groupBy(run.summaries, (summary) => summary.job)].map(([job, own]) =>
    el("div.summary", el("p.note", jobLink(jobsByNumber.get(job))), own.map((summary) => markdown(summary.markdown))),
  );
  return parts.length ? parts : null;
}

function materials() {
  const images = groupBy(jobs.flatMap((job) => job.containers ?? []), (container) => container.image);
  const fate = (artifact) => (!artifact.to ? "" : artifact.published ? `, published to ${artifact.to}` : ", kept local");
  const rows = [
    ...run.artifacts.map((artifact) => ["artifact", artifact.name, `${plural(artifact.files, "file")}, ${size(artifact.size)}${fate(artifact)}`]),
    ...run.caches.map((cache) => ["restored cache", cache.key, jobLink(jobsByNumber.get(cache.job))]),
    ...[...images].map(([image, [first]]) => ["image", image, first.image_id]),
    ...run.remotes.map((remote) => ["remote ref", `${remote.url}@${remote.name}`, remote.commit]),
  ];
  return rows.length ? table(["Kind", "Name", "Details"], rows) : null;
}

document.title = `Run ${run.run}: ${run.name ?? run.workflow}`;
const sections = [
  ["graph", "Job graph", jobGraph()],
  ["timeline", "Timeline", timeline()],
  ["failures", "Failures", failures()],
  ["tests", "Failed tests", failedTests()],
  ["notes", "Warnings", notes()],
  ["writes", "Writes to GitHub", writes()],
  ["shards", "Shard balance", shardBalance()],
  ["summaries", "Step summaries", summaries()],
  ["resources", "Resources", resources()],
  ["jobs", "Steps and logs", jobsAndLogs()],
  ["materials", "Artifacts and sources", materials()],
].filter(([, , content]) => content);

document.body.prepend(
  heading(),
  el("nav", sections.map(([id, title]) => el("a", { href: `#${id}` }, title))),
  el("main", sections.map(([id, title, content]) => el("section", { id }, el("h2", title), content))),
);
if (jobs.length) showJob(failedJobs[0] ?? timed[0] ?? jobs[0]);
