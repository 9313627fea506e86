"""Rules of GitHub's evaluator and workflow parser: empty expressions, a job to start with, and `cache-mode`."""

from harness import Case

JOB = "runs-on: ubuntu-latest, steps: [run: 'true']"


class Parser(Case):
    def test_an_empty_expression_is_null_but_not_in_a_workflow(self):
        self.write("context.json", "{}")
        for words in ([""], [" \n"], ["--context", "context.json", ""]):
            self.assertEqual(self.wfrun("eval", *words), "null\n")
        self.yaml_steps("- run: echo ${{ }}\n")
        self.wfrun("check", "ci.yml", status=2, has=["ci.yml:6:", "the expression is empty"])

    def test_a_workflow_needs_a_job_that_can_start(self):
        for needs, cause in (("[a]", "in a cycle"), ("nobody", "no such job")):
            self.yaml(f"a: {{needs: b, {JOB}}}\nb: {{needs: {needs}, {JOB}}}\n")
            self.assertRegex(self.wfrun("check", "ci.yml", status=2, has=[cause]), r"ci.yml:3:3: .*no job can start")
        self.yaml(f"a: {{needs: a, {JOB}}}\nb: {{needs: [], {JOB}}}\n")
        self.wfrun("check", "ci.yml", status=2, has=["in a cycle"], lacks=["no job can start"])


class CacheMode(Case):
    def access(self, top="", job="", called=None):
        """Whether a job with these keys restores a cache, and whether it saves one."""
        self.function('ctx:sh("touch f") ctx:cache_save({ path = "f", key = "old" })')
        self.run_it()
        self.serial = getattr(self, "serial", 0) + 1
        steps = f"""steps = {{ wf.step({{ run = function(ctx) ctx:sh("touch f")
            note(ctx:cache_restore({{ path = "f", key = "old" }}) ~= nil)
            ctx:cache_save({{ path = "f", key = "new-{self.serial}" }}) end }}) }}"""
        if called is not None:
            self.lua(f'return wf.workflow({{ {called} jobs = {{ wf.job("b", {{ {steps} }}) }} }})')
            self.sh("mv ci.lua called.lua")
            steps = 'uses = "./called.lua"'
        self.lua(f'return wf.workflow({{ {top} jobs = {{ wf.job("a", {{ {job} {steps} }}) }} }})')
        self.run_it()
        restored = self.trace() == ["true"]
        self.function(f'note(ctx:cache_restore({{ path = "f", key = "new-{self.serial}" }}) ~= nil)')
        self.run_it()
        return restored, self.trace() == ["true"]

    def test_each_mode_allows_what_it_says(self):
        for mode, allowed in (("write", (True, True)), ("read", (True, False)), ("write-only", (False, True)),
                              ("none", (False, False))):
            self.assertEqual(self.access(top=f'cache_mode = "{mode}",'), allowed, mode)

    def test_a_job_beats_its_workflow_but_not_its_caller(self):
        self.assertEqual(self.access(top='cache_mode = "none",', job='cache_mode = "write",'), (True, True))
        self.assertEqual(self.access(job='cache_mode = "read",', called='cache_mode = "write",'), (True, False))
        self.assertEqual(self.access(top='cache_mode = "write-only",', called=""), (False, True))
        self.assertEqual(self.access(called='cache_mode = "read",'), (True, False))

    def test_yaml_takes_it_and_convert_keeps_it(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              cache-mode: read
              steps: [run: touch f, {uses: actions/cache@v4, with: {path: f, key: k}}]
            """, top="on: push\ncache-mode: write-only\n")
        told = ["no cache matches 'k'", "'k' is not saved: the job's cache-mode"]
        self.run_it(has=told)
        self.write("ci.lua", self.wfrun("convert", "ci.yml", has=['cache_mode = "write-only"', 'cache_mode = "read"']))
        self.run_it(has=told)
        self.yaml(f"a: {{cache-mode: all, {JOB}}}\n")
        self.wfrun("check", "ci.yml", status=2, has=["ci.yml:3:", "write-only"])
