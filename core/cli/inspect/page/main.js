
// The heading, the other lists, and the order of the sections.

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

function runHeading() {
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

// The workflows that the event could have started, if it was the event that chose them.
function workflows() {
  const fate = (workflow) => {
    if (workflow.invalid) return [[mark("failure"), "invalid"], el("pre", workflow.invalid)];
    if (workflow.left_out) return [[mark("skipped"), "left out"], workflow.left_out];
    if (workflow.unselected) return [[mark("skipped"), "left out"], "--job chose none of its jobs"];
    const subject = run.jobs.find((job) => job.id === workflow.id && job.call) ?? run;
    return [[mark(resultOf(subject)), WORDS[subject.result] ?? subject.result], ""];
  };
  const rows = (run.workflows ?? []).map((workflow) => [[el("b", workflow.name), el("div.note", workflow.file)], ...fate(workflow)]);
  return rows.length ? [run.range && el("p.note", run.range), table(["Workflow", "Result", "Why"], rows)] : null;
}

function writes() {
  const fate = (write) => (write.sent ? "sent" : write.reason ? `held: ${write.reason}` : "held");
  const shown = ([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
  const what = ({ description, details }) =>
    details ? el("details", el("summary", description), el("pre", Object.entries(details).map(shown).join("\n"))) : description;
  const rows = run.writes.map((write) => [fate(write), what(write), jobLink(write)]);
  return rows.length ? table(["Outcome", "Write", "Job"], rows) : null;
}

// Drawing a megabyte of tables takes seconds. Past this many characters in all, a job's summary is drawn when it is opened.
const MAX_OPEN_SUMMARIES = 256 << 10;

function summaries() {
  let room = MAX_OPEN_SUMMARIES;
  const parts = [...groupBy(run.summaries, (summary) => summary.job)].map(([job, own]) => {
    const length = sum(own, (summary) => (summary.html ?? summary.markdown).length);
    const open = length <= room;
    if (open) room -= length;
    const draw = () => box.childElementCount === 1 && fill(box, own.map(markdown));
    const box = el("details.summary", { open, ontoggle: draw }, el("summary.note", jobLink({ job }), !open && ` · show ${size(length)}`));
    if (open) draw();
    return box;
  });
  return parts.length ? parts : null;
}

function materials() {
  const images = groupBy(jobs.flatMap((job) => job.containers ?? []), (container) => container.image);
  const fate = (artifact) => (!artifact.to ? "" : artifact.published ? `, published to ${artifact.to}` : ", kept local");
  const fullName = ({ workflow, name }) => (workflow ? `${workflow}/${name}` : name);
  const rows = [
    ...run.artifacts.map((artifact) => ["artifact", fullName(artifact), `${plural(artifact.files, "file")}, ${size(artifact.size)}${fate(artifact)}`]),
    ...run.caches.map((cache) => ["restored cache", cache.key, jobLink(cache)]),
    ...[...images].map(([image, [first]]) => ["image", image, first.image_id]),
    ...run.remotes.map((remote) => ["remote ref", `${remote.url}@${remote.name}`, remote.commit]),
  ];
  return rows.length ? table(["Kind", "Name", "Details"], rows) : null;
}

document.title = `Run ${run.run}: ${run.name ?? run.workflow}`;
drawPage(runHeading(), [
  ["failures", "Failures", failures()],
  ["tests", "Failed tests", failedTests()],
  ["notes", "Warnings", notes()],
  ["workflows", "Workflows", workflows()],
  ["graph", "Job graph", jobGraph()],
  ["timeline", "Timeline", timeline()],
  ["writes", "Writes to GitHub", writes()],
  ["shards", "Shard balance", shardBalance()],
  ["summaries", "Step summaries", summaries()],
  ["resources", "Resources", resources()],
  ["jobs", "Steps and logs", jobsAndLogs()],
  ["materials", "Artifacts and sources", materials()],
]);
if (jobs.length) followAddress(showAddress);
