"""A warm job goes on in the machine of its last warm run, unless that could mislead it."""

import json
import os
import signal
import subprocess

import apt_repository
import boxes
from warm_case import CHECKOUT, WarmCase, job, uses


class EveryPlace(WarmCase):
    """These also run in the sandbox."""

    def test_only_what_changed_is_built(self):
        self.make_project('test -z "$(git status --porcelain -uno)"; cat b.out >> $TRACE')
        self.warm(starts="clean", since="no earlier warm run", trace=["a.out", "b.out", "b"])
        self.write("b.in", "changed\n")
        self.warm(starts="warm", since="b.in was edited", trace=["b.out", "changed"])
        self.run_it(trace=["a.out", "b.out", "changed"], lacks=["warm"])
        self.write("c.in", "c\n")
        self.warm(starts="warm", since="c.in was added", trace=["c.out", "changed"])

    def test_a_file_that_was_read_long_ago_still_counts(self):
        self.make_project()
        self.warm()
        self.write("b.in", "changed\n")
        self.warm(trace=["b.out"])
        self.write("notes", "other\n")
        self.warm(starts="reused", trace=[])
        self.write("a.in", "changed\n")
        self.warm(starts="warm", trace=["a.out"])

    def test_removing_a_file_that_was_read_starts_clean(self):
        self.make_project("echo *.out $(ls notes) >> $TRACE")
        self.warm()
        self.sh("rm notes")
        self.warm(starts="warm", since="notes was removed", trace=["a.out b.out"])
        self.sh("mv b.in c.in")
        self.warm(starts="clean", since="b.in, which it read, was removed or renamed", trace=["a.out", "c.out", "a.out c.out"])
        self.assertEqual(len(self.machines()), 1)

    def test_a_failed_job_goes_on(self):
        self.make_project("grep -q good b.out")
        self.warm(status=1)
        self.write("b.in", "good\n")
        self.warm(starts="warm", trace=["b.out"])
        self.wfrun("shell", "1", "--", "true", status=2, has=["its workspace is gone"])

    def test_what_a_shell_has_changed_does_not_count_in_the_next_run(self):
        self.make_project("grep -q good b.out")
        self.warm(status=1)
        self.wfrun("shell", "--", "sh", "-c", "cat b.out; echo good > b.out", has=["b\n"])
        self.warm(status=1, starts="clean", since="its machine has been changed from outside")

    def test_what_an_earlier_attempt_has_masked_stays_masked(self):
        self.settings("reuse: {a: false}")
        self.jobs(a=job("""test -e token || { echo made-up-$((6 * 7)) > token; echo "::add-mask::$(cat token)"; }""",
                        'echo "the token is $(cat token)"'))
        for start in ("clean", "warm", "warm"):
            self.assertIn("the token is ***", json.dumps(self.warm(starts=start)))
        self.assertNotIn("made-up-42", "".join(path.read_text() for path in self.state.glob("warm/*")))

    def test_temporary_files_do_not_last_and_no_link_is_followed(self):
        outside = self.scratch / "outside"
        self.write(outside / "precious.gcda", "mine")
        self.make_project(f"""test ! -e $RUNNER_TEMP/mark; touch $RUNNER_TEMP/mark
                              ln -sfn {outside} ../../_actions; ln -sfn {outside} elsewhere; ln -s {outside} $RUNNER_TEMP/link""")
        self.warm()
        self.write("b.in", "changed\n")
        self.warm(starts="warm", trace=["b.out"])
        self.assertEqual([path.name for path in outside.iterdir()], ["precious.gcda"])


