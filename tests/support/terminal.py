"""Runs wfrun in a real terminal."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time


class Terminal:
    """To be mixed into a boxes.BoxCase."""

    def open(self, *args):
        self.master, self.slave = os.openpty()
        self.addCleanup(os.close, self.master)
        self.addCleanup(os.close, self.slave)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", 31, 101, 0, 0))
        self.modes, self.unread = termios.tcgetattr(self.slave), ""
        self.process = subprocess.Popen(["setsid", "--ctty", *self.as_user(self.program, *args)], cwd=self.repo,
                                        env=self.env | {"TERM": "dumb"}, stdin=self.slave, stdout=self.slave, stderr=self.slave)
        self.addCleanup(lambda: (self.process.kill(), self.process.wait()))

    def read(self):
        if select.select([self.master], [], [], 0.05)[0]:
            self.unread += re.sub(r"\x1b\[[?0-9;]*[A-Za-z]", "", os.read(self.master, 65536).decode(errors="replace"))

    def expect(self, text, then=None):
        deadline = time.monotonic() + 60
        while text not in self.unread:
            self.assertLess(time.monotonic(), deadline, f"no {text!r} in {self.unread!r}")
            self.read()
        self.unread = self.unread.split(text, 1)[1]
        if then:
            os.write(self.master, then.encode())

    def ends(self, status, trace):
        deadline = time.monotonic() + 60
        while self.process.poll() is None:
            self.assertLess(time.monotonic(), deadline, self.unread)
            self.read()
        self.assertEqual((self.process.returncode, self.trace()), (status, trace), self.unread)
        self.assertEqual(termios.tcgetattr(self.slave), self.modes)
        self.assert_nothing_left()
