"""The real @actions/cache and @actions/artifact against a job's services, and against the built-in steps."""

import hashlib
import json
import textwrap

import npm_packages
from harness import Case

PACKAGES = ("@actions/cache", "@actions/artifact")
MAKE_TREE = """mkdir -p out/é/empty ~/tool; seq 9999 > out/é/f; ln out/é/f out/hard; ln -s é/f out/link; chmod 751 out/é/f
touch -d @1000 out/é/f; echo home > ~/tool/t"""
SHOW_TREE = """(stat -c '%a %Y' out/é/f; readlink out/link; tail -1 out/hard; ls -d out/é/empty; cat ~/tool/t) >> "$TRACE"
rm -r ~/tool"""
TREE = ["751 1000", "é/f", "9999", "out/é/empty", "home"]


def script(code):
    """A step that runs JavaScript with `cache`, `artifact`, `fs` and `note`."""
    return {"uses": "./script", "with": {"code": textwrap.dedent(code)}}


def run(commands):
    return {"run": commands}


def uses(action, **inputs):
    return {"uses": f"actions/{action}", "with": {name.replace("_", "-"): value for name, value in inputs.items()}}


class Toolkit(Case):
    isolation = "sandbox"

    def setUp(self):
        super().setUp()
        self.write("script/action.yml", "{name: script, inputs: {code: {}}, runs: {using: node20, main: main.mjs}}")
        self.write("script/main.mjs", f"""
            import fs from 'node:fs';
            const code = process.env.INPUT_CODE;
            const load = (name, file) => code.includes(name + '.') ? import(file) : {{}};
            const cache = await load('cache', '{npm_packages.folder(PACKAGES[0])}/lib/cache.js');
            const artifact = (await load('artifact', '{npm_packages.folder(PACKAGES[1])}/lib/artifact.js')).default;
            const note = (...words) => fs.appendFileSync(process.env.TRACE, words.map(String).join(' ') + '\\n');
            await eval(`(async () => {{ ${{code}} }})()`);""")

    def run_words(self):
        shares = [word for name in PACKAGES for word in ("--share", str(npm_packages.installation(name)))]
        return [*super().run_words(), "--isolation", self.isolation, *shares]

    def jobs(self, *jobs, **keys):
        """Commits a workflow whose jobs, each a list of steps, run one after another."""
        self.write("ci.yml", json.dumps({"on": "push", **keys, "jobs": {
            f"j{number}": {"runs-on": "ubuntu-latest", "needs": [f"j{number - 1}"] if number else [],
                           "steps": [{"uses": "actions/checkout@v4"}, *steps]} for number, steps in enumerate(jobs)}}))
        self.commit()


class Caches(Toolkit):
    def test_the_client_and_the_built_in_step_restore_each_others_entries(self):
        paths = "['out', '~/tool']"
        self.jobs([run(MAKE_TREE), script(f"note(await cache.saveCache({paths}, 'client-1') > 0)"),
                   uses("cache/save@v4", path="out\n~/tool", key="built-in-1"), run("rm -r ~/tool")],
                  [script(f"note(await cache.restoreCache({paths}, 'client-2', ['client-']))"), run(SHOW_TREE)],
                  [script(f"note(await cache.restoreCache({paths}, 'built-in-1'))"), run(SHOW_TREE)],
                  [uses("cache/restore@v4", path="out\n~/tool", key="client-1"), run(SHOW_TREE)])
        self.run_it(trace=["true", "client-1", *TREE, "built-in-1", *TREE, *TREE], has=["Restored caches"], lacks=["warning"])
        self.assertEqual(sorted(entry["key"] for entry in self.json("cache")), ["built-in-1", "client-1"])


class CachesOnTheHost(Caches):
    isolation = "host"


class SharedCaches(Toolkit):
    def test_an_entry_in_blocks_goes_through_a_tier_and_is_never_changed(self):
        self.write("../home/.config/wfrun/config.yml", f"cache-tiers: [{self.scratch}/tier]")
        self.jobs([run("head -c 140M /dev/urandom > big; sha256sum big > sums"),
                   script("for (const _ of [1, 2]) note(await cache.saveCache(['big', 'sums'], 'k') > 0)")])
        self.run_it(trace=["true", "false"], lacks=["warning"])
        self.env["WFRUN_HOME"] = str(self.scratch / "second")
        self.jobs([script("note(await cache.restoreCache(['big'], 'k'), await cache.restoreCache(['big', 'sums'], 'k'))"),
                   run("sha256sum -c sums")])
        self.run_it(trace=["undefined k"], has=["found it in the cache tier"], lacks=["warning"])

    def test_a_clients_entry_serves_only_jobs_that_have_their_home_in_the_same_place(self):
        self.write("../home/.config/wfrun/config.yml", f"cache-tiers: [{self.scratch}/tier]")
        self.jobs([script("""note(await cache.restoreCache(['~/tool'], 'k-2', ['k-']),
                                 await cache.restoreCache(['~/tool'], 'k-1'))"""),
                   run("""cat ~/tool/t >> "$TRACE" || :; mkdir -p ~/tool; echo "$WHERE" > ~/tool/t"""),
                   script("await cache.saveCache(['~/tool'], 'k-1')"), run("rm -r ~/tool")])
        for trace in (["undefined undefined"], ["k-1 k-1"]):
            for self.isolation in ("sandbox", "host"):
                self.run_it("--env", f"WHERE={self.isolation}", trace=trace + [self.isolation] * (trace == ["k-1 k-1"]))

    def test_the_client_is_told_the_cache_mode(self):
        self.jobs([script("note(process.env.ACTIONS_CACHE_MODE, await cache.saveCache(['script'], 'k'))")],
                  **{"cache-mode": "read"})
        self.run_it(trace=["read -1"])
        self.assertEqual(self.json("cache"), [])


