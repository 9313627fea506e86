"""The log in the report's page, used with real keys, the mouse and the clipboard."""

from report_page import PageCase

NUMBERED = "seq -f 'Line %.0f of the log'"


def numbered(first, last):
    return "\n".join(f"Line {number} of the log" for number in range(first, last + 1))


class LogCase(PageCase):
    def open_log(self, steps, status=0):
        self.steps(steps)
        self.run_it("-q", status=status)
        page = self.open()
        page.click("nav a", "Steps and logs")
        self.wait_for_text(".status", " line")
        return page

    def shown(self):
        return self.page.texts(".line:not(.away)")

    def wheel_to(self, number):
        """Turns the wheel until the output's line "Line NUMBER" is in view. A busy browser may drop a turn."""
        def turn():
            self.page.wheel(self.page.point(".log"), 18 * (number - 10) - self.page.value("logPane.view.top"))
            self.page.settle()
            return self.page.sees(".line", f"Line {number} ")
        self.wait_until(turn, f"line {number} is in view")
        self.page.settle()

    def search(self, text, status):
        self.page.type(".tools input", text)
        self.wait_until(lambda: self.page.value("logPane.searched") == text, "the last key is searched for")
        self.assertEqual(self.page.texts(".status"), [status])


class Drawing(LogCase):
    def test_a_log_of_458000_lines_is_whole_and_only_what_is_in_view_is_drawn(self):
        page = self.open_log("""wf.step({ name = "First", run = "seq -f 'Line %.0f of a long log, which goes on' 458000" }),
            wf.step({ name = "Second", run = "echo the end; exit 1" })""", status=1)
        self.wait_for_text(".status", "458,004 lines")
        self.wait_to_see(".line.current", "error: the command exited with status 1")
        self.search("line 30000", "1 of 11 matches")
        page.press("Shift+Enter")
        self.wait_to_see(".line.current", "Line 300009 of")
        self.assertEqual(page.texts("mark.current"), ["Line 30000"])
        page.click(".steps a", "First")
        self.wait_to_see(".line.current.heading", "==> First")
        self.wheel_to(200000)
        self.search("l", "1 of the first 100,000 matches")
        self.assertLess(page.value("document.querySelectorAll('*').length"), 1000)

    def test_every_line_of_a_log_taller_than_a_page_can_be_is_in_reach(self):
        page = self.open_log('wf.step({ name = "Count", run = "seq 2500000" })')
        self.wait_for_text(".status", "2,500,001 lines")
        page.click(".line", "5")
        page.press("End")
        self.wait_to_see(".line", "2500000")
        self.search("1999999", "1 of 1 match")
        self.wait_to_see(".line.current", "1999999")

    def test_colours_progress_bars_odd_bytes_and_long_lines(self):
        page = self.open_log(r"""wf.step({ run = [[printf '\033[31mred\033(B\033]0;title\007\nstill\033[m\n10%%\r99%%\r\033[K\n'
            printf 'odd \377\r\n\033[38;5;46mgreen\033[1;38;2;0;0;255mblue\n'; printf 'é%.0s' $(seq 3000); echo]] }),
            wf.step({ name = "Next", run = "echo plain" })""")
        lines = self.shown()
        self.assertEqual((lines[1:6], "".join(lines[6:-2])), (["red", "still", "99%", "odd \ufffd", "greenblue"], "é" * 3000))
        self.assertEqual([page.texts(f".line {colour}")[:2] for colour in (".ansi1", ".ansi2")], [["red", "still"], ["green"]])
        self.assertEqual(page.texts(".line .ansi4.bold")[0], "blue")
        self.assertEqual(page.texts(".line:has(span[class*=ansi])")[-1][0], "é")

    def test_no_bytes_make_a_line_s_number_or_the_folds_go_wrong(self):
        page = self.open_log('wf.step({ run = "echo" })')
        self.assertEqual(page.value(r"""{
            let seed = 1;
            const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
            const pieces = ["\n", "\n", "\r", "\x1b", "\x1b[", "\x1b]", "31m", "38;5", "\x07", "é", "x".repeat(1500)];
            const faults = [];
            for (let round = 0; round < 300; round++) {
              let [text, steps] = ["", []];
              const offset = () => new TextEncoder().encode(text).length;
              for (let left = 1 + below(4); left > 0; left--) {
                const part = Array.from({ length: below(30) }, () => pieces[below(pieces.length)]);
                text += "==> S\n";
                const [start, depth] = [offset(), below((steps.at(-1)?.depth ?? -1) + 2)];
                text += `--- G\n${part.join("")}\n`;
                steps.push({ name: "S", depth, log_offset: start, groups: [{ log_offset: start, log_end: offset() }] });
                text += "after\n";
              }
              const log = new Log(new TextEncoder().encode(text), steps);
              const folds = new Folds(log, steps);
              for (const fold of folds.all) folds.setOpen([fold], below(2) === 1);
              const shown = [...log.lines.keys()].filter((row) => folds.around(row).every((fold) => fold.open));
              const holds = [
                log.lineCount === text.split("\n").length - 1,
                folds.all.every((fold) => log.slice(...log.extent(fold.head)) === (fold.step ? "==> S" : "--- G")),
                log.lines.every((_, row) => /^[ -~é]*$/.test(log.slice(...log.extent(row)))),
                shown.length === folds.shownCount,
                shown.every((row, position) => folds.rowAt(position) === row && folds.positionOf(row) === position),
              ];
              if (holds.includes(false)) faults.push([round, holds.indexOf(false)]);
            }
            faults; }"""), [])


