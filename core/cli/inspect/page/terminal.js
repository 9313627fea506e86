
// What a terminal makes of a program's output: text, and the style of each part of it.

const [BELL, TAB, NEWLINE, RETURN, ESCAPE] = [7, 9, 10, 13, 27];
// A style is a number: the colour from 1 to 8, or 0 for none, plus BOLD.
const BOLD = 16;
const styleClasses = (style) => `${style & BOLD ? ".bold" : ""}${style % BOLD ? `.ansi${(style % BOLD) - 1}` : ""}`;

// Of the eight basic colours, the nearest to one whose parts each go from 0 to `top`. A grey counts as none.
function nearestColour([red, green, blue], top) {
  const [low, high] = [Math.min(red, green, blue), Math.max(red, green, blue)];
  const isOn = (part) => part > (low + high) / 2;
  return high - low >= top / 5 ? 1 + isOn(red) + 2 * isOn(green) + 4 * isOn(blue) : 0;
}

// The colour that "5;N" or "2;R;G;B" means.
function extendedColour([form, ...values]) {
  if (form !== 5) return nearestColour(values, 255);
  if (values[0] < 16) return 1 + (values[0] % 8);
  return values[0] < 232 ? nearestColour([36, 6, 1].map((unit) => Math.floor((values[0] - 16) / unit) % 6), 5) : 0;
}

// The style after the escape that has these numbers, such as [1, 31].
function restyle(style, codes) {
  let [bold, colour] = [style & BOLD, style % BOLD];
  for (let i = 0; i < codes.length; i++) {
    const code = codes[i];
    if (code === 0 || code === 1 || code === 22) bold = code === 1 ? BOLD : 0;
    if (code === 0 || code === 39) colour = 0;
    if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) colour = 1 + (code % 10);
    if (code === 38) colour = extendedColour(codes.slice(i + 1, i + 5));
    if (code === 38 || code === 48) i += codes[i + 1] === 5 ? 2 : 4;
  }
  return bold + colour;
}

function numbersIn(bytes, from, to) {
  const numbers = [0];
  for (let at = from; at < to; at++) {
    if (bytes[at] >= 0x30 && bytes[at] <= 0x39) numbers.push(numbers.pop() * 10 + bytes[at] - 0x30);
    else numbers.push(0);
  }
  return numbers;
}

// Where the escape sequence that starts at `start` ends (ECMA-48). None takes a line's end with it.
function escapeEnd(bytes, start) {
  let at = start + 1;
  if (bytes[at] === 0x5d) {
    while (at < bytes.length && bytes[at] !== BELL && bytes[at] !== ESCAPE && bytes[at] !== NEWLINE) at++;
    return at;
  }
  const firstFinal = bytes[at] === 0x5b ? 0x40 : 0x30;
  if (bytes[at] === 0x5b) at++;
  while (bytes[at] >= 0x20 && bytes[at] < firstFinal) at++;
  return bytes[at] >= firstFinal && bytes[at] <= 0x7e ? at + 1 : at;
}

// Takes escapes and control characters out of `bytes`, in place. A carriage return stays only if text follows it, which
// then covers the text before it. `resets` are the ends of lines, in order, before which any style ends.
//
// Gives the `text`; where each line starts in it and in the original (`lineStarts`, `storedStarts`); and the `styles`
// with the offsets at which they start (`styleStarts`).
function readTerminal(bytes, resets) {
  const [lineStarts, storedStarts, styleStarts, styles] = [[0], [0], [0], [0]];
  let [length, nextReset, returned] = [0, 0, false];
  const setStyle = (style, from) => {
    if (style === styles[styles.length - 1]) return;
    styleStarts.push(from);
    styles.push(style);
  };
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte >= 0x20 || byte === TAB) {
      if (returned) bytes[length++] = RETURN;
      returned = false;
      bytes[length++] = byte;
    } else if (byte === NEWLINE) {
      returned = false;
      bytes[length++] = byte;
      lineStarts.push(length);
      storedStarts.push(at + 1);
      for (; resets[nextReset] <= at + 1; nextReset++) setStyle(0, Math.max(lineStarts.at(-2), styleStarts.at(-1)));
    } else if (byte === RETURN) {
      returned = true;
    } else if (byte === ESCAPE) {
      const end = escapeEnd(bytes, at);
      const setsStyle = bytes[at + 1] === 0x5b && bytes[end - 1] === 0x6d; // ESC [ ... m
      if (setsStyle) setStyle(restyle(styles[styles.length - 1], numbersIn(bytes, at + 2, end - 1)), length);
      at = end - 1;
    }
  }
  if (lineStarts.at(-1) === length) {
    lineStarts.pop();
    storedStarts.pop();
  }
  return { text: bytes.subarray(0, length), lineStarts, storedStarts, styleStarts, styles };
}
