"""wfrun.json."""

import json

from harness import Case


class Json(Case):
    def script(self, body, **checks):
        self.function(f'local json = require("wfrun.json")\n{body}')
        return self.run_it(**checks)

    def test_a_document_is_written_as_it_was_read(self):
        document = {"a": [1, None, 2.5, [], {}], "A": None, "id": 2**63 - 1, "low": -2**53 - 1,
                    "text": "é\n\0\"𝄞", "t": 0.1 + 0.2}
        (self.scratch / "in").write_bytes(b"\xef\xbb\xbf" + json.dumps(document).encode() + b"\r\n")
        self.script(f"""local value = json.decode(io.open("{self.scratch}/in"):read("a"))
            note(json.encode(value))
            note(math.type(value.id), #value.a, value.A == json.null, json.decode("false"), json.encode(nil))""")
        self.assertEqual(json.loads(self.trace()[0]), document)
        self.assertEqual(self.trace()[1], "integer 5 true false null")

    def test_empty_tables_and_indents(self):
        self.script("""local emptied = json.decode('{"a": 1}') emptied.a = nil
            note(json.encode({ {}, json.object(), emptied }), json.encode({ b = 1, a = { true } }, { indent = true }))""",
                    trace=["[[],{},{}] {", '  "a": [', "    true", "  ],", '  "b": 1', "}"])

    def test_bad_input_raises_with_its_place(self):
        self.script("""local cycle = {} cycle[1] = cycle
            for _, text in ipairs({ "", '{"a": [1,', "1e999", '{"a\\\\u0000": 1}' }) do
              note(select(2, pcall(json.decode, text)))
            end
            for _, value in ipairs({ { a = { 0 / 0 } }, { 1, nil, 3 }, { print }, { ["a\\0"] = 1 }, cycle }) do
              note(select(2, pcall(json.encode, value)))
            end
            json.decode('{\\n "a": 1,\\n}', "sizes.json")""", status=1,
                    has=["ci.lua:9: sizes.json: a trailing comma is not allowed at line 2, column 8"])
        causes = ["missing at line 1, column 1", "missing at line 1, column 10", "too large", "NUL", "a[1] is NaN", "[2] is nil",
                  "[1] is a function", "NUL", "holds itself"]
        for line, cause in zip(self.trace(), causes, strict=True):
            self.assertIn(cause, line)

    def test_the_top_level_reads_a_matrix_and_a_step_writes_its_cell(self):
        self.write("cc.json", '{"cc": ["gcc", "clang"]}')
        self.lua("""local json, recipe = require("wfrun.json"), require("wfrun.recipe")
            return wf.workflow({ jobs = { wf.job("a", { matrix = json.decode(recipe.read_file("cc.json")),
              steps = { wf.step({ run = function(ctx) note(json.encode(ctx.matrix)) end }) } }) } })""")
        self.run_it("--parallel", "1", trace=['{"cc":"gcc"}', '{"cc":"clang"}'])

    def test_a_warm_run_learns_that_a_context_was_written(self):
        self.function('note(require("wfrun.json").encode(ctx.vars))')
        self.run_it("--warm", "--var", "A=1", trace=['{"A":"1"}'])
        self.run_it("--warm", "--var", "A=1", trace=[])
        self.run_it("--warm", "--var", "A=2", trace=['{"A":"2"}'])
