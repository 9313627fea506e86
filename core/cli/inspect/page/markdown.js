
// Markdown that cmark-gfm has rendered, with what GitHub adds afterwards: alerts and emoji.
//
// The HTML is a user's. The browser parses it into a template, in which nothing runs or loads, and no node
// of that enters the page: elements of the kinds below are made anew. Of any other, only the content is kept.

const ALLOWED_ELEMENTS = new Set(
  `h1 h2 h3 h4 h5 h6 p div span br wbr hr blockquote pre details summary figure figcaption ol ul li dl dt dd
   table caption thead tbody tfoot tr th td b strong i em s strike del ins sub sup small mark q cite dfn abbr time
   code tt kbd samp var bdo ruby rt rp`.split(/\s+/),
);
const ALLOWED_ATTRIBUTES = ["align", "valign", "colspan", "rowspan", "start", "reversed", "open", "title", "dir", "width"];
// These go with their content, which is no text for a reader. A form's fields could also replace its own properties.
const isDropped = (node) => node instanceof HTMLFormElement || ["script", "style", "svg", "math"].includes(node.localName);
const ALERTS = { NOTE: "Note", TIP: "Tip", IMPORTANT: "Important", WARNING: "Warning", CAUTION: "Caution" };

const markdownPolicy = globalThis.trustedTypes?.createPolicy("markdown", { createHTML: (html) => html });
let markdownCount = 0;

// The address for a link, or undefined if it could run something or leads into a repository. `prefix` starts the ids
// in this piece of Markdown, which keeps them apart from the page's own.
function safeAddress(address, prefix) {
  if (address?.startsWith("#")) return `#${prefix}${address.slice(1)}`;
  return /^(https?:\/\/|mailto:)/i.test(address) ? address : undefined;
}

function copyLink(address, prefix) {
  const href = safeAddress(address, prefix);
  return el("a", { href, rel: "noreferrer noopener", title: address ?? undefined });
}

// An empty copy of an element, or a fragment for one that is not allowed. An image becomes a link, since the page
// makes no request.
function copyElement(source, prefix) {
  const name = source.localName;
  if (name === "a") return copyLink(source.getAttribute("href"), prefix);
  if (name === "img") {
    const image = source.closest("a[href]") ? el("span") : copyLink(source.getAttribute("src"), prefix);
    return fill(Object.assign(image, { className: "image" }), [source.alt || "image"]);
  }
  if (name === "input" && source.type === "checkbox") return el("input", { type: "checkbox", checked: source.checked, disabled: true });
  if (name === "section" && source.matches(".footnotes")) return el("div.footnotes");
  if (!ALLOWED_ELEMENTS.has(name)) return new DocumentFragment();
  const copy = el(name);
  for (const attribute of ALLOWED_ATTRIBUTES) {
    if (source.hasAttribute(attribute)) copy.setAttribute(attribute, source.getAttribute(attribute));
  }
  return copy;
}

// The id by which a link such as [above](#test-results) finds an element.
function anchorOf(source) {
  const given = source.getAttribute("id") ?? source.getAttribute("name");
  if (given || !/^h[1-6]$/.test(source.localName)) return given;
  return source.textContent.trim().toLowerCase().replace(/[^\p{L}\p{N} _-]/gu, "").replaceAll(" ", "-");
}

const DIFF_CLASSES = { "+": ".added", "-": ".removed" };
const diffLines = (text) => text.split(/^/m).map((line) => el(`span${DIFF_CLASSES[line[0]] ?? ""}`, line));

function copyChildren(source, target, prefix, isCode) {
  for (const child of source.childNodes) {
    if (child.nodeType === Node.TEXT_NODE) {
      if (isCode && source.closest("pre[lang=diff]")) fill(target, diffLines(child.data));
      else target.append(isCode ? child.data : withEmoji(child.data));
    } else if (child.nodeType === Node.ELEMENT_NODE && !isDropped(child)) {
      const copy = copyElement(child, prefix);
      const anchor = anchorOf(child);
      if (anchor) copy.id = prefix + anchor;
      target.append(copyChildren(child, copy, prefix, isCode || child.matches("pre, code, tt")));
    }
  }
  return target;
}

// A quotation whose first line is only [!NOTE], or one of its kind, is an alert.
function makeAlert(quote) {
  const paragraph = quote.firstElementChild;
  const [marker, next] = paragraph?.localName === "p" ? paragraph.childNodes : [];
  const kind = /^\[!([a-z]+)\]$/i.exec(marker?.data ?? "")?.[1].toUpperCase();
  if (!ALERTS[kind] || (next && next.localName !== "br")) return;
  marker.remove();
  (next ?? paragraph).remove();
  quote.className = `alert alert-${kind.toLowerCase()}`;
  quote.prepend(el("p.title", ALERTS[kind]));
}

const MAX_NESTING = 1000;
// These may lack an end tag without making anything deeper.
const ENDS_BY_ITSELF = new Set("br wbr hr img input source col p li dt dd tr th td rt rp option".split(" "));

// Browsers take quadratic time over elements that nest very deeply: minutes, for what one step can write.
function nestsTooDeeply(html) {
  const [open, counts] = [[], new Map()];
  let depth = 0;
  const count = (name, change) => {
    counts.set(name, (counts.get(name) ?? 0) + change);
    if (!ENDS_BY_ITSELF.has(name)) depth += change;
  };
  for (const [, closes, name] of html.toLowerCase().matchAll(/<(\/?)([a-z][^\s/<>]*)/g)) {
    if (!closes) {
      open.push(name);
      count(name, 1);
    } else if (counts.get(name)) {
      for (const ended of open.splice(open.lastIndexOf(name))) count(ended, -1);
    }
    if (depth > MAX_NESTING) return true;
  }
  return false;
}

const unrendered = (text) => el("div.markdown", el("p.note", "This is too complex to render, and is shown as text."), el("pre", text));

// Shows `html`, or else the `markdown` that was too costly to render.
function markdown({ html, markdown: source }) {
  if (html === undefined || nestsTooDeeply(html)) return unrendered(html ?? source);
  const template = el("template", { innerHTML: markdownPolicy?.createHTML(html) ?? html });
  const container = copyChildren(template.content, el("div.markdown"), `markdown-${++markdownCount}-`, false);
  container.querySelectorAll(":scope > blockquote").forEach(makeAlert);
  return container;
}
