"""Capturing a command's stdout and stderr with ctx:sh."""

from harness import Case


class Capture(Case):
    def test_what_is_captured_is_not_logged(self):
        for capture, result, logged in (("true", "to-1 nil", "2"), ('"stdout"', "to-1 nil", "2"), ('"stderr"', "nil to-2", "1"),
                                        ('"both"', "to-1 to-2", ""), ("false", "nil nil", "12")):
            with self.subTest(capture):
                self.function(f"""local r = ctx:sh("printf to-%d 1; printf to-%d 2 >&2", {{ capture = {capture} }})
                    note(r.stdout, r.stderr)""")
                output = self.run_it(trace=[result])
                self.assertEqual("".join(stream for stream in "12" if f"to-{stream}" in output), logged)

    def test_a_failures_stderr_is_given_or_else_logged_and_masked(self):
        command = '"echo no $((1 + 1)) $WORD >&2; exit 3", { capture = "both", env = { WORD = ctx.secrets.WORD }'
        self.function(f"local r = ctx:sh({command}, check = false }}) note(r.code, r.stderr)")
        self.run_it("--secret", "WORD=hidden-word", trace=["3 no 2 hidden-word", ""], lacks=["no 2"])
        self.function(f"ctx:sh({command} }})")
        self.run_it("--secret", "WORD=hidden-word", status=1, has=["no 2 ***"], lacks=["hidden-word"])

    def test_another_word_is_refused(self):
        self.function('ctx:sh("true", { capture = "all" })')
        self.run_it(status=1, has=["capture", "both"])
