
// A LogView with its search box and buttons.

class LogPane {
  constructor() {
    const button = (label, title, onclick) => el("button", { title, onclick }, label);
    this.status = el("span.status", { role: "status" });
    this.query = el("input", {
      type: "search",
      placeholder: "Search this log",
      ariaLabel: "Search this log",
      oninput: () => this.searchSoon(),
      onkeydown: (event) => event.key === "Enter" && !event.isComposing && this.nextMatch(event.shiftKey ? -1 : 1),
    });
    this.foldAll = button("Fold all", "Fold or unfold every step and group", () => this.view.setOpen(this.view.folds.all, this.isFolded));
    this.view = new LogView(() => (this.foldAll.textContent = this.isFolded ? "Unfold all" : "Fold all"));
    const tools = el(
      "div.tools",
      this.query,
      button("↑", "Previous match (Shift+Enter)", () => this.nextMatch(-1)),
      button("↓", "Next match (Enter)", () => this.nextMatch(1)),
      this.status,
      el(
        "span.buttons",
        button("Start", "Go to the first line", () => this.view.goTo(0)),
        button("End", "Go to the last line", () => this.view.goTo(Math.max(this.view.log.rowCount - 1, 0))),
        this.foldAll,
        button("Save", "Save the whole log as a file", () => this.save()),
      ),
    );
    this.element = el("div.viewer", { onkeydown: (event) => this.keyDown(event) }, tools, this.view.port);
  }

  get isFolded() {
    return this.view?.folds.steps.some((fold) => !fold.open) ?? false;
  }

  get matchCount() {
    const count = this.view.matches.offsets.length;
    return `${count === MAX_MATCHES ? "the first " : ""}${plural(count, "match", "matches")}`;
  }

  // Shows a job's log, as LogView.use does. Gives false if another job was asked for meanwhile.
  async show(job, notable) {
    if (this.job !== job) {
      this.job = job;
      this.view.use({ steps: [] }, new Uint8Array());
      this.status.textContent = "Unpacking…";
      this.loading = this.load(job, notable);
    }
    await this.loading;
    return this.job === job;
  }

  async load(job, notable) {
    try {
      const bytes = await storedLog(job);
      if (this.job !== job) return;
      this.view.use(job, bytes, notable);
      this.search();
    } catch (problem) {
      this.status.textContent = `The browser cannot show this log (${problem.message}); use wfrun logs.`;
    }
  }

  // The browser's own search would see only the rows that are drawn, so Ctrl+F in the log goes to the search box.
  keyDown(event) {
    const asksForSearch = event.ctrlKey || event.metaKey ? event.key === "f" : event.key === "/";
    if (!asksForSearch || event.target === this.query) return;
    event.preventDefault();
    this.query.focus();
    this.query.select();
  }

  searchSoon() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.nextMatch(1), 150);
  }

  search() {
    const { log } = this.view;
    this.searched = this.query.value;
    this.view.showMatches(log.find(this.searched));
    if (!log.lineCount) this.status.textContent = "No log";
    else this.status.textContent = this.searched ? this.matchCount : plural(log.lineCount, "line");
  }

  // A new search starts at the log's first match. After that, the next one counts from the marked row.
  nextMatch(direction) {
    clearTimeout(this.timer);
    const isNew = this.searched !== this.query.value;
    if (isNew) this.search();
    const { log, matches, current, currentMatch } = this.view;
    const count = matches.offsets.length;
    if (!count) return;
    const onMatch = current && log.rowAt(currentMatch) === current.first;
    const from = onMatch ? currentMatch : isNew ? 0 : log.starts[current?.first ?? 0];
    const previous = lastAtMost(matches.offsets, from - 1);
    const index = direction > 0 ? (previous + (onMatch ? 2 : 1)) % count : (previous + count) % count;
    this.status.textContent = `${(index + 1).toLocaleString("en")} of ${this.matchCount}`;
    this.view.showMatches(matches, matches.offsets[index]);
  }

  // The file has the bytes that `wfrun logs --job` prints.
  async save() {
    const { job } = this;
    const href = URL.createObjectURL(new Blob([await storedLog(job)], { type: "text/plain" }));
    const name = job.name.replace(/[^\p{L}\p{N}._]+/gu, "-").replace(/^-|-$/g, "");
    el("a", { href, download: `run-${run.run}-${name}.log` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
}
