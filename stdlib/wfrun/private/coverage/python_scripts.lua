-- The sources of two scripts that use coverage.py's API.
local M = {}

-- Combines data files and writes their counts as lcov, under the project's settings. `coverage combine` only warns of a
-- file that is cut, and version 6's `coverage lcov` counts docstrings and excluded lines.
M.EXPORT = [=[
import collections, fnmatch, json, os, re, sys, tokenize
import coverage

listing, output, workspace = sys.argv[1:]
any_workspace = ".*/(_work|work|__w)/%s(?=/)" % re.escape("/".join(workspace.split("/")[-2:]))
with open(listing, "rb") as file:
    data_files, modules = (os.fsdecode(part).split("\0") for part in file.read().split(b"\0\0"))


def measured_files(path):
    """SQLite reads on in a file that lacks part of its last page, and takes an empty one for a new database."""
    with open(path, "rb") as file:
        header = file.read(100)
    page_size, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
    if len(header) < 100 or header.startswith(b"SQLite") and os.path.getsize(path) < page_size * pages:
        sys.exit(path + " cannot be read: it is cut short")
    data = coverage.CoverageData(path)
    data.read()
    return data.measured_files()


def combine(cov):
    found = (re.match(any_workspace, name) for path in data_files for name in measured_files(path))
    others = {match.group() for match in found if match} - {workspace}
    if others:
        cov.set_option("paths", collections.OrderedDict(cov.get_option("paths"), wfrun=[workspace, *others]))
    cov.combine(data_files, strict=True, keep=True)


def globs_for(source):
    """A source is a folder or a module's name. One that is not found could be anywhere."""
    places = [os.path.abspath(os.path.join(top, name))
              for top in (".", "src") for name in (source, source.replace(".", "/"))]
    return ([place + "/*" for place in places if os.path.isdir(place)]
            + [place + ".py" for place in places if os.path.isfile(place + ".py")]) or ["*"]


def left_out(cov):
    def matches(path, patterns):
        return any(fnmatch.fnmatch(path, re.sub(r"\*\*/", "*", glob if glob[:1] in "*?" else os.path.abspath(glob)))
                   for glob in patterns)

    omit = [glob for part in ("run", "report") for glob in cov.get_option(part + ":omit") or []]
    include = cov.get_option("report:include") or cov.get_option("run:include") or ["*"]
    sources = (cov.get_option("run:source") or []) + cov.get_option("run:source_pkgs")
    folders = [glob for source in sources for glob in globs_for(source)] or ["*"]
    return [path for path in modules
            if path and (matches(path, omit) or not matches(path, include) or not matches(path, folders))]


def later_lines(path):
    """Gives each later line of a statement with its first."""
    first = None
    with open(path, "rb") as file:
        for token in tokenize.tokenize(file.readline):
            if token.type == tokenize.NEWLINE and first:
                yield from ((line, first) for line in range(first + 1, token.start[0] + 1))
                first = None
            elif not first and token.string.strip() and token.type not in (tokenize.COMMENT, tokenize.ENCODING):
                first = token.start[0]


def write_record(out, cov, name, report):
    path, statements, _, missing, _ = cov.analysis2(name)
    missing = set(missing)
    out.write("SF:%s\n" % path)
    out.writelines("DA:%d,%d\n" % (line, line not in missing) for line in statements)
    arcs = [(*arc, taken) for taken, key in enumerate(("missing_branches", "executed_branches"))
            for arc in report.get(key, [])]
    numbers = collections.Counter()
    for line, _, taken in sorted(arcs):
        out.write("BRDA:%d,0,%d,%d\n" % (line, numbers[line], taken))
        numbers[line] += 1
    if path.endswith(".py"):
        out.writelines("#continues:%d,%d\n" % pair for pair in later_lines(path))
    out.write("end_of_record\n")


def reports(cov):
    """Tests make and remove modules of their own outside the workspace."""
    names = [name for name in cov.get_data().measured_files()
             if os.path.exists(name) or os.path.abspath(name).startswith(workspace + "/")]
    try:
        if names:
            cov.json_report(names, outfile=output)
            with open(output) as file:
                return json.load(file)["files"]
    except coverage.CoverageException as error:
        if "No data to report" not in str(error):
            raise
    return {}


try:
    cov = coverage.Coverage(data_file=output + ".%d" % os.getpid())
    combine(cov)
    files = reports(cov)
    with open(output, "w", encoding="utf-8", errors="surrogateescape") as out:
        for name, report in files.items():
            write_record(out, cov, name, report)
        out.writelines("SF:%s\nend_of_record\n" % path for path in left_out(cov))
except coverage.CoverageException as error:
    sys.exit(str(error))
]=]

-- Has coverage.py write HTML and Cobertura for an lcov file, in the folder of its sources. As a plugin the script says
-- which lines are code, so the project's settings are not needed again and any language will do.
M.RENDER = [=[
import os, sys
import coverage

sources, tracefile, html, cobertura = sys.argv[1:]
os.chdir(sources)
files = {}
with open(tracefile, encoding="utf-8", errors="surrogateescape") as file:
    for line in file:
        tag, _, rest = line.rstrip("\n").partition(":")
        if tag == "SF":
            counts = files[os.path.abspath(rest)] = {}
        elif tag == "DA":
            number, count = map(int, rest.split(","))
            counts[number] = count


class Reporter(coverage.FileReporter):
    def lines(self):
        return set(files[self.filename])

    def source(self):
        with open(self.filename, encoding="utf-8-sig", errors="replace") as file:
            return file.read()


class Plugin(coverage.CoveragePlugin):
    def file_reporter(self, filename):
        return Reporter(filename)


def coverage_init(registry, options):
    registry.add_file_tracer(Plugin())


cov = coverage.Coverage(data_file=None, config_file=False)
cov.set_option("run:plugins", ["__main__"])
data = cov.get_data()
data.add_lines({path: [number for number in counts if counts[number]] for path, counts in files.items()})
data.add_file_tracers(dict.fromkeys(files, "__main__.Plugin"))
cov.xml_report(outfile=cobertura)
if html:
    cov.html_report(directory=html)
]=]

return M
