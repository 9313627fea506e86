
// The parts of a log that fold: each step, with the steps inside it, and each ::group::.
//
// A fold is { head, last, open, step }: closing it hides the rows after its `head` up to `last`. A group has no `step`.
// The rows that are left are the shown ones, and a row's position is its index among those.
class Folds {
  constructor(log, steps) {
    this.rowCount = log.rowCount;
    const rowAtStored = (offset) => log.firstRowOf(log.lineAtStored(offset));
    const started = steps.filter((step) => step.log_offset && log.rowCount).sort((a, b) => a.log_offset - b.log_offset);
    // A heading has as many lines as the step's name.
    const headOf = (step) => log.firstRowOf(log.lineAtStored(step.log_offset - 1) - step.name.split("\n").length + 1);
    this.steps = started.map((step) => ({ head: headOf(step), last: log.rowCount - 1, open: true, step }));
    const enclosing = [];
    for (const fold of this.steps) {
      for (const ended of enclosing.splice(fold.step.depth ?? 0)) ended.last = fold.head - 1;
      enclosing.push(fold);
    }
    this.stepHeads = this.steps.map((fold) => fold.head);
    // Steps that run side by side mix their output, so a group ends at the next heading at the latest.
    const groups = started.flatMap((step) => step.groups ?? []).map((group) => {
      const head = rowAtStored(group.log_offset);
      const nextHeading = this.stepHeads[lastAtMost(this.stepHeads, head) + 1] ?? Infinity;
      return { head, last: Math.min(log.lastRowOf(log.lineAtStored(group.log_end - 1)), nextHeading - 1), open: false };
    });
    this.all = [...this.steps, ...groups].sort((a, b) => a.head - b.head);
    this.byHead = new Map(this.all.map((fold) => [fold.head, fold]));
    this.update();
  }

  // Works out the runs of shown rows: run i starts at row runRows[i], which has the position runPositions[i].
  update() {
    [this.runRows, this.runPositions] = [[0], [0]];
    for (const { head, last, open } of this.all) {
      if (open || last <= head || head < this.runRows.at(-1)) continue;
      this.runPositions.push(this.runPositions.at(-1) + head + 1 - this.runRows.at(-1));
      this.runRows.push(last + 1);
    }
    this.shownCount = this.runPositions.at(-1) + this.rowCount - this.runRows.at(-1);
  }

  setOpen(folds, open) {
    for (const fold of folds) fold.open = open;
    this.update();
  }

  // The folds that hide any of the rows from `first` to `last` when they are closed.
  around(first, last = first) {
    return this.all.filter((fold) => fold.head < last && fold.last >= first);
  }

  stepAt(row) {
    return this.steps[lastAtMost(this.stepHeads, row)]?.step;
  }

  rowAt(position) {
    const i = lastAtMost(this.runPositions, position);
    return this.runRows[i] + position - this.runPositions[i];
  }

  // For a hidden row, the position of the head that hides it.
  positionOf(row) {
    const i = lastAtMost(this.runRows, row);
    return Math.min(this.runPositions[i] + row - this.runRows[i], (this.runPositions[i + 1] ?? Infinity) - 1);
  }
}
