
// A job's log. It stays bytes with an index of its rows, so that one of millions of lines costs little.

// A longer line takes several rows.
const ROW_BYTES = 2000;
// The first letter typed into the search box can occur many millions of times.
const MAX_MATCHES = 100000;
const logPieces = groupBy(document.querySelectorAll("script[data-log]"), (piece) => Number(piece.dataset.log));
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

// The bytes that wfrun stored, from the elements that report_log.c wrote.
async function storedLog(job) {
  const pieces = logPieces.get(job.job) ?? [];
  if (pieces[0]?.dataset.encoding !== "gzip") return new TextEncoder().encode(JSON.parse(pieces[0]?.textContent ?? '""'));
  let next = 0;
  const packed = new ReadableStream({
    pull: (stream) => (next < pieces.length ? stream.enqueue(fromBase64(pieces[next++].textContent)) : stream.close()),
  });
  return new Uint8Array(await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer());
}

const LOWER_CASE = Uint8Array.from({ length: 256 }, (_, byte) => (byte >= 65 && byte <= 90 ? byte + 32 : byte));

// Lines count from 1, and rows from 0. An offset is one in `text`, which has no escapes, unless it is called stored.
// Row i is the text from starts[i] to starts[i + 1], and is part of line lines[i].
class Log {
  // Takes `bytes` over. A step's stored `log_offset` is the end of its heading.
  constructor(bytes, steps) {
    const outputStarts = steps.map((step) => step.log_offset).filter(Boolean).sort((a, b) => a - b);
    const { lineStarts, ...terminal } = readTerminal(bytes, outputStarts);
    Object.assign(this, terminal, { starts: [], lines: [], lineCount: lineStarts.length });
    lineStarts.forEach((start, i) => this.addRows(i + 1, start, lineStarts[i + 1] ?? this.text.length));
    this.rowCount = this.lines.length;
    this.starts.push(this.text.length);
  }

  // What a carriage return covered belongs to the line's first row, and does not count for its length.
  addRows(line, start, end) {
    let shown = end - start > ROW_BYTES ? start + this.text.subarray(start, end).lastIndexOf(RETURN) + 1 : start;
    for (let at = start; at < end; shown = at) {
      this.starts.push(at);
      this.lines.push(line);
      at = end - shown > ROW_BYTES + 1 ? shown + ROW_BYTES : end;
      for (let more = 0; more < 3 && at < end && (this.text[at] & 0xc0) === 0x80; more++) at++;
    }
  }

  rowAt(offset) {
    return lastAtMost(this.starts, offset);
  }

  lineAtStored(offset) {
    return lastAtMost(this.storedStarts, offset) + 1;
  }

  firstRowOf(line) {
    return lastAtMost(this.lines, line - 1) + 1;
  }

  lastRowOf(line) {
    return lastAtMost(this.lines, line);
  }

  // The offsets between which a row's text lies. Of a progress bar's states it is the last, or the one that holds
  // the offset `wanted`.
  extent(row, wanted = -1) {
    const start = this.starts[row];
    const bytes = this.text.subarray(start, this.starts[row + 1] - (this.text[this.starts[row + 1] - 1] === NEWLINE));
    const inside = wanted >= start && wanted < start + bytes.length ? wanted - start : bytes.length;
    const after = bytes.indexOf(RETURN, inside);
    return [start + bytes.lastIndexOf(RETURN, inside) + 1, start + (after < 0 ? bytes.length : after)];
  }

  slice(from, to) {
    return decoder.decode(this.text.subarray(from, to));
  }

  // The text between two offsets as [style, text] pairs.
  styled(from, to) {
    const pieces = [];
    for (let i = lastAtMost(this.styleStarts, from), at = from; at < to; i++) {
      const end = Math.min(this.styleStarts[i + 1] ?? to, to);
      if (end > at) pieces.push([this.styles[i], this.slice(at, end)]);
      at = end;
    }
    return pieces;
  }

  // Finds a text, whatever the case of its ASCII letters, by Horspool's search. Gives the matches' `offsets` and `length`.
  find(query) {
    const { text } = this;
    const wanted = new TextEncoder().encode(query).map((byte) => LOWER_CASE[byte]);
    const last = wanted.length - 1;
    const skip = new Uint32Array(256).fill(wanted.length);
    for (let i = 0; i < last; i++) skip[wanted[i]] = last - i;
    const offsets = [];
    for (let at = 0; last >= 0 && at + last < text.length && offsets.length < MAX_MATCHES; ) {
      let i = last;
      while (i >= 0 && LOWER_CASE[text[at + i]] === wanted[i]) i--;
      if (i < 0) offsets.push(at);
      at += i < 0 ? wanted.length : skip[LOWER_CASE[text[at + last]]];
    }
    return { offsets, length: wanted.length };
  }
}
