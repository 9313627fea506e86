# Turns the Markdown that the manual uses into a man page.
# Variables: page ("wfrun.1"), version, and topics (the pages of docs/ that are man pages too).

function escape(text,    out, i, c) {
  for (i = 1; i <= length(text); i++) {
    c = substr(text, i, 1)
    out = out (c in escapes ? escapes[c] : c)
  }
  return out
}

# A link to another page names its man page.
function reference(target) {
  if (target ~ /^https?:/) return " <" target ">"
  sub(/\.md(#.*)?$/, "", target)
  if (target == "commands") return page == "wfrun.1" ? "" : " (see wfrun(1))"
  return index(" " topics " ", " " target " ") && name != "wfrun-" target ? " (see wfrun-" target "(7))" : ""
}

function inline(text,    out, link, at) {
  while (match(text, /\[[^][]+\]\([^() ]+\)/)) {
    link = substr(text, RSTART + 1, RLENGTH - 2)
    at = index(link, "](")
    out = out substr(text, 1, RSTART - 1) substr(link, 1, at - 1)
    text = substr(text, RSTART + RLENGTH)
    out = out reference(substr(link, at + 2))
  }
  text = out text
  out = ""
  while (match(text, /`[^`]+`|\*\*[^*]+\*\*/)) {
    at = substr(text, RSTART, 1) == "`" ? 1 : 2
    link = substr(text, RSTART + at, RLENGTH - 2 * at)
    if (at == 2) gsub(/`/, "", link)
    out = out escape(substr(text, 1, RSTART - 1)) "\\fB" escape(link) "\\fP"
    text = substr(text, RSTART + RLENGTH)
  }
  return out escape(text)
}

function line(text) { print (text ~ /^[. ]/ ? "\\&" : "") text }

# Ends the block that is open, and begins one of this kind.
function begin(kind, request) {
  if (paragraph != "") line(inline(paragraph))
  if (block == "code" || block == "fence") print ".EE\n.RE"
  if (kind != "" && kind != "heading" && !has_heading++) print ".SH DESCRIPTION"
  else if (kind ~ /^(text|code|fence)$/ && !after_heading) print ".PP"
  if (kind != "") after_heading = kind == "heading"
  if (request != "") print request
  paragraph = ""
  block = kind
}

# A row is a tagged paragraph. From the third on, a cell follows its column's heading.
function row(text,    cells, count, i) {
  gsub(/\\\|/, "\001", text)
  gsub(/^\| *| *\|$/, "", text)
  count = split(text, cells, / *\| */)
  for (i = 1; i <= count; i++) gsub(/\001/, "|", cells[i])
  if (block != "table") {
    for (i = 1; i <= count; i++) columns[i] = cells[i]
    begin("table")
  } else if (text !~ /^:?---/) {
    print ".TP"
    line(inline(cells[1]))
    for (i = 2; i <= count; i++) {
      if (cells[i] == "") continue
      if (i > 2) print ".br"
      line(inline((i > 2 && columns[i] != "" ? columns[i] ": " : "") cells[i]))
    }
  }
}

BEGIN {
  escapes["\\"] = "\\e"; escapes["-"] = "\\-"; escapes["'"] = "\\(aq"; escapes["`"] = "\\(ga"
  escapes["\""] = "\\(dq"; escapes["^"] = "\\(ha"; escapes["~"] = "\\(ti"
  name = substr(page, 1, length(page) - 2)
  print ".\\\" -*- coding: UTF-8 -*-"
  printf ".TH %s %s \"\" \"wfrun %s\" \"wfrun manual\"\n.nr HY 0\n.nh\n.ad l\n", toupper(name), substr(page, length(page)), version
}

/^ *```/ { if (block == "fence") begin(""); else begin("fence", ".RS 4\n.EX"); next }
block == "fence" { line(escape($0)); next }
/^<!--.*-->$/ || /^!\[/ { next }
/^# / && NR == 1 {
  title = page == "wfrun.1" ? "run Lua and GitHub Actions workflows on this machine" : substr($0, 3)
  gsub(/`/, "", title)
  printf ".SH NAME\n%s \\- %s\n", name, escape(title)
  next
}
/^#+ / {
  title = substr($0, index($0, " ") + 1)
  gsub(/`/, "", title)
  has_heading = 1
  begin("heading", /^###/ ? ".SS " escape(title) : ".SH " escape(toupper(title)))
  begin("")
  next
}
/^$/ { if (block == "code") blanks++; else begin(""); next }
/^    / && paragraph == "" {
  if (block != "code") begin("code", ".RS 4\n.EX")
  else for (; blanks > 0; blanks--) print ""
  blanks = 0
  line(escape(substr($0, 5)))
  next
}
/^\|/ { row($0); next }
/^ *(-|[0-9]+\.) / {
  begin("item", ".IP " ($1 == "-" ? "\\(bu 2" : $1 " 4"))
  sub(/^ *[^ ]+ /, "")
}
{
  if (block != "text" && block != "item") begin("text")
  sub(/^ +/, "")
  paragraph = paragraph (paragraph == "" ? "" : " ") $0
}

END {
  begin("")
  print ".SH SEE ALSO"
  count = split(topics, all, " ")
  if (page != "wfrun.1") print ".BR wfrun (1)"
  else for (i = 0; i <= count; i++) print ".BR " (i ? "wfrun\\-" escape(all[i]) " (7)" : "libwfrun (3)") (i < count ? "," : "")
}