class Artifacts(Toolkit):
    def test_the_client_and_the_built_in_steps_download_each_others_uploads(self):
        self.jobs([run("mkdir -p out/é; head -c 20M /dev/urandom > out/é/big; cd out; sha256sum é/big > sums"),
                   uses("upload-artifact@v4", name="built-in", path="out"),
                   script("""const sent = await artifact.uploadArtifact('ç lient', ['out/é/big', 'out/sums'], 'out');
                             const { artifact: listed } = await artifact.getArtifact('ç lient');
                             note(listed.id == sent.id, listed.size == sent.size, listed.digest == 'sha256:' + sent.digest)""")],
                  [script("""for (const { id, name, digest } of (await artifact.listArtifacts()).artifacts) {
                               const got = await artifact.downloadArtifact(id, { path: `got/${id}`, expectedHash: digest });
                               note(name, got.digestMismatch) }"""),
                   uses("download-artifact@v4", name="ç lient", path="got/3"),
                   run("""for folder in got/*; do (cd $folder; sha256sum -c sums >> "$TRACE"); done""")])
        self.run_it(trace=["true true true", "built-in false", "ç lient false", *["é/big: OK"] * 3], lacks=["warning"])
        self.wfrun("artifacts", "--name", "ç lient", "--output", "../got")
        self.sh("cd ../got; sha256sum -c sums")

    def test_one_file_goes_as_it_is_in_both_directions(self):
        self.jobs([run("echo one > 'é 1.txt'; echo two > two.txt; python3 -m zipfile -c site.zip two.txt"),
                   script("await artifact.uploadArtifact('ignored', ['é 1.txt'], '.', { skipArchive: true })"),
                   uses("upload-artifact@v7", path="two.txt", archive=False),
                   uses("upload-artifact@v7", path="site.zip", archive=False)],
                  [script("""for (const { id, digest } of (await artifact.listArtifacts()).artifacts) {
                               const got = await artifact.downloadArtifact(id, { path: `got/${id}`, expectedHash: digest });
                               note(digest.length, got.digestMismatch) }
                             note((await artifact.getArtifact('two.txt')).artifact.digest)"""),
                   uses("download-artifact@v8", name="é 1.txt", path="got/4"), run('grep -r . got | sort >> "$TRACE"')])
        self.run_it(trace=[*["71 false"] * 3, "sha256:" + hashlib.sha256(b"two\n").hexdigest(), "got/1/é 1.txt:one",
                           "got/2/two.txt:two", "got/3/two.txt:two", "got/4/é 1.txt:one"])

    def test_a_name_is_used_once_until_it_is_deleted(self):
        self.jobs([script("""const upload = () => artifact.uploadArtifact('a', ['ci.yml'], '.', { retentionDays: 5 });
                             await upload();
                             await upload().catch((error) => note(error.message.includes('(409)')));
                             note((await artifact.deleteArtifact('a')).id, (await upload()).id)""")])
        self.run_it(trace=["true", "1 2"])
        self.assertEqual([(one["id"], one["retention_days"]) for one in self.json("artifacts")], [(2, 5)])

    def test_an_upload_is_carried_by_a_rerun_and_a_bundle(self):
        self.jobs([script("fs.writeFileSync('f', 'hidden word'); await artifact.uploadArtifact('a', ['f'], '.')")],
                  [uses("download-artifact@v4", name="a"), run('cat f >> "$TRACE"; echo >> "$TRACE"; false')])
        self.run_it(status=1)
        self.wfrun("rerun", "--failed", status=1, has=["reused"])
        self.wfrun("bundle", "--output", "../run.wfrun")
        self.env["WFRUN_HOME"] = str(self.scratch / "second")
        self.wfrun("replay", "../run.wfrun", "--failed", "--env", "TRACE", "--mount", str(self.trace_file), status=1)
        self.assertEqual(self.trace(), ["hidden word"] * 3)
        self.env["WORD"] = "hidden word"
        self.jobs([script("fs.writeFileSync('f', atob('aGlkZGVuIHdvcmQ=')); await artifact.uploadArtifact('a', ['f'], '.')")])
        self.run_it("--secret", "WORD")
        self.wfrun("bundle", "--output", "../leak.wfrun", status=2, has=["in the artifact a"])