class InSandbox(EveryPlace):
    variant = "sandbox"

    def test_the_home_and_the_layer_last(self):
        self.make_project("""for file in ~/count /usr/local/bin/count /etc/count; do
                               echo x | sudo tee -a $file > /dev/null; wc -l < $file >> $TRACE
                             done""")
        self.warm(trace=["a.out", "b.out", "1", "1", "1"])
        self.write("b.in", "changed\n")
        self.warm(starts="warm", trace=["b.out", "2", "2", "2"])
        self.write("notes", "other\n")
        self.warm(starts="reused")
        self.run_it(trace=["a.out", "b.out", "1", "1", "1"])

    def test_a_container_lasts_as_long_as_its_image(self):
        self.write("a.in", "a\n")
        script = "cat a.in >> /etc/all; cat a.in >> ~/all; cat /etc/all ~/all | xargs >> $TRACE"
        self.jobs(a=job(CHECKOUT, script, container=self.image("tiny")))
        self.warm(trace=["a a"])
        self.warm(starts="reused")
        self.write("a.in", "b\n")
        self.warm(starts="warm", trace=["a b a b"])
        other = self.scratch / "other.tar"
        boxes.oci.write_archive(other, [boxes.base_layer()], {"Env": ["PATH=/bin"]}, "tiny:1")
        self.wfrun("images", "import", other)
        self.warm(starts="clean", since="tiny:1 has changed", trace=["b b"])


class AsUser(InSandbox):
    variant = "user"


class WithSubordinateIds(boxes.MachineCase, WarmCase):
    variant = "ids"

    def test_apt_finds_its_work_done(self):
        source = apt_repository.Repository(self.scratch)
        self.addCleanup(source.stop)
        source.publish(1, key=None)
        self.make_project(f"""
            sudo sh -ec 'rm -rf /etc/apt/sources.list.d/*; mkdir -p /etc/apt/info /etc/apt/updates; touch /etc/apt/status
                echo "deb [arch=all trusted=yes] http://127.0.0.1:{source.port} test main" > /etc/apt/sources.list
                cp settings /etc/apt/apt.conf.d/zz-test; apt-get update'
            sudo apt-get install -y gadget | grep -o -e 'Unpacking gadget' -e 'already the newest' >> $TRACE""")
        self.write("settings", """Acquire::http::Proxy::127.0.0.1 "DIRECT"; Dir::State::status "/etc/apt/status";
                                  DPkg::Options { "--admindir=/etc/apt"; };""")
        self.warm("--host-port", source.port, trace=["a.out", "b.out", "Unpacking gadget"])
        self.write("b.in", "changed\n")
        self.warm("--host-port", source.port, starts="warm", trace=["b.out", "already the newest"])


