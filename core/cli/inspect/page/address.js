
// A place in the run has an address: #job-3, #job-3-step-2, #job-3-line-120, or #job-3-line-120-125 for several lines.
// Every link to a place is an ordinary link, so it can be copied or opened in a new tab, and Back returns from it.

// A place is { job, step, line, lastLine }, all numbers. Only `job` is needed, and a line is preferred to a step.
function addressOf({ job, step, line, lastLine = line }) {
  if (line) return `#job-${job}-line-${line}${lastLine === line ? "" : `-${lastLine}`}`;
  return step ? `#job-${job}-step-${step}` : `#job-${job}`;
}

// The place that an address names, or null for any other, such as a section's.
function placeAt(address) {
  const found = /^#job-(\d+)(?:-step-(\d+)|-line-(\d+)(?:-(\d+))?)?$/.exec(address);
  if (!found) return null;
  const [job, step, from, to = from] = found.slice(1).map((digits) => digits && Number(digits));
  return from ? { job, line: Math.min(from, to), lastLine: Math.max(from, to) } : { job, step };
}

// A link to a place. For one in no job, such as the workflow's top level, it gives only the content.
function placeLink(place, ...content) {
  const job = jobsByNumber.get(place.job);
  return job && !job.call ? el("a", { href: addressOf(place) }, content) : el("span", content);
}

// The job's name as a link to a place, which may be a job, a step or an event.
const jobLink = (place) => Object.assign(placeLink(place, labelOf(place)), { title: jobsByNumber.get(place.job)?.name ?? "" });

// Calls `show` with the place in the page's address, now and whenever the reader follows a link or goes back.
function followAddress(show) {
  const follow = () => show(placeAt(location.hash));
  addEventListener("hashchange", follow);
  // A link to the address that the page already has changes nothing, but the reader may have scrolled away.
  addEventListener("click", (event) => {
    const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
    if (!opensElsewhere && event.target.closest("a")?.getAttribute("href") === location.hash) follow();
  });
  follow();
}
