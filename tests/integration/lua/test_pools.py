"""ctx:each."""

from harness import Case


class Pools(Case):
    def test_results_keep_their_order_and_lines_name_their_item(self):
        self.function("""note(table.unpack(ctx:each({ "a", "b", "c" }, { workers = 3 }, function(worker, item)
              print("from Lua")
              coroutine.wrap(function() worker:sh([[touch $TRACE.$ITEM; echo "::add-mask::hush$ITEM"; printf "hush$ITEM"
                until [ -e $TRACE.a -a -e $TRACE.b -a -e $TRACE.c ]; do sleep 0.02; done]], { env = { ITEM = item } }) end)()
              return item:upper()
            end)))""")
        self.run_it(trace=["A B C"], has=["[b] from Lua\n", "[c] ***\n", "[a] passed in"], lacks=["hush"])

    def test_an_item_fails_alone_until_max_failures(self):
        body = """ctx:each({ 1, 2, 3, 4, 5 }, { workers = 1, %s }, function(worker, item)
            note(item) worker:sh({ "test", item %% 2, "=", 1 }) end)"""
        self.function(body % "")
        self.run_it(status=1, trace=list("12345"), has=["2 of 5 items failed:", "[4] failed: ci.lua:2: ctx:sh"])
        self.function(body % "max_failures = 1")
        self.run_it(status=1, trace=list("12"), has=["1 of 5 items failed, and 3 were not run"])

    def test_the_longest_known_item_goes_first(self):
        self.write("t.json", '{"b": 1, "d": 5}')
        each = 'wf.step({ run = function(ctx) ctx:each({ "a", "b", "c", "d" }, { workers = 1 }, ' \
               "function(_, item) note(item) end) end })"
        self.steps(each, 'timings = "t.json",')
        self.run_it(trace=list("dbac"))
        self.assertEqual(sorted(self.json("timings", "--job", "a")), list("abcd"))

    def test_no_two_workers_share_a_chip(self):
        self.function("""local items = {}
            for i = 1, 60 do items[i] = i end
            ctx:each(items, { devices = "tpu" }, function(worker, item)
              assert(os.getenv("TPU_VISIBLE_CHIPS") == worker.device)
              worker:sh([[mkdir $TRACE.$TPU_VISIBLE_CHIPS; echo "::set-output name=o$$::x"; rmdir $TRACE.$TPU_VISIBLE_CHIPS]])
              worker:output("o" .. item, item)
              note(item)
            end)
            assert(#ctx:devices({ kind = "tpu", count = "all" }).ids == 4 and not os.getenv("TPU_VISIBLE_CHIPS"))""")
        self.run_it("--device", "tpu=0,1,2,3")
        self.assertEqual(sorted(map(int, self.trace())), list(range(1, 61)))

    def test_workers_wait_for_each_others_leases(self):
        self.function("""ctx:each({ 1, 2, 3, 4 }, { workers = 4 }, function(worker)
            local lease = worker:devices({ kind = "chip" })
            worker:sh("mkdir $TRACE.$WFRUN_DEVICES_CHIP; rmdir $TRACE.$WFRUN_DEVICES_CHIP", { env = lease.env })
            note(lease.ids[1]) end)""")
        self.run_it("--device", "chip=a", trace=["a"] * 4)

    def test_a_timeout_stops_commands_and_loops_and_frees_the_devices(self):
        self.steps("""wf.step({ timeout_minutes = 0.01, run = function(ctx)
              ctx:each({ "sleep", "loop", "never" }, { devices = "chip" }, function(worker, item)
                if item == "sleep" then worker:sh("sleep 100") elseif item == "loop" then while true do end end
                note(item)
              end) end }),
            wf.step({ when = "always()", run = function(ctx) note(#ctx:devices({ kind = "chip", count = 2 }).ids) end })""")
        self.run_it("--device", "chip=a,b", status=1, trace=["2"], has=["timed out"])
        self.assertEqual(self.job_processes(), [])

    def test_bad_arguments(self):
        for arguments, cause in (("{ 1 }, { worker = 2 }, print", "did you mean 'workers'"), ("{ 1 }, print", "it takes"),
                                 ("{ 1 }, { workers = 0 }, print", "whole number"), ("{ a = 1 }, {}, print", "a list"),
                                 ('{ 1 }, { devices = "chip" }, print', "this machine has 0"),
                                 ("{ 1 }, {}, function() os.exit(0) end", "os.exit cannot"),
                                 ("{ 1, 1 }, {}, error", "listed more than once"),
                                 ("{ 1 }, {}, function(w) w:each({ 1 }, {}, print) end", "cannot start a pool")):
            self.function(f"ctx:each({arguments})")
            self.run_it(status=1, has=["ci.lua:1: ", cause])
