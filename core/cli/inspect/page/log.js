
// A log stays bytes with an index of its rows, and only the rows in view become elements.

// A longer line takes several rows. Browsers lay out nothing that is much taller than MAX_HEIGHT.
const LOG = { rowHeight: 18, rowBytes: 2000, maxHeight: 12e6 };
const NEWLINE = 10;
const logPieces = groupBy(document.querySelectorAll("script[data-log]"), (piece) => Number(piece.dataset.log));
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

async function readLog(job) {
  const pieces = logPieces.get(job.job) ?? [];
  if (pieces[0]?.dataset.encoding !== "gzip") return new TextEncoder().encode(JSON.parse(pieces[0]?.textContent ?? '""'));
  let next = 0;
  const packed = new ReadableStream({
    pull: (stream) => (next < pieces.length ? stream.enqueue(fromBase64(pieces[next++].textContent)) : stream.close()),
  });
  return new Uint8Array(await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer());
}

// Row i is the bytes from starts[i] to starts[i + 1], and is part of line lines[i].
function indexLog(bytes) {
  const [starts, lines] = [[], []];
  let line = 0;
  for (let at = 0; at < bytes.length; ) {
    const end = bytes.indexOf(NEWLINE, at) + 1 || bytes.length;
    for (line++; at < end; ) {
      starts.push(at);
      lines.push(line);
      at = end - at > LOG.rowBytes + 1 ? at + LOG.rowBytes : end;
      for (let more = 0; more < 3 && at < end && (bytes[at] & 0xc0) === 0x80; more++) at++;
    }
  }
  starts.push(bytes.length);
  return { bytes, starts, lines };
}