class Search(LogCase):
    def test_keys_type_and_edit_and_enter_steps_through_the_matches(self):
        page = self.open_log(f'wf.step({{ name = "S", run = "echo a/b one; {NUMBERED} 300; echo A/B two a/b" }})')
        page.click(".line", "Line 3 ")
        page.press("Control+f", *"a/xb", "ArrowLeft", "Backspace")
        self.assertEqual(page.value("document.activeElement.value"), "a/b")
        self.wait_for_text(".status", "1 of 3 matches")
        for key, status, line in (("Enter", "2 of", "two"), ("Enter", "3 of", "two"), ("Enter", "1 of", "one"),
                                  ("Shift+Enter", "3 of", "two"), ("Shift+Enter", "2 of", "two")):
            page.press(key)
            self.assertEqual((page.texts(".status")[0][:4], page.sees(".line.current", line)), (status, True))
        page.press("Escape")
        self.wait_for_text(".status", "303 lines")
        page.press("Tab")
        self.assertEqual((page.value("document.activeElement.textContent"), page.texts(".line mark")), ("↑", []))

    def test_text_is_found_across_colours_and_rows_and_no_escape_is(self):
        page = self.open_log(r"""wf.step({ name = "S", run = [[
            printf 'a.c:1: \033[01;31m\033[Kerror:\033[m\033[K no \033]8;;file:a\033\\such\033]8;;\033\\ file\n'
            printf '%01997dneedle\n' 0; printf 'covered\rlast state\n']] })""")
        self.search("1: error: no such file", "1 of 1 match")
        self.assertEqual((page.texts("mark.current"), page.texts("mark .ansi1")), (["1: error: no such file"], ["error:"]))
        self.search("31m", "0 matches")
        self.search("needle", "1 of 1 match")
        self.assertEqual(page.texts("mark.current"), ["nee", "dle"])
        self.search("covered", "1 of 1 match")
        self.assertTrue(page.sees("mark.current", "covered"))

    def test_after_a_match_far_to_the_right_the_next_place_is_in_view(self):
        page = self.open_log("""wf.step({ name = "Wide", run = "printf '%0900d needle\\\\nneedle near\\\\n' 0" }),
            wf.step({ name = "Next", run = "echo short" })""")
        self.search("needle", "1 of 2 matches")
        self.assertEqual((page.sees("mark.current", "needle"), page.sees(".line", "short")), (True, False))
        page.press("Enter")
        self.assertTrue(page.sees(".line.current", "needle near"))
        page.press("Enter")
        page.click(".steps a", "Next")
        self.wait_to_see(".line", "short")


