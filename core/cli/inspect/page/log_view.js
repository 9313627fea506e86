
// The pane that shows a log. Only the rows in view, and a few around them, are elements.

// ROW_HEIGHT is that of .line in log.css. Browsers lay out nothing that is much taller than MAX_HEIGHT.
const [ROW_HEIGHT, MAX_HEIGHT, SPARE_ROWS] = [18, 12e6, 20];
const NO_MATCHES = { offsets: [], length: 0 };

class LogView {
  // Calls `onFold` after a fold has opened or closed.
  constructor(onFold) {
    this.onFold = onFold;
    this.rows = el("div.lines");
    this.sizer = el("div.sizer", this.rows);
    const handlers = { onscroll: () => this.draw(), onclick: (event) => this.click(event), onkeydown: (event) => this.keyDown(event) };
    this.port = el("div.log", { tabIndex: 0, role: "region", ariaLabel: "Log", ...handlers }, this.sizer);
    this.nodes = new Map(); // row -> its element
    this.use({ steps: [] }, new Uint8Array());
    new ResizeObserver(() => this.draw()).observe(this.port);
    document.addEventListener("copy", (event) => this.copy(event));
  }

  // Shows a job's stored bytes, from the top. `notable` gives some lines a level, such as "error", which is their
  // colour. Groups start closed, unless they hold such a line.
  use(job, bytes, notable = new Map()) {
    this.job = job;
    this.notable = notable;
    this.log = new Log(bytes, job.steps);
    this.folds = new Folds(this.log, job.steps);
    this.current = null; // { first, last }: the rows that an address or a search led to
    this.matches = NO_MATCHES;
    this.currentMatch = -1; // an offset
    this.forgetRows();
    this.port.style.setProperty("--digits", String(this.log.lineCount).length);
    this.port.scrollTo(0, 0);
    this.setOpen([...notable.keys()].flatMap((line) => this.folds.around(this.log.firstRowOf(line))), true);
  }

  forgetRows() {
    this.nodes.clear();
    this.rows.replaceChildren();
  }

  // How many pixels of rows one pixel of scrolling passes: 1, unless the log is too tall.
  get gearing() {
    const range = this.sizer.offsetHeight - this.port.clientHeight;
    return range > 0 ? (this.folds.shownCount * ROW_HEIGHT - this.port.clientHeight) / range : 1;
  }

  // How many pixels of rows are above the view.
  get top() {
    return this.port.scrollTop * this.gearing;
  }

  set top(pixels) {
    this.port.scrollTop = pixels / this.gearing;
  }

  get topRow() {
    return this.folds.rowAt(Math.floor(this.top / ROW_HEIGHT));
  }

  // Opens or closes folds. The row `steady` keeps its place in the view, as far as it can.
  setOpen(folds, open, steady = this.topRow) {
    const below = this.folds.positionOf(steady) * ROW_HEIGHT - this.top;
    this.folds.setOpen(folds, open);
    this.sizer.style.height = `${Math.min(this.folds.shownCount * ROW_HEIGHT, MAX_HEIGHT)}px`;
    this.top = this.folds.positionOf(steady) * ROW_HEIGHT - below;
    this.draw();
    this.onFold();
  }

  // Marks the rows from `first` to `last`, unfolds them and brings the first into view. `place` is where it goes, from
  // 0 at the top to 1. Without one, a row that is in view stays where it is.
  goTo(first, last = first, place = undefined) {
    this.current = { first, last };
    this.setOpen(this.folds.around(first, last), true);
    const [y, room] = [this.folds.positionOf(first) * ROW_HEIGHT, this.port.clientHeight - ROW_HEIGHT];
    if (place !== undefined || y < this.top - ROW_HEIGHT || y > this.top + room + ROW_HEIGHT) this.top = y - (place ?? 0.3) * room;
    else this.top = Math.min(Math.max(this.top, y - room), y);
    this.port.scrollLeft = 0;
    this.draw();
  }

  // Highlights what Log.find gave, and goes to the match at the offset `current`, if there is one.
  showMatches(matches, current = -1) {
    Object.assign(this, { matches, currentMatch: current });
    this.forgetRows();
    if (current < 0) {
      this.port.scrollLeft = 0;
      this.draw();
      return;
    }
    this.goTo(this.log.rowAt(current));
    const [found, view] = [this.rows.querySelector("mark.current"), this.port].map((node) => node.getBoundingClientRect());
    if (found.right > view.right - 24) this.port.scrollLeft = found.left - view.left - Math.max(view.width - found.width, view.width / 2) / 2;
  }

  // A row's text in its colours, with the matches marked.
  rowContent(row) {
    const { offsets, length } = this.matches;
    const [from, to] = this.log.extent(row, this.currentMatch);
    const spans = (start, end) => this.log.styled(start, end).map(([style, text]) => el(`span${styleClasses(style)}`, text));
    const parts = [];
    let done = from;
    for (let i = lastAtMost(offsets, from - length) + 1; offsets[i] < to; i++) {
      const [start, end] = [Math.max(offsets[i], from), Math.min(offsets[i] + length, to)];
      parts.push(spans(done, start), el(offsets[i] === this.currentMatch ? "mark.current" : "mark", spans(start, end)));
      done = end;
    }
    return [parts, spans(done, to)];
  }