// The index of the last of the sorted numbers that is at most `value`, or -1.
function lastAtMost(numbers, value) {
  let [low, high] = [-1, numbers.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (numbers[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

const FOLDED = Uint8Array.from({ length: 256 }, (_, byte) => (byte >= 65 && byte <= 90 ? byte + 32 : byte));
const foldCase = (text) => text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

// The rows that hold the text, whatever the case of its ASCII letters. Horspool's search.
function findRows({ bytes, starts }, text) {
  const wanted = new TextEncoder().encode(foldCase(text));
  const last = wanted.length - 1;
  const skip = new Uint32Array(256).fill(wanted.length);
  for (let i = 0; i < last; i++) skip[wanted[i]] = last - i;
  const rows = [];
  for (let at = 0, row = 0; last >= 0 && at + last < bytes.length; ) {
    let i = last;
    while (i >= 0 && FOLDED[bytes[at + i]] === wanted[i]) i--;
    if (i >= 0) {
      at += skip[FOLDED[bytes[at + last]]];
      continue;
    }
    while (starts[row + 1] <= at) row++;
    rows.push(row);
    at = starts[row + 1];
  }
  return rows;
}

function applyColours(look, parameters) {
  const codes = parameters.split(";").map(Number);
  for (let i = 0; i < codes.length; i++) {
    const code = codes[i];
    if (code === 0 || code === 22 || code === 1) look.bold = code === 1;
    if (code === 0 || code === 39) look.colour = undefined;
    if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) look.colour = code % 10;
    if (code === 38 || code === 48) i += codes[i + 1] === 5 ? 2 : 4;
  }
}

function highlighted(text, wanted) {
  const [parts, folded] = [[], foldCase(text)];
  let done = 0;
  for (let at; wanted && (at = folded.indexOf(wanted, done)) >= 0; done = at + wanted.length) {
    parts.push(text.slice(done, at), el("mark", text.slice(at, at + wanted.length)));
  }
  return [parts, text.slice(done)];
}

// As a terminal would leave a line: in its colours, without other escapes, and a progress bar in its last state.
function terminalLine(line, wanted) {
  const states = line.replace(/[\r\n]+$/, "").split("\r");
  const text = (wanted && states.findLast((state) => foldCase(state).includes(wanted))) || states.at(-1);
  const look = {};
  return text.split(/(\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?)/).map((piece, i) => {
    if (i % 2 === 0) {
      const classes = `${look.bold ? ".bold" : ""}${look.colour === undefined ? "" : `.ansi${look.colour}`}`;
      return piece && el(`span${classes}`, highlighted(piece.replace(/[\0-\x08\x0b-\x1f]/g, ""), wanted));
    }
    if (piece[1] === "[" && piece.endsWith("m")) applyColours(look, piece.slice(2, -1));
    return null;
  });
}

class LogView {
  constructor() {
    this.rows = el("div.lines");
    this.sizer = el("div.sizer", this.rows);
    this.port = el("div.log", { tabIndex: 0, onscroll: () => this.draw() }, this.sizer);
    this.status = el("span.status", { role: "status" });
    this.query = el("input", {
      type: "search",
      placeholder: "Search this log",
      ariaLabel: "Search this log",
      oninput: () => this.searchSoon(),
      onkeydown: (event) => event.key === "Enter" && this.nextMatch(event.shiftKey ? -1 : 1),
    });
    const button = (label, title, onclick) => el("button", { title, onclick }, label);
    const tools = el(
      "div.tools",
      this.query,
      button("↑", "Previous match (Shift+Enter)", () => this.nextMatch(-1)),
      button("↓", "Next match (Enter)", () => this.nextMatch(1)),
      this.status,
      button("Start", "Go to the first line", () => this.goTo(0)),
      button("End", "Go to the last line", () => this.goTo(this.log.lines.length - 1)),
    );
    this.element = el("div.viewer", tools, this.port);
    this.use(new Uint8Array(), []);
    new ResizeObserver(() => this.draw()).observe(this.port);
  }

  use(bytes, steps) {
    this.log = indexLog(bytes);
    this.headings = new Set(steps.filter((step) => step.log_offset).map((step) => this.rowAt(step.log_offset - 1)));
    this.sizer.style.height = `${Math.min(this.log.lines.length * LOG.rowHeight, LOG.maxHeight)}px`;
    this.port.scrollTop = 0;
    this.current = -1;
    this.search();
  }

  // False if another job was asked for meanwhile, or the log cannot be shown.
  async show(job) {
    if (this.job !== job) {
      this.job = job;
      this.use(new Uint8Array(), []);
      this.status.textContent = "Unpacking…";
      this.loading = readLog(job)
        .then((bytes) => this.job === job && this.use(bytes, job.steps))
        .catch((problem) => (this.status.textContent = `The browser cannot show this log (${problem.message}); use wfrun logs.`));
    }
    await this.loading;
    return this.job === job;
  }

  rowAt(offset) {
    return Math.min(lastAtMost(this.log.starts, offset), this.log.lines.length - 1);
  }

  // How many pixels of rows one pixel of scrolling passes: 1, unless the log is too tall.
  get gearing() {
    const range = this.sizer.offsetHeight - this.port.clientHeight;
    return range > 0 ? (this.log.lines.length * LOG.rowHeight - this.port.clientHeight) / range : 1;
  }

  // `place` is where in the view the row goes, from 0 at the top to 1.
  goTo(row, place = 0.5) {
    this.current = row;
    this.port.scrollTop = (row * LOG.rowHeight - place * (this.port.clientHeight - LOG.rowHeight)) / this.gearing;
    this.draw();
  }

  searchSoon() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.nextMatch(1), 150);
  }

  search() {
    this.searched = this.query.value;
    this.matches = findRows(this.log, this.searched);
    const count = this.log.lines.at(-1) ?? 0;
    this.status.textContent = !count ? "No log" : this.searched ? plural(this.matches.length, "matching line") : plural(count, "line");
    this.draw();
  }

  nextMatch(direction) {
    clearTimeout(this.timer);
    const fresh = this.searched !== this.query.value;
    if (fresh) this.search();
    const count = this.matches.length;
    if (!count) return;
    const from = fresh ? -1 : lastAtMost(this.matches, this.current - (direction < 0));
    const index = (from + (direction > 0) + count) % count;
    this.status.textContent = `${(index + 1).toLocaleString("en")} of ${plural(count, "matching line")}`;
    this.goTo(this.matches[index]);
    this.rows.querySelector(".current mark")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  line(row) {
    const { bytes, starts, lines } = this.log;
    const text = decoder.decode(bytes.subarray(starts[row], starts[row + 1]));
    const kind = this.headings.has(row) ? ".heading" : /^error: /.test(text) ? ".error" : /^warning: /.test(text) ? ".warning" : "";
    const node = el(`div.line${kind}${row === this.current ? ".current" : ""}`, terminalLine(text, foldCase(this.searched)));
    node.dataset.number = lines[row] === lines[row - 1] ? "↳" : lines[row];
    node.dataset.row = row;
    return node;
  }

  // Rows that stay in view keep their elements, and so the reader's selection.
  draw() {
    const top = this.port.scrollTop * this.gearing;
    const first = Math.max(0, Math.floor(top / LOG.rowHeight) - 20);
    const end = Math.min(this.log.lines.length, Math.ceil((top + this.port.clientHeight) / LOG.rowHeight) + 20);
    const state = [this.log, this.searched, this.current];
    const fresh = state.some((part, i) => part !== this.drawn?.[i]);
    this.drawn = state;
    for (const node of [...this.rows.children]) {
      if (fresh || node.dataset.row < first || node.dataset.row >= end) node.remove();
    }
    const kept = Number(this.rows.firstChild?.dataset.row ?? end);
    for (let row = kept - 1; row >= first; row--) this.rows.prepend(this.line(row));
    for (let row = first + this.rows.children.length; row < end; row++) this.rows.append(this.line(row));
    this.rows.style.top = `${this.port.scrollTop - top + first * LOG.rowHeight}px`;
  }
}
