"""Starts `wfrun watch` with its output in a file, or on a pseudo-terminal whose screen the test can read."""

import contextlib
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import time
import unicodedata

import boxes

WAITING = "Waiting for a change"


class WatchCase(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.output_file = self.scratch / "output"
        self.env.pop("GITHUB_ACTIONS", None)
        self.env.pop("XDG_CONFIG_HOME", None)
        self.seen = 0

    def spawn(self, words, **streams):
        self.process = process = subprocess.Popen(words, cwd=self.repo, env=self.env, **streams)
        self.addCleanup(self.stop, process)

    def stop(self, process):
        process.terminate()
        process.send_signal(signal.SIGCONT)
        try:
            process.wait(20)
        finally:
            process.kill()

    def watch(self, *args):
        """Without arguments it watches the test's workflow."""
        self.seen = 0
        with self.output_file.open("wb") as output:
            self.spawn(self.as_user(self.program, "watch", *(args or self.run_words())), stdin=subprocess.DEVNULL,
                       stdout=output, stderr=subprocess.STDOUT)

    def unread(self):
        return self.output_file.read_text(errors="replace")[self.seen:]

    def read_until(self, end):
        """Gives the output since the last call, as far as `end`."""
        try:
            self.wait_until(lambda: end in self.unread() or self.process.poll() is not None, f"it prints {end!r}")
        finally:
            self.assertIn(end, self.unread())
        text = self.unread().partition(end)[0] + end
        self.seen += len(text)
        return text

    def next_run(self, changed=None, has=(), lacks=()):
        """Waits until the watch is idle again. With `changed`, exactly one run must have started, for that change."""
        output = self.read_until(WAITING)
        if changed:
            self.assertEqual(re.findall(r"^Changed: (.*)", output, re.M), [changed], output)
        for text in has:
            self.assertIn(text, output)
        for text in lacks:
            self.assertNotIn(text, output)
        return output

    @contextlib.contextmanager
    def one_burst(self):
        """Stops the watch meanwhile, so that a busy machine cannot split the changes."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        yield
        self.process.send_signal(signal.SIGCONT)

    def save(self, script):
        with self.one_burst():
            self.sh(script)

    def change(self, script, changed=None, **checks):
        self.save(script)
        return self.next_run(changed, **checks)

    def assert_starts_nothing(self, script):
        before = self.unread()
        self.save(script)
        time.sleep(0.4)  # four times what a burst takes to end
        self.assertEqual(self.unread(), before)


class Terminal:
    """A pseudo-terminal, and what a real one would show of the output. An escape sequence that it does not know is an error."""

    def __init__(self, rows, columns):
        self.master, self.slave = os.openpty()
        self.modes = {"7", "25"}  # DEC's: wrapping, and the cursor
        self.normal, self.pending, self.lines, self.row, self.column = "", b"", {}, 0, 0
        self.resize(rows, columns)

    def close(self):
        os.close(self.master)
        os.close(self.slave)

    def resize(self, rows, columns):
        self.rows, self.columns, self.lines = rows, columns, {}
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def echoes(self):
        return bool(termios.tcgetattr(self.slave)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def put(self, character):
        if "1049" not in self.modes:
            self.normal += character.replace("\r", "")
        elif character == "\r":
            self.column = 0
        elif character == "\n":
            self.row += 1
        else:
            width = 2 if unicodedata.east_asian_width(character) in "WF" else 1
            line = self.lines.setdefault(self.row, {})
            line |= {self.column + width - 1: "", self.column: character}
            self.column += width

    def obey(self, parameters, command):
        if command in "hl":
            (self.modes.add if command == "h" else self.modes.discard)(parameters.removeprefix("?"))
        elif command == "H":
            # A new frame begins. A real window has nothing left of what an earlier, larger one put past its edges.
            self.row = self.column = 0
            self.lines = {row: {at: cell for at, cell in line.items() if at < self.columns}
                          for row, line in self.lines.items() if row < self.rows}
        elif command in "JK":
            self.lines[self.row] = {at: cell for at, cell in self.lines.get(self.row, {}).items() if at < self.column}
            self.lines = {row: line for row, line in self.lines.items() if command == "K" or row <= self.row}
        else:
            assert command == "m", f"unexpected escape sequence {parameters}{command}"

    def read(self):
        """Takes in what has been written, and gives the alternate screen's lines, also those past its edges."""
        while select.select([self.master], [], [], 0)[0]:
            self.pending += os.read(self.master, 65536)
        whole = re.sub(rb"(\x1b(\[[\d;?]*)?|[\xc0-\xff][\x80-\xbf]*)\Z", b"", self.pending)
        self.pending = self.pending[len(whole):]
        for parameters, command, character in re.findall(r"\x1b\[([\d;?]*)(.)|(.)", whole.decode(), re.S):
            assert character != "\x1b", "an unexpected escape sequence"
            self.obey(parameters, command) if command else self.put(character)
        rows = range(max(self.lines, default=0) + 1)
        lines = ["".join(cell for _, cell in sorted(self.lines.get(row, {}).items())).rstrip() for row in rows]
        return "\n".join(lines).rstrip().split("\n")

    def fits(self):
        return all(row < self.rows and at < self.columns for row, line in self.lines.items() for at in line)


class ScreenCase(WatchCase):
    def open_terminal(self, *words, rows=24, columns=100):
        self.terminal = Terminal(rows, columns)
        self.addCleanup(self.terminal.close)
        self.env["TERM"] = "xterm"
        slave = self.terminal.slave
        self.spawn(["setsid", "--ctty", *self.as_user(*words)], stdin=slave, stdout=slave, stderr=slave)

    def watch_on_screen(self, *args, **size):
        self.open_terminal(self.program, "watch", *args, **size)

    def screen(self):
        return re.sub(r"\d+\.\ds", "0.0s", "\n".join(self.terminal.read()))

    def wait_for_screen(self, *texts):
        """Gives the screen once it has them all and fits the window, with every time as 0.0s.

        A frame that was begun before a resize has the old size, and the next one replaces it."""
        def has_all():
            self.shown = self.screen()
            return all(text in self.shown for text in texts) and self.terminal.fits()
        try:
            self.wait_until(has_all, "the screen has them")
        except AssertionError:
            self.fail(f"the screen is too large, or lacks one of {texts}:\n{self.shown}\n{self.terminal.normal}")
        return self.shown

    def assert_restored(self):
        self.terminal.read()
        self.assertEqual((self.terminal.modes, self.terminal.echoes()), ({"7", "25"}, True))