  makeRow(row) {
    const line = this.log.lines[row];
    const fold = this.folds.byHead.get(row);
    const number = el("a.number", { href: addressOf({ job: this.job.job, line }), tabIndex: -1, ariaLabel: `Line ${line}` });
    number.dataset.number = line === this.log.lines[row - 1] ? "↳" : line;
    const toggle = fold?.last > row && el("button.toggle", { ariaLabel: "Show or hide this part" });
    const node = el("div.line", el("span.gutter", number, toggle), el("span.text", this.rowContent(row)));
    const level = this.notable.get(line) ?? /^(error|warning): /.exec(node.textContent)?.[1];
    if (fold) node.classList.add(fold.step ? "heading" : "group");
    else if (level === "error" || level === "warning") node.classList.add(level);
    node.dataset.row = row;
    return node;
  }

  // The rows in which the selection starts and ends.
  selectedRows() {
    const { anchorNode, focusNode } = getSelection();
    return [anchorNode, focusNode].map((node) => this.rowOf(node)).filter((row) => row !== undefined);
  }

  rowOf(node) {
    const line = (node?.closest ? node : node?.parentElement)?.closest(".line");
    return line && this.rows.contains(line) ? Number(line.dataset.row) : undefined;
  }

  // Rows that stay in view keep their elements. So do the rows in `keep`, out of sight, or the selection would be lost.
  draw(keep = this.selectedRows()) {
    const { top } = this;
    const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.min(this.folds.shownCount, Math.ceil((top + this.port.clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    const inView = new Set(Array.from({ length: end - first }, (_, i) => this.folds.rowAt(first + i)));
    const wanted = new Set([...inView, ...keep].sort((a, b) => a - b));
    for (const [row, node] of this.nodes) {
      if (!wanted.has(row) && this.nodes.delete(row)) node.remove();
    }
    let previous = null;
    for (const row of wanted) {
      if (!this.nodes.has(row)) this.nodes.set(row, this.rows.insertBefore(this.makeRow(row), previous ? previous.nextSibling : this.rows.firstChild));
      previous = this.nodes.get(row);
      previous.classList.toggle("away", !inView.has(row));
      previous.classList.toggle("current", row >= this.current?.first && row <= this.current?.last);
      previous.querySelector(".toggle")?.setAttribute("aria-expanded", this.folds.byHead.get(row).open);
    }
    this.rows.style.top = `${this.port.scrollTop - top + first * ROW_HEIGHT}px`;
  }

  // A click on a fold's head opens or closes it. One on a line's number with Shift extends the marked lines to there.
  click(event) {
    const row = this.rowOf(event.target);
    const fold = this.folds.byHead.get(row);
    if (event.target.matches(".number")) {
      if (!event.shiftKey) return;
      event.preventDefault();
      const ends = [this.current?.first ?? row, row].map((end) => this.log.lines[end]);
      location.hash = addressOf({ job: this.job.job, line: Math.min(...ends), lastLine: Math.max(...ends) });
    } else if (fold && (event.target.matches(".toggle") || getSelection().isCollapsed)) {
      this.setOpen([fold], !fold.open, row);
    }
  }

  // Ctrl+A selects the whole log.
  keyDown(event) {
    if (!(event.ctrlKey || event.metaKey) || event.key !== "a" || !this.log.rowCount) return;
    event.preventDefault();
    const ends = [0, this.log.rowCount - 1];
    this.draw(ends);
    const [first, last] = ends.map((row) => this.nodes.get(row));
    getSelection().setBaseAndExtent(first, 0, last, last.childNodes.length);
  }

  // The browser would copy only the rows that are elements. This copies all between the selection's ends, folded or not.
  copy(event) {
    const selection = getSelection();
    if (selection.isCollapsed) return;
    const range = selection.getRangeAt(0);
    const [start, end] = [range.startContainer, range.endContainer].map((node) => this.rowOf(node));
    if (start === undefined && end === undefined) return;
    // An end that is outside the log takes in the drawn rows on its side.
    const [first, last] = [start ?? this.rowOf(this.rows.firstChild), end ?? this.rowOf(this.rows.lastChild)];
    const selectedPart = (row) => {
      const part = new Range();
      part.selectNodeContents(this.nodes.get(row));
      if (row === start) part.setStart(range.startContainer, range.startOffset);
      if (row === end) part.setEnd(range.endContainer, range.endOffset);
      return part.toString();
    };
    const parts = [selectedPart(first)];
    for (let row = first + 1; row <= last; row++) {
      if (this.log.lines[row] !== this.log.lines[row - 1]) parts.push("\n");
      parts.push(row === last ? selectedPart(row) : this.log.slice(...this.log.extent(row)));
    }
    event.clipboardData.setData("text/plain", parts.join(""));
    event.preventDefault();
  }
}
