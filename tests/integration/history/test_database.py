"""The history's file: its bound, and that no trouble with it costs a run."""

import contextlib
import fcntl
import random
import signal
import sqlite3
import subprocess
import sys

from history_case import HistoryCase, coverage

MANY = {f"suite.test_{n}": 0.5 for n in range(3000)}


class Database(HistoryCase):
    def sql(self, statement):
        with contextlib.closing(sqlite3.connect(self.database)) as database, database:
            return database.execute(statement).fetchall()

    def runs(self):
        return [run["run"] for run in self.job()["runs"]]

    def test_it_outlives_the_runs_but_not_gc_all(self):
        self.settings({"keep-days": 0})
        for _ in range(3):
            self.again({"a": 1})
        self.wfrun("gc")
        self.assertEqual((self.json("runs"), self.runs()), ([], [1, 2, 3]))
        self.assertEqual(self.sql("PRAGMA journal_mode"), [("delete",)])
        self.assertEqual(sorted(path.name for path in self.database.parent.iterdir()), ["history.sqlite", "lock"])
        self.wfrun("gc", "--all")
        self.assertEqual((self.json("history"), self.database.exists()), ({"jobs": []}, False))

    def test_it_stays_within_its_bound(self):
        self.settings({"history-size": "250K"})
        for _ in range(15):
            self.again(MANY, metrics=coverage(90))
            self.assertLessEqual(self.database.stat().st_size, 250000)
        runs = self.runs()
        self.assertEqual((runs, self.sql("SELECT count(*) FROM metrics")), (list(range(runs[0], 16)), [(len(runs),)]))
        self.assertIn(len(runs), range(4, 12))
        self.settings({"history-size": "190K"})
        self.wfrun("gc")
        self.assertLessEqual(self.database.stat().st_size, 190000)
        self.settings({"history-size": "0"})
        self.again(MANY)
        self.assertEqual(self.runs()[-1], 15)
        self.write(".wfrun.yml", "history-size: 1")
        self.run_it(status=2, has=["a repository cannot set 'history-size'"])

    def test_a_file_that_is_no_database_is_set_aside(self):
        self.again({"a": 1})
        self.database.write_text("not a database " * 100)
        self.again({"a": 1}, "--strict", has=["the history was damaged", "0 of its results were saved"])
        self.assertEqual(self.runs(), [2])
        self.assertIn("not a database", self.database.with_name("damaged.sqlite").read_text())

    def test_what_damage_leaves_is_saved(self):
        for _ in range(8):
            self.again(MANY, metrics=coverage(90))
        whole = self.database.read_bytes()
        self.database.write_bytes(whole[:-6000])
        self.wfrun("history", has=["the history was damaged", "3000 tests passed"])
        self.assertIn(self.runs(), [list(range(1, last)) for last in (6, 7, 8)])
        self.assertEqual(self.sql("PRAGMA integrity_check"), [("ok",)])

    def test_no_damage_costs_a_run_or_the_command(self):
        for _ in range(3):
            self.again(dict(list(MANY.items())[:300]), metrics=coverage(90))
        whole = self.database.read_bytes()
        pick = random.Random(1)
        for page in range(len(whole) // 4096):
            damaged = bytearray(whole)
            for _ in range(40):
                damaged[page * 4096 + pick.choice([pick.randrange(4096), pick.randrange(3700, 4096)])] = pick.randrange(256)
            for words in (self.run_words(), ["history"]):
                self.database.write_bytes(damaged)
                self.wfrun(*words)

    def test_a_newer_file_is_left_alone(self):
        self.again({"a": 1})
        self.sql("PRAGMA user_version = 2")
        for content in (self.database.read_bytes(), self.database.read_bytes()[:5000]):
            self.database.write_bytes(content)
            self.again({"a": 1}, has=["missing from the history", "written by a newer wfrun"])
            self.wfrun("history", status=2, has=["written by a newer wfrun"])
            self.wfrun("gc", "--all")
            self.assertEqual(self.database.read_bytes(), content)

    def test_what_a_killed_writer_began_is_undone(self):
        self.again(MANY)
        script = ("import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA cache_size = 1');"
                  "db.execute('DELETE FROM results'); db.execute('UPDATE test_lists SET names = zeroblob(500000)');"
                  "os.kill(os.getpid(), 9)")
        self.assertEqual(subprocess.run([sys.executable, "-c", script, self.database]).returncode, -signal.SIGKILL)
        self.assertTrue(self.database.with_name("history.sqlite-journal").exists())
        self.assertEqual(set(self.marks()), set(MANY))

    def test_runs_at_once_are_all_recorded(self):
        self.give(MANY)
        self.assertEqual([run.wait(60) for run in [self.start() for _ in range(8)]], [0] * 8)
        self.assertEqual((sorted(self.runs()), set(self.marks().values())), (list(range(1, 9)), {"." * 8}))

    def test_a_run_waits_for_the_lock_after_its_jobs(self):
        self.again({"a": 1})
        with open(self.database.with_name("lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run = self.start()
            journal = self.state / "runs/2/events.jsonl"
            self.wait_until(lambda: journal.exists() and "job.end" in journal.read_text(), "the job has ended")
            self.assertIsNone(run.poll())
            fcntl.flock(lock, fcntl.LOCK_UN)  # a child that another test is starting may share the descriptor
        self.assertEqual((run.wait(60), self.runs()), (0, [1, 2]))

    def test_a_full_disk_costs_only_that_runs_results(self):
        self.again({"a": 1})
        self.write("../script", f"""
            cd "$WFRUN_HOME"; cp -r history kept; mount -t tmpfs -o size=64k none history; cp kept/* history; cd -
            "$WFRUN" ci.lua --env GIVEN={self.given}
            "$WFRUN" history""")
        self.give(MANY)
        self.assertRegex(self.sh("unshare -rm bash -e ../script 2>&1"), "(?s)missing from the history.*full.*1 run on main")

    def test_only_a_run_with_tests_or_metrics_needs_the_library(self):
        self.again({"a": 1})
        self.write("../libraries/libsqlite3.so.0", "not a library")
        self.env["LD_LIBRARY_PATH"] = str(self.scratch / "libraries")
        self.again({"a": 1}, has=["missing from the history", "cannot load libsqlite3"], lacks=["damaged"])
        self.wfrun("history", status=2, has=["cannot load libsqlite3"])
        self.steps('"true"')
        self.env["LD_DEBUG"] = "files"
        self.run_it(has=["libgit2"], lacks=["sqlite"])