class Checkouts(WarmCase):
    def test_an_edit_that_keeps_size_and_time_is_seen(self):
        self.make_project("cat b.out >> $TRACE")
        self.commit()
        self.warm()
        self.sh("cp -p b.in ../was; echo x > b.in; touch -r ../was b.in")
        self.warm(starts="warm", trace=["b.out", "x"])

    def test_python_sees_an_edit_of_the_same_size_at_once(self):
        self.jobs(a=job(CHECKOUT, "env -u PYTHONDONTWRITEBYTECODE python3 -c 'import module' >> $TRACE; test -d __pycache__"))
        for number in "123":
            self.write("module.py", f"print({number})\n")
            self.warm(trace=[number])

    def test_switching_branches_is_seen(self):
        self.make_project("cat b.out >> $TRACE")
        self.commit()
        self.warm()
        self.sh("git checkout -qb other; echo other > b.in; git commit -qam Other")
        self.warm(starts="warm", trace=["b.out", "other"])
        self.sh("git checkout -q main")
        self.warm(starts="warm", trace=["b.out", "b"])
        self.sh("git checkout -qb same")
        self.warm(starts="warm", since="the branch or the event has changed", trace=["b"])

    def test_a_changed_file_is_newer_than_a_product_from_the_future(self):
        self.make_project("touch -d tomorrow b.out")
        self.warm()
        self.write("b.in", "changed\n")
        self.warm(trace=["b.out"])

    def test_what_a_step_did_to_the_checkout_is_undone(self):
        self.make_project("""echo $(cat notes sub/file) $(stat -c %a a.in) >> $TRACE
                             echo more >> notes; rm -r sub; chmod 500 a.in""")
        self.write("sub/file", "file\n")
        first = self.warm() and self.trace()[-1]
        self.write("b.in", "changed\n")
        self.warm(starts="warm")
        self.assertEqual([self.trace()[0], self.trace()[1][:-2]], ["b.out", first[:-2]])
        self.assertEqual(first[:-2], "notes file 6")

    def test_modes_links_and_emptiness_count_without_being_opened(self):
        self.write("file", "text\n")
        self.sh("ln -s file link")
        self.jobs(a=job(CHECKOUT, "echo $(test -x file && echo runs) $(test -s file || echo empty) $(readlink link) >> $TRACE"))
        self.warm(trace=["file"])
        for change, seen in [("chmod +x file", "runs file"), (": > file", "runs empty file")]:
            self.sh(change)
            self.warm(starts="warm", trace=[seen])

    def test_a_link_that_changes_starts_clean(self):
        self.make_project("cat c.out >> $TRACE || true")
        self.sh("ln -s a.in c.in")
        self.warm()
        for change, seen in [("ln -sf b.in c.in", "b"), ("rm c.in; echo c > c.in", "c"), ("ln -sf a.in c.in", "a"),
                             ("rm c.in", "b.out")]:
            self.sh(change)
            self.warm(starts="clean", since="c.in is or was a link")
            self.assertEqual(self.trace()[-1], seen)

    def test_a_generated_file_that_the_checkout_puts_back_is_generated_again(self):
        self.write("Makefile", "stamp: api.def ; cp api.def api.h; touch stamp; echo generated >> $$TRACE\n")
        self.jobs(a=job(CHECKOUT, "make", "cat mood; grep -q good mood", "git diff --exit-code"))
        for name in ("api.def", "api.h", "mood"):
            self.write(name, "good\n")
        self.warm()
        self.warm(starts="reused")
        self.write("mood", "good still\n")
        self.warm(starts="warm", trace=[])
        self.write("api.def", "another\n")
        self.warm(status=1)
        self.warm(status=1, trace=["generated"])
        for mood in ("bad", "bad", "good"):  # attempts that end before the comparison
            self.write("mood", mood)
            self.warm(status=1)
        self.write("api.h", "another\n")
        self.warm(starts="warm")

    def test_a_file_that_is_read_by_another_name_counts(self):
        for script in ("ln sub/file $RUNNER_TEMP/x; cat $RUNNER_TEMP/x; rm $RUNNER_TEMP/x",
                       "mv sub $RUNNER_TEMP; cat $RUNNER_TEMP/sub/file"):
            self.write("sub/file", "first\n")
            self.jobs(a=job(CHECKOUT, f"exec >> $TRACE; {script}"))
            self.warm(trace=["first"])
            self.write("sub/file", "second\n")
            self.warm(starts="warm", trace=["second"])

    def test_a_file_and_a_folder_change_places(self):
        self.write("x", "x\n")
        self.write("y/z", "z\n")
        self.write("gone/deep/file", "file\n")
        self.jobs(a=job(CHECKOUT, "echo $(find [xyg]* | sort) >> $TRACE"))
        self.warm()
        self.sh("rm -r x y gone; mkdir x; echo 1 > x/z; echo 2 > y")
        self.warm(starts="warm", trace=["x x/z y"])

    def test_new_attributes_start_clean(self):
        self.make_project("wc -c < notes >> $TRACE")
        self.warm()
        self.write(".gitattributes", "notes text eol=crlf\n")
        self.warm(starts="clean", trace=["a.out", "b.out", "7"])

    def test_a_checkout_still_removes_what_earlier_steps_wrote(self):
        self.write("a.in", "a\n")
        self.jobs(a=job("touch early", CHECKOUT, "cat a.in; ls >> $TRACE"))
        self.warm(trace=["a.in", "ci.yml"])
        self.write("a.in", "changed\n")
        self.warm(trace=["a.in", "ci.yml"])

    def test_a_submodule_is_updated_and_a_removal_in_it_restarts_the_job(self):
        self.make_project()
        self.sh("""mkdir ../lib; cp Makefile *.in ../lib; cd ../lib; git init -q; git add -A; git commit -qm Lib; cd -
                   git -c protocol.file.allow=always submodule -q add "$PWD/../lib" lib""")
        self.jobs(a=job(uses("checkout", submodules=True), "make -sC lib; (cd lib; echo *.out) >> $TRACE"))
        self.commit()
        self.warm(trace=["a.out", "b.out", "a.out b.out"])
        self.write("lib/b.in", "changed\n")
        self.warm(starts="warm", trace=["b.out", "a.out b.out"])
        self.sh("rm lib/b.in")
        self.warm(starts="clean", since="lib/b.in was removed", trace=["a.out", "a.out"])