class Addresses(PageCase):
    def setUp(self):
        super().setUp()
        self.lua(f"""return wf.workflow({{ jobs = {{
            wf.job("red", {{ steps = {{ wf.step({{ run = "echo broken; exit 1" }}) }} }}),
            wf.job("green", {{ steps = {{
              wf.step({{ name = "Grouped", run = "echo ::group::Many; {NUMBERED} 500" }}),
              wf.step({{ name = "Last", run = "echo at last; seq 100" }}) }} }}) }} }})""")
        self.run_it("-q", "--parallel", "1", status=1)

    def address(self):
        return self.page.value("location.href")

    def test_a_copied_link_opens_its_job_step_or_lines_in_a_fresh_browser(self):
        page = self.open()
        page.click(".node", "green")
        self.wait_to_see(".line", "==> Grouped")
        job = self.address()
        page.click(".steps a", "Last")
        step = self.address()
        page.type(".tools input", "Line 400 ")
        page.press("Enter")
        self.wait_to_see(".line.current", "Line 400 ")
        page.click('.number[data-number="402"]')
        page.click('.number[data-number="404"]', modifier="Shift")
        lines = self.address()
        self.assertEqual([address.partition("#")[2] for address in (job, step, lines)],
                         ["job-2", "job-2-step-2", "job-2-line-402-404"])
        for address, first, marked, current in ((job, "==> Grouped", "", []), (step, "at last", "==> Last", ["Last"]),
                                                (lines, "Line 400 ", numbered(400, 402), ["Grouped"])):
            page = self.open_in_fresh_browser(address)
            self.wait_to_see(".line", first)
            self.assertEqual(("\n".join(page.texts(".line.current")), page.texts("[aria-current] .name")), (marked, current))

    def test_back_and_forward_return_to_each_place(self):
        page = self.open()
        page.click(".node", "green")
        self.wait_to_see(".line", "==> Grouped")
        page.click(".steps a", "Last")
        self.wait_to_see(".line.current", "==> Last")
        page.click("select")
        page.press("Escape", "Home")
        self.wait_to_see(".line", "broken")
        for steps, selector, text in ((-1, ".line.current", "==> Last"), (-1, ".line", "==> Grouped"), (-1, "h1", "Run 1"),
                                      (1, ".line", "==> Grouped"), (1, ".line.current", "==> Last")):
            page.go(steps)
            self.wait_to_see(selector, text)

    def test_a_link_works_again_after_scrolling_away(self):
        page = self.open()
        for _ in range(2):
            page.click(".excerpt div", "broken")
            self.wait_to_see(".line.current", "broken")

    def test_an_address_that_the_run_lacks_says_so(self):
        page = self.open()
        for fragment, lacking in (("job-9", "job 9"), ("job-2-step-7", "step 7"), ("job-1-line-4", "line 4")):
            page.value(f"location.hash = '{fragment}'")
            self.wait_to_see(".lost", lacking)
        page.click(".steps a")
        self.wait_until(lambda: page.texts(".lost") == [""], "the message is gone")


class Folding(LogCase):
    def test_groups_start_closed_and_open_by_mouse_key_or_search(self):
        page = self.open_log("""wf.step({ name = "S", run = [[echo ::group::One; echo first; echo ::endgroup::
            echo '--- FAIL: no group'; echo between; echo ::group::Two; echo second; echo ::group::Three; echo third]] }),
            wf.step({ name = "T", run = "echo after" })""")
        closed = ["==> S", "--- One", "--- FAIL: no group", "between", "--- Two", "--- Three", "==> T", "after"]
        self.assertEqual(self.shown(), closed)
        page.click(".line", "--- One")
        self.assertEqual(self.shown(), [*closed[:2], "first", *closed[2:]])
        page.click(".line.group .toggle")
        self.assertEqual(self.shown(), closed)
        page.press("Tab", "Enter")
        self.assertEqual(self.shown(), [*closed[:5], "second", *closed[5:]])
        self.search("third", "1 of 1 match")
        self.assertTrue(page.sees(".line.current", "third"))

    def test_a_step_folds_with_the_steps_inside_it(self):
        self.write("action/action.yml", """
            runs:
              using: composite
              steps: [{name: Inner, shell: bash, run: seq 300}]""")
        page = self.open_log("""wf.checkout({ name = "Get" }), wf.step({ name = "Outer", uses = "./action" }),
            wf.step({ name = "Last", run = "echo after" })""")
        page.click(".line", "==> Outer / Inner")
        self.assertEqual(self.shown()[-4:], ["==> Outer", "==> Outer / Inner", "==> Last", "after"])
        page.click(".line", "==> Outer")
        self.assertEqual(self.shown()[-3:], ["==> Outer", "==> Last", "after"])
        page.click("button", "Unfold all")
        self.assertIn("1", self.shown())
        page.click("button", "Fold all")
        self.assertEqual(self.shown(), ["==> Get", "==> Outer", "==> Last"])
        page.click(".steps a", "Inner")
        self.wait_to_see(".line", "20")


