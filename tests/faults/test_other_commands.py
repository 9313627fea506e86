"""The commands that read, copy and remove stored runs, starved and killed."""

import errno
import hashlib
import shutil
import signal
import subprocess
import tarfile

import boxes
import stored
from pipeline import ALL_CALLS, DESCRIPTORS, FIRST_ONLY, SOAK, SPACE, PipelineCase


class OtherCommands(PipelineCase):
    def setUp(self):
        super().setUp()
        self.product = self.scratch / "product"
        self.assert_complete(self.watched())
        self.sh("cp -a ../state ../template")

    def start_afresh(self):
        self.sh("rm -rf ../state ../product; cp -a ../template ../state")

    def each_moment(self, kinds, words, **how):
        self.start_afresh()
        total = self.sabotaged(kinds, 0, words=words).calls
        for moment in self.spread(total, 100 if SOAK else 2):
            self.start_afresh()
            outcome = self.sabotaged(kinds, moment, words=words, **how)
            self.tally[words[0]] += bool(outcome.struck_at)
            yield f"{words[0]} at call {moment}", outcome

    def starve(self, words, result_of):
        """Either it names the cause, or it gives what it gives undisturbed."""
        self.start_afresh()
        wanted = result_of(self.watched(words=words))
        self.assertTrue(wanted)
        for kinds, number, cause in ((DESCRIPTORS, errno.EMFILE, "Too many open files"), (SPACE, errno.ENOSPC, "No space left")):
            for label, outcome in self.each_moment(kinds | FIRST_ONLY, words, errno=number):
                with self.trial(label, outcome):
                    self.assert_clean(outcome)
                    if outcome.status == 0:
                        self.assertEqual(result_of(outcome), wanted)
                    else:
                        self.assertIn(outcome.status, (1, 2))
                        self.assertTrue(cause in outcome.output, "the cause is not named")

    def test_a_starved_listing_lacks_nothing(self):
        for words in (["runs", "--json"], ["show", "--json"], ["logs"], ["why"], ["artifacts", "--json"], ["cache", "--json"],
                      ["images", "--json"]):
            self.starve(words, lambda outcome: outcome.output)
        self.conclude()

    def test_a_starved_copy_lacks_nothing(self):
        def bundled(_):
            with subprocess.Popen([boxes.program("zstd"), "-dc", self.product], stdout=subprocess.PIPE) as plain:
                with tarfile.open(fileobj=plain.stdout, mode="r|") as archive:
                    return [(member.name, member.size) for member in archive]

        def extracted(_):
            return {name: hashlib.sha256(path.read_bytes()).digest() for name, path in stored.files(self.product)}
        self.starve(["artifacts", "--output", self.product], extracted)
        self.starve(["bundle", "--output", self.product], bundled)
        self.conclude()

    def test_a_starved_rerun_has_the_reused_artifact(self):
        def rerun(outcome):
            return sorted(self.trace()), len(self.json("artifacts")), "passed after" in outcome.output
        self.starve(["rerun", "--job", "report", "--secret", "TOKEN"], rerun)
        self.conclude()

    def test_a_starved_collector_removes_nothing_that_is_needed(self):
        self.sh("touch -d @0 ../template/sources/*")
        for label, outcome in self.each_moment(DESCRIPTORS, ["gc"], errno=errno.EMFILE):
            with self.trial(label, outcome):
                self.assertEqual(sorted(name for name, _ in stored.files(self.state, ())),
                                 sorted(name for name, _ in stored.files(self.scratch / "template", ())))
        self.conclude()

    def test_a_killed_collector_leaves_no_half_entry(self):
        self.sh("touch -d @0 ../template/sources/*")
        for label, outcome in self.each_moment(ALL_CALLS, ["gc", "--all"], signal=signal.SIGKILL):
            with self.trial(label, outcome):
                self.assert_clean(outcome, killed=True)
                if self.result():
                    self.assert_stored_whole(1)
                if not self.json("images"):
                    self.image("tiny")
                self.assert_recovers()
        self.conclude()

    def test_a_killed_import_leaves_no_half_image(self):
        shutil.rmtree(self.scratch / "template/images")
        for label, outcome in self.each_moment(ALL_CALLS, ["images", "import", boxes.archive("tiny")], signal=signal.SIGKILL):
            with self.trial(label, outcome):
                self.assert_clean(outcome, killed=True)
                if not self.json("images"):
                    self.image("tiny")
                self.assert_recovers()
        self.conclude()