class EarlierOutputs(WarmCase):
    def test_coverage_counts_do_not_add_up(self):
        self.write("main.c", "int main(int count, char **words)\n{\n    if (count > 1)\n        return 0;\n    return 0;\n}\n")
        self.write("Makefile", "main: main.c ; gcc --coverage -c main.c; gcc --coverage -o main main.o; echo built >> $$TRACE\n")
        self.jobs(a=job(CHECKOUT, "make; ./main $(cat words); gcov -t main.c | awk -F: '$2 == 4 { print $1 }' | xargs >> $TRACE"))
        self.write("words", "one\n")
        self.warm(trace=["built", "1"])
        self.write("words", "\n")
        self.warm(starts="warm", trace=["#####"])

    def test_an_earlier_test_report_is_neither_counted_nor_stale(self):
        self.write("names", "one two\n")
        self.steps("""wf.checkout(), wf.step({ junit = "out/*", run = [[mkdir -p out; for name in $(cat names); do
                      echo "<testsuite><testcase name='$name'/></testsuite>" > out/$name; done]] })""")
        self.warm()
        self.write("names", "three\n")
        events = self.warm(starts="warm")
        self.assertEqual([event["tests"]["passed"] for event in events if "tests" in event], [1])

    def test_an_earlier_report_is_not_uploaded_again(self):
        self.make_project("mkdir -p logs; touch logs/$(cat b.in)", uses("upload-artifact", name="out", path="logs\n*.out"))
        self.warm()
        self.write("b.in", "changed\n")
        self.warm(starts="warm", trace=["b.out"])
        self.wfrun("artifacts", "--name", "out", "--output", "../got")
        self.assertEqual(self.sh("cd ../got; find . -type f | sort").split(), ["./a.out", "./b.out", "./logs/changed"])

    def uploaded(self):
        self.wfrun("artifacts", "--name", "out", "--output", "../got")
        return self.sh("cd ../got; grep -r . | sort; rm -r ../got").split()

    def test_what_a_red_attempt_left_is_not_uploaded(self):
        self.write("script", "mkdir -p logs; cat mood >> logs/test.log; grep good mood || { cp mood $(cat place); false; }")
        self.write("place", "/dev/null")
        self.jobs(a=job(CHECKOUT, "sh script", uses("upload-artifact", name="out", path="logs")))
        for place, start in [("/dev/null", "warm"), ("/dev/null", "warm"), ("logs/failure.log", "clean")]:
            self.write("place", place)
            self.write("mood", "good\n")
            self.warm()
            self.write("mood", "bad\n")
            self.warm(status=1)
            self.write("mood", "good-again\n")
            self.warm(starts=start)
            self.assertEqual(self.uploaded(), ["test.log:good-again"])

    def test_a_product_that_looks_like_a_report_is_not_lost(self):
        self.write("Makefile", "site: page ; mkdir -p site; cp page site/index.html; cp page site/a.css\n")
        self.write("page", "page\n")
        self.jobs(a=job(CHECKOUT, "make; cat notes", uses("upload-artifact", name="out", path="site")))
        for text, since in [("1", "no earlier"), ("22", "did not make index.html again"), ("333", "index.html only once")]:
            self.write("notes", text)
            self.warm(starts="clean", since=since)
            self.assertEqual(self.uploaded(), ["a.css:page", "index.html:page"])

    def test_what_a_failed_recipe_has_half_written_is_made_again(self):
        self.write("Makefile", "out: in ; (echo start; grep good in) > $@\n")
        self.write("in", "bad\n")
        self.jobs(a=job(CHECKOUT, "make"))
        self.warm(status=1)
        self.warm(status=1)