class Copying(LogCase):
    def copied(self):
        self.page.press("Control+c")
        return self.page.clipboard()

    def test_a_selection_of_more_lines_than_are_drawn_is_copied_whole(self):
        page = self.open_log(f'wf.step({{ name = "S", run = "{NUMBERED} 1000" }})')
        page.mouse("Pressed", page.point(".line", "10 of"))
        page.mouse("Moved", page.point(".line", "Line 12 "))
        self.wheel_to(229)
        end = page.point(".line", "Line 229", end=True)
        page.mouse("Moved", end)
        page.mouse("Released", end)
        self.assertEqual(self.copied(), numbered(10, 229).removeprefix("Line ").removesuffix(" of the log"))

    def test_a_click_with_shift_selects_upwards(self):
        page = self.open_log(f'wf.step({{ name = "S", run = "{NUMBERED} 1000" }})')
        page.click("button", "End")
        page.click(".line", "Line 999 ")
        self.wheel_to(190)
        page.click(".line", "Line 190 ", modifier="Shift")
        self.assertEqual(self.copied(), numbered(190, 998) + "\n")

    def test_a_selection_that_ends_below_the_log_is_copied_whole(self):
        self.write("out", "x")
        page = self.open_log(f'wf.checkout(), wf.upload({{ name = "out", path = "out" }}), wf.step({{ run = "{NUMBERED} 500" }})')
        page.click(".line", "Line 10 ")
        page.press("End")
        self.wait_to_see(".line", "Line 500 ")
        page.click("#materials h2", "Artifacts", modifier="Shift")
        self.assertEqual(self.copied(), numbered(10, 500))

    def test_a_drag_past_the_pane_s_edge_scrolls_and_selects(self):
        page = self.open_log(f'wf.step({{ name = "S", run = "{NUMBERED} 200" }})')
        start = page.point(".line", "Line 10 ")
        below = {"x": start["x"] + 300, "y": 895}
        page.mouse("Pressed", start)
        page.mouse("Moved", page.point(".line", "Line 12 "))
        self.wait_until(lambda: page.mouse("Moved", below) or page.sees(".line", "Line 200 "), "the log has scrolled to its end")
        page.mouse("Moved", below)
        page.mouse("Released", below)
        self.assertEqual(self.copied(), numbered(10, 200))

    def test_all_is_copied_as_plain_text_and_saved_as_it_was_stored(self):
        page = self.open_log(rf"""wf.step({{ name = "S", run = [[echo ::group::G; {NUMBERED} 20000; echo ::endgroup::
            printf '\033[31mred\033[0m\n1%%\r2%%\n%05000d\nend\n' 0]] }})""")
        page.click(".line", "red")
        page.press("Control+a")
        self.assertEqual(self.copied(), f"==> S\n--- G\n{numbered(1, 20000)}\nred\n2%\n{'0' * 5000}\nend")
        page.save_downloads_in(self.scratch / "saved")
        page.click("button", "Save")
        saved = self.scratch / "saved/run-1-a.log"
        self.wait_until(saved.exists, "the file is saved")
        self.assertEqual(saved.read_bytes(), (self.state / "runs/1/logs/1.log").read_bytes())
