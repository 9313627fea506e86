"""The commands that read, copy and remove stored runs, starved and killed."""

import errno
import hashlib
import shutil
import signal
import subprocess
import tarfile

import boxes
import state_checks
from fault_case import ALL_CALLS, DESCRIPTORS, FIRST_ONLY, SPACE, PipelineCase
from harness import SOAK


class OtherCommands(PipelineCase):
    def setUp(self):
        super().setUp()
        self.product = self.scratch / "product"
        self.assert_complete(self.watched())
        self.sh("cp -a ../state ../template")

    def start_afresh(self):
        self.sh("rm -rf ../state ../product; cp -a ../template ../state")

    def each_moment(self, kinds, words, few=2, **how):
        self.start_afresh()
        total = self.with_fault(kinds, 0, words=words).calls
        for moment in self.spread(total, 100 if SOAK else few):
            self.start_afresh()
            outcome = self.with_fault(kinds, moment, words=words, **how)
            self.tally[words[0]] += bool(outcome.struck_at)
            yield f"{words[0]} at call {moment}", outcome

    def starve(self, words, result_of, few=2):
        """Either it names the cause, or it gives what it gives undisturbed."""
        self.start_afresh()
        wanted = result_of(self.watched(words=words))
        self.assertTrue(wanted)
        for kinds, number, cause in ((DESCRIPTORS, errno.EMFILE, "Too many open files"), (SPACE, errno.ENOSPC, "No space left")):
            for label, outcome in self.each_moment(kinds | FIRST_ONLY, words, few, errno=number):
                with self.trial(label, outcome):
                    self.assert_clean(outcome)
                    if outcome.status == 0:
                        self.assertEqual(result_of(outcome), wanted)
                    else:
                        self.assertIn(outcome.status, (1, 2))
                        self.assertTrue(cause in outcome.output, "the cause is not named")

    def test_a_starved_listing_lacks_nothing(self):
        """These are quick, so the short form too tries every call."""
        self.write("../timed.lua", """
            local wf = require("wfrun")
            local step = wf.step({ run = function(ctx) ctx:each({ "x", "y" }, { workers = 1 }, function() end) end })
            return wf.workflow({ jobs = { wf.job("a", { steps = { step } }) } })
        """)
        self.wfrun("../timed.lua")
        self.assertEqual(len(self.json("timings")), 1)
        self.sh("rm -r ../template; cp -a ../state ../template")
        for words in ("runs --json", "runs", "show 1 --json", "logs 1", "why 1", "artifacts 1 --json", "cache --json",
                      "cache --all --json", "images --json", "timings --json"):
            self.starve(words.split(), lambda outcome: outcome.output, few=100)
        self.conclude()

    def test_a_starved_copy_lacks_nothing(self):
        def bundled(_):
            with subprocess.Popen([boxes.program("zstd"), "-dc", self.product], stdout=subprocess.PIPE) as plain:
                with tarfile.open(fileobj=plain.stdout, mode="r|") as archive:
                    return [(member.name, member.size) for member in archive]

        def extracted(_):
            return {name: hashlib.sha256(path.read_bytes()).digest() for name, path in state_checks.files(self.product)}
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
                self.assertEqual(sorted(name for name, _ in state_checks.files(self.state, ())),
                                 sorted(name for name, _ in state_checks.files(self.scratch / "template", ())))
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