class Keeping(WarmCase):
    def start_waiting_run(self):
        """Starts a warm run that has built its files, and waits for the file `go`."""
        self.trace_file.write_text("")
        (self.scratch / "hold").touch()
        run = self.start("--warm")
        self.wait_for("waiting")
        return run

    def setUp(self):
        super().setUp()
        self.make_project(f"""if rm {self.scratch}/hold 2> /dev/null; then
                                echo waiting >> $TRACE; until [ -e {self.scratch}/go ]; do sleep 0.02; done
                              fi; cat b.out >> $TRACE""")
        self.warm()
        self.write("b.in", "second\n")

    def test_two_runs_at_once_do_not_share_a_machine(self):
        first = self.start_waiting_run()
        self.write("b.in", "third\n")
        self.warm(starts="clean", trace=["a.out", "b.out", "third"])
        (self.scratch / "go").touch()
        self.assertEqual((first.wait(60), self.trace()[-1]), (0, "second"))
        self.warm(starts="warm", trace=["b.out", "third"])

    def test_a_killed_machine_starts_clean(self):
        run = self.start_waiting_run()
        run.kill()
        run.wait()
        self.wait_until(lambda: not self.job_processes(), "the job has gone")
        self.warm(starts="clean", trace=["a.out", "b.out", "second"])

    def test_a_cancelled_machine_goes_on(self):
        self.interrupt(self.start_waiting_run())
        self.warm(starts="warm", since="it was cancelled last time", trace=["second"])
        self.write("notes", "which no step reads\n")
        self.warm(starts="reused")

    def test_a_machine_whose_step_had_to_be_killed_starts_clean(self):
        self.make_project("trap '' INT TERM; if [ $(cat b.in) = b ]; then echo waiting >> $TRACE; sleep 60; fi")
        run = self.start_waiting_run()
        self.interrupt(run, signal.SIGQUIT)
        self.write("b.in", "second\n")
        self.warm(starts="clean", trace=["a.out", "b.out"])

    def test_a_damaged_machine_starts_clean(self):
        damages = [": > $(find . -name a.out)", "rm $(find . -name a.out)", "echo { > $(ls ../*.layers/checkouts/*)",
                   "rm -r ../*.layers", "echo '[' > $(ls ../../../warm/*)", "sed -i s/a.in/x.in/ ../../../warm/*"]
        for number, damage in enumerate(damages):
            with self.subTest(damage):
                subprocess.run(["sh", "-ec", damage], cwd=self.machines()[-1], check=True)
                self.write("b.in", f"{'x' * (number + 1)}\n")
                self.warm(starts="clean", trace=["a.out", "b.out", "x" * (number + 1)])

    def test_other_tools_start_clean(self):
        self.write("../bin/tool", "#!/bin/sh\n")
        self.sh("chmod +x ../bin/tool")
        self.env["PATH"] = f"{self.scratch}/bin:{self.env['PATH']}"
        self.warm(starts="clean", since="the variable PATH has changed")
        self.warm(starts="reused")
        self.sh("echo true >> ../bin/tool")
        self.warm(starts="clean", since="this machine's tools have changed")

    def test_gc_removes_machines_and_records(self):
        self.assertEqual(self.json("gc")["job_folders"], 1)
        self.assertEqual((self.machines(), os.listdir(self.state / "warm")), ([], []))
        self.warm(starts="clean")

    def test_machines_count_towards_keep_size(self):
        self.settings("keep-size: 3M")
        for name in "xy":
            self.write(f"{name}.yml", json.dumps({"on": "push", "jobs": {"a": job("head -c 2000000 /dev/urandom > big")}}))
            self.wfrun(f"{name}.yml", "--warm", "--isolation", "host")
        self.assertEqual([path.parent.name for path in self.machines() if list(path.rglob("big"))], ["3"])

    def test_a_newer_record_is_left_alone(self):
        record, = (self.state / "warm").iterdir()
        record.write_text('{"format": 2}')
        self.run_it("--warm", has=["a newer wfrun has written"], trace=["a.out", "b.out", "second"])
        self.wfrun("gc")
        self.assertEqual(record.read_text(), '{"format": 2}')
