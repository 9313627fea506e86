"""wfrun.recipe, as a user's recipe uses it."""

from harness import Case

OPTIONS = """{ words = "list", count = { type = "integer", min = 1, default = 2 }, on = "boolean", map = "table",
    text = { type = "string", required = true } }"""


class OwnRecipes(Case):
    def use(self, call, body="note(require('wfrun.json').encode(options))", options=OPTIONS):
        self.write("own.lua", f"""local recipe = require("wfrun.recipe")
            return function(note) return recipe.define({{ name = "own", run = function(ctx, options) {body} end,
              options = {options} }}) end""")
        self.steps(f'"true",\nrequire("own")(note)({call})')

    def test_options_are_expanded_flattened_and_defaulted(self):
        self.use("""{ text = "${{ github.job }}", words = { "a", false, { 1, "${{ vars.NONE }}", "${{ vars.N }}" } },
            on = "${{ vars.ON }}", map = { key = "${{ vars.N }}" }, count = "${{ vars.COUNT }}", env = { A = 1 } }""")
        self.run_it("--var", "N=7", "--var", "ON=false",
                    trace=['{"count":2,"map":{"key":"7"},"on":false,"text":"a","words":["a",1,"7"]}'])
        self.run_it("--var", "COUNT=3", has=["==> own"], trace=['{"count":3,"map":[],"text":"a","words":["a",1]}'])
        self.run_it("--var", "COUNT=0", status=1, has=["own: 'count' must be a whole number from 1, but is '0'"])

    def test_a_wrong_call_is_reported_at_its_line(self):
        for call, cause in (("", "own needs the key 'text'"), ('{ text = "", cuont = 1 }', "did you mean 'count'"),
                            ('{ text = "", count = 1.5 }', "whole number"), ('{ text = "", words = { nil, 1 } }', "a list")):
            self.use(call)
            self.run_it(status=2, has=["ci.lua:2:", cause])

    def test_a_wrong_definition_is_reported_in_its_file(self):
        for options, cause in (('{ a = "text" }', "needs one of the types"), ('{ env = "table" }', "a key of every step"),
                               ('{ a = { type = "number", default = "x" } }', "a number as its default")):
            self.use("", options=options)
            self.run_it(status=2, has=["own.lua:2:", cause])

    def test_a_warm_run_notices_a_changed_option_or_function(self):
        for text, more, trace in (("a", "", ["a"]), ("a", "", []), ("b", "", ["b"]), ("b", " .. '!'", ["b!"])):
            self.use(f'{{ text = "{text}" }}', f"note(options.text{more})")
            self.run_it("--warm", trace=trace)

    def test_devices_are_released_after_an_error_which_keeps_its_line(self):
        self.use('{ text = "", retry = { attempts = 2 } }', """recipe.with_devices(ctx, "card", function(lease)
            note(lease.device_env[2].WFRUN_DEVICES_CARD)
            error("broken") end)""")
        self.run_it("--device", "card=x,y", status=1, trace=["y", "y"], has=["own.lua:4: broken"])

    def test_only_a_missing_file_reads_as_nil(self):
        self.use('{ text = "" }', 'note(recipe.read_file("none")) recipe.read_file(".")')
        self.run_it(status=1, trace=["nil"], has=["cannot read .: Is a directory"])
