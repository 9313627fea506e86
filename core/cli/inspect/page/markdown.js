
// Step summaries: the common part of GitHub's Markdown. Of HTML, only these tags count, and none of their
// attributes; anything else stays text. An image becomes a link, since the page makes no request.

const BLOCK_TAGS = "details|summary|table|thead|tbody|tr|th|td|h[1-6]|p|ul|ol|li|pre|blockquote|hr";
const TAG = `<(/?)(${BLOCK_TAGS}|b|strong|i|em|code|kbd|del|sub|sup|br)(?:\\s[^<>]{0,300})?/?>`;
const STARTS_WITH_TAG = new RegExp(`^\\s*</?(?:${BLOCK_TAGS})[\\s/>]`, "i");
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0", "#39": "'" };
const ITEM = /^(\s{0,40})([-*+]|\d{1,9}[.)])\s+(.*)/;
const FENCE = /^\s{0,3}(`{3,}|~{3,})/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^\s{0,3}(?:-{3,}|\*{3,}|_{3,})\s*$/;
const MAX_NESTING = 12;

function link(address, label) {
  if (!/^https?:\/\//i.test(address)) return `${label} (${address})`;
  return el("a", { href: address, rel: "noreferrer noopener", title: address }, label || address);
}

// Every repetition is bounded, so that no summary takes quadratic time.
const SPANS = [
  [/\\([!-/:-@[-`{-~])/y, (found) => found[1]],
  [/&(amp|lt|gt|quot|nbsp|#39);/y, (found) => ENTITIES[found[1]]],
  [/(`{1,3})([^`].{0,500}?)\1/y, (found) => el("code", found[2])],
  [/!?\[([^[\]]{0,300})\]\(([^\s()]{1,2000})\)/y, (found) => link(found[2], found[1])],
  [/<a href="([^"<>]{1,2000})">([^<]{0,300})<\/a>/y, (found) => link(found[1], found[2])],
  [/https?:\/\/[^\s<>()]{0,2000}[^\s<>().,;:!?]/y, (found) => link(found[0], "")],
  [/(\*\*|(?<!\w)__)(?=\S)(.{1,500}?)\1/y, (found) => inline(el("strong"), found[2])],
  [/~~(?=\S)(.{1,500}?)~~/y, (found) => inline(el("del"), found[1])],
  [/\*([^\s*][^*]{0,500})\*|(?<!\w)_([^\s_][^_]{0,500})_(?!\w)/y, (found) => inline(el("em"), found[1] ?? found[2])],
];

// `open` holds the elements that tags have opened, the container first.
function applyTag(open, [, closes, written]) {
  const name = written.toLowerCase();
  if (closes) {
    const at = open.findLastIndex((node) => node.localName === name);
    if (at > 0) open.length = at;
  } else if (open.length < MAX_NESTING) {
    const node = open.at(-1).appendChild(el(name));
    if (name !== "br" && name !== "hr") open.push(node);
  }
}

function inlineInto(open, text) {
  const special = /[\\&`![<*_~]|https?:/g;
  const tag = new RegExp(TAG, "iy");
  const matchAt = (pattern, index) => Object.assign(pattern, { lastIndex: index }).exec(text);
  let done = 0;
  for (let next; (next = special.exec(text)); ) {
    const verbatim = open.some((node) => node.localName === "pre" || node.localName === "code");
    const [pattern, make] = (verbatim ? [SPANS[1]] : SPANS).find(([span]) => matchAt(span, next.index)) ?? [tag];
    const found = matchAt(pattern, next.index);
    if (!found) continue;
    open.at(-1).append(text.slice(done, next.index));
    if (make) open.at(-1).append(make(found));
    else applyTag(open, found);
    done = special.lastIndex = next.index + found[0].length;
  }
  open.at(-1).append(text.slice(done));
}

function inline(node, text) {
  inlineInto([node], text);
  return node;
}

// The lines are kept in reverse, so that taking the next one is cheap.
function takeWhile(lines, test) {
  const taken = [];
  while (lines.length && test(lines.at(-1))) taken.push(lines.pop());
  return taken;
}

function fencedCode(lines) {
  const fence = FENCE.exec(lines.pop())[1];
  const code = takeWhile(lines, (line) => !line.trim().startsWith(fence));
  lines.pop();
  return el("pre", code.join("\n"));
}

const startsTable = (lines) => lines.at(-1).includes("|") && /^[\s|:-]+$/.test(lines.at(-2) ?? "") && lines.at(-2).includes("-");

function markdownTable(lines) {
  const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim());
  const [head, rules, ...rows] = [lines.pop(), lines.pop(), ...takeWhile(lines, (line) => line.includes("|"))].map(cells);
  const style = (rule = "") => ({ textAlign: !rule.endsWith(":") ? "" : rule.startsWith(":") ? "center" : "right" });
  const row = (tag, texts) => el("tr", texts.map((text, i) => inline(el(tag, { style: style(rules[i]) }), text)));
  return el("table", row("th", head), rows.map((texts) => row("td", texts)));
}

function markdownList(lines, depth) {
  const [, indent, bullet] = ITEM.exec(lines.at(-1));
  const list = /\d/.test(bullet) ? el("ol", { start: parseInt(bullet, 10) }) : el("ul");
  for (let item; (item = ITEM.exec(lines.at(-1) ?? "")) && item[1].length <= indent.length; ) {
    lines.pop();
    const inner = takeWhile(lines, (line) => line.search(/\S/) > indent.length);
    const first = item[3].replace(/^\[([ x])\] /i, (_, state) => (state === " " ? "☐ " : "☑ "));
    list.append(blocks(el("li"), [first, ...inner.map((line) => line.replace(/^\s{1,2}/, ""))], depth + 1));
  }
  return list;
}

function markdownBlock(lines, depth) {
  const line = lines.at(-1);
  const heading = HEADING.exec(line);
  if (FENCE.test(line)) return fencedCode(lines);
  if (heading) return inline(el(`h${heading[1].length}`), lines.pop().slice(heading[1].length).trim());
  if (RULE.test(line)) return lines.pop() && el("hr");
  if (depth < MAX_NESTING && ITEM.test(line)) return markdownList(lines, depth);
  if (depth < MAX_NESTING && line.startsWith(">")) {
    const quoted = takeWhile(lines, (next) => next.startsWith(">"));
    return blocks(el("blockquote"), quoted.map((next) => next.replace(/^> ?/, "")), depth + 1);
  }
  if (startsTable(lines)) return markdownTable(lines);
  const starters = [FENCE, HEADING, RULE, ITEM, STARTS_WITH_TAG, /^>|^\s*$/];
  const goesOn = (next) => !starters.some((starter) => starter.test(next)) && !startsTable(lines);
  return inline(el("p"), [lines.pop(), ...takeWhile(lines, goesOn)].join("\n"));
}

function blocks(container, source, depth) {
  const lines = source.reverse();
  const open = [container];
  while (lines.length) {
    if (STARTS_WITH_TAG.test(lines.at(-1)) || open.some((node) => node.localName === "pre")) inlineInto(open, `${lines.pop()}\n`);
    else if (lines.at(-1).trim()) open.at(-1).append(markdownBlock(lines, depth));
    else lines.pop();
  }
  return container;
}

const markdown = (text) => blocks(el("div.markdown"), text.split(/\r?\n/), 0);
