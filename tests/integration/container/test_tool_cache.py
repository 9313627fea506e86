"""The tool cache: what is kept of a job's downloads, and for whom."""

import os

import boxes
from tool_cache_suite import HOME, INSTALL, SPOIL, Suite

LOOK = "- run: ls $RUNNER_TOOL_CACHE | grep -v ccache >> $TRACE || true\n"


class Rules(Suite):
    """What does not depend on the engine."""

    def test_a_later_step_of_the_same_action_changes_nothing_either(self):
        self.action(INSTALL, f"\n    ls {HOME}/lib >> $TRACE; touch {HOME}/lib/added")
        self.job_steps("- uses: ./setup\n")
        self.run_it(trace=["downloading", "own"])
        self.run_it(trace=["own"])

    def test_an_action_may_write_to_its_toolchain_before_it_adds_to_the_path(self):
        self.action(INSTALL + f"; ls {HOME}/lib >> $TRACE; [ -z \"$AGAIN\" ] || touch {HOME}/lib/added")
        self.job_steps("- uses: ./setup\n")
        self.run_it(trace=["downloading", "own"])
        for _ in range(2):
            self.run_it("--env", "AGAIN=yes", trace=["own"])

    def test_only_a_whole_download_of_an_action_that_passed_is_kept(self):
        self.action(INSTALL, inputs="{pip-install: {}}")
        made = f"- run: mkdir -p {HOME} $RUNNER_TOOL_CACHE/other; touch {HOME}.complete\n"
        for steps in ("- {uses: ./setup, env: {MARK: 'true'}}\n",
                      "- {uses: ./setup, env: {END: 'false'}, continue-on-error: true}\n- uses: ./setup\n",
                      "- {uses: ./setup, with: {pip-install: extra}}\n",
                      made + "- uses: ./setup\n"):
            with self.subTest(steps):
                self.job_steps(steps)
                self.run_it()
                self.job_steps(LOOK)
                self.run_it(trace=[])

    def test_only_the_compiler_cache_of_a_lua_workflow_lasts(self):
        self.function("""
            for _, name in ipairs({ "ccache/file", "file" }) do
              local file <close> = assert(io.open(ctx.runner.tool_cache .. "/" .. name, "a+"))
              note(name, #file:read("a"))
              file:write("x")
            end""")
        for count in range(2):
            self.run_it(trace=[f"ccache/file {count}", "file 0"])

    def test_gc_keeps_the_store_within_its_size_and_spares_the_users(self):
        self.provide("mine")
        self.action(INSTALL)
        self.job_steps("- uses: ./setup\n")
        self.run_it(trace=["downloading"])
        self.wfrun("gc")
        self.run_it(trace=[])
        self.wfrun("gc", "--all")
        self.assertEqual((os.listdir(self.state / "toolchains"), os.listdir(self.state / "tools")), ([], ["mine"]))
        self.run_it(trace=["downloading"])

    def test_what_any_job_could_write_under_the_first_release_is_set_aside(self):
        self.job_steps(LOOK)
        self.run_it()
        self.provide()
        self.run_it(trace=["gadget"])
        (self.state / "tools.trusted").unlink()
        self.run_it(trace=[], has=[f"is now in {self.state}/tools-0.1.0"])
        (self.state / "tools-0.1.0/gadget").rename(self.state / "tools/gadget")
        self.run_it(trace=["gadget"])


class OnTheHost(Rules, boxes.BoxCase):
    variant = "host"

    def run_words(self):
        return [*super().run_words(), "--isolation", "host"]


class InTheSandbox(Rules, boxes.BoxCase):
    def run_words(self):
        return [*super().run_words(), "--isolation", "sandbox"]

    def test_a_download_serves_neither_the_host_nor_another_repository_nor_an_image(self):
        self.action(INSTALL)
        self.job_steps("- uses: ./setup\n")
        self.run_it(trace=["downloading"])
        self.job_steps(LOOK)
        self.run_it(trace=["gadget"])
        self.run_it("--isolation", "host", trace=[])
        self.run_it("-P", f"ubuntu-latest={self.image('tiny')}", trace=[])
        self.repo = self.repo.rename(self.scratch / "namesake")
        self.run_it(trace=[])

    def test_links_and_pipes_in_a_download_are_not_followed(self):
        self.write(self.home / "key", "secret\n")
        self.action(f"""
    mkdir -p {HOME}; ln -s {self.home} {HOME}/home; mkfifo {HOME}/pipe; touch {HOME}/program; chmod 4777 {HOME}/program
    ln -s {self.home} {HOME}-linked; touch {HOME}.complete {HOME}-linked.complete""")
        self.job_steps("- uses: ./setup\n")
        self.run_it(has=["gadget/1.0/x64-linked is not kept"])
        [version] = self.state.glob("toolchains/*/tools/gadget/1.0")
        self.assertEqual(sorted(os.listdir(version)), ["x64", "x64.complete"])
        self.assertEqual({path.name: path.lstat().st_mode for path in (version / "x64").iterdir()},
                         {"home": 0o120777, "program": 0o100755})

    def test_a_kept_job_has_its_changes_again(self):
        self.action(INSTALL)
        self.job_steps("- uses: ./setup\n")
        self.run_it(trace=["downloading"])
        self.job_steps("- uses: ./setup\n" + SPOIL + "- {id: last, run: gadget >> $TRACE; exit 1}\n")
        self.run_it(status=1, trace=["added"])
        self.wfrun("rerun", "--from-step", "last", status=1)
        self.assertEqual(self.trace(), ["added"] * 2)


class BesideTheUsersDocker(Suite, boxes.BoxCase):
    variant = "allow_docker"

    def run_words(self):
        return [*super().run_words(), "--allow", "docker"]

    def test_it_has_a_path_of_this_machine_and_keeps_its_compiler_cache(self):
        self.job_steps("- run: cd $RUNNER_TOOL_CACHE; echo lasts >> ccache/file; echo $PWD $(cat ccache/file) > $TRACE\n")
        for runs in (1, 2):
            self.run_it()
            path, *words = self.trace()[0].split()
            self.assertTrue(path.startswith(f"{self.state}/work/"), path)
            self.assertEqual(words, ["lasts"] * runs)


class InAContainer(Suite, boxes.BoxCase):
    variant = "container"

    def keys(self):
        return f"container: {self.image('tiny')}"

    def test_it_has_githubs_path(self):
        self.job_steps("- run: echo $RUNNER_TOOL_CACHE $AGENT_TOOLSDIRECTORY ${{ runner.tool_cache }} >> $TRACE\n")
        self.run_it(trace=["/__t /__t /__t"])


class AsAnImagesUser(Suite, boxes.BoxCase):
    variant = "images_user"

    def keys(self):
        return f"container: {self.image('app')}"


class OnTheHostAsUser(OnTheHost):
    variant = "host_user"

    def setUp(self):
        super().setUp()
        if self.uid == 0:
            self.become(boxes.STRANGER)

    def test_a_stored_toolchain_cannot_be_written_through_its_link(self):
        self.action(INSTALL)
        self.job_steps("- uses: ./setup\n")
        self.run_it()
        self.job_steps(SPOIL)
        self.run_it(status=1, has=["Permission denied"])


class InTheSandboxAsUser(InTheSandbox):
    variant = "user"
