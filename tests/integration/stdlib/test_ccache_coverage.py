"""The ccache recipe on objects that are built for coverage, from one plain run to the next."""

import boxes

SIGN = "int sign(int n) {\nif (n < 0)\nreturn -1;\nif (n == 0)\nreturn 0;\nreturn 1;\n}\n"


class Suite:
    """One job builds, and the shards of another run the program. On the host they have other paths than the build."""

    def place(self):
        return ""

    def pipeline(self, build, test):
        self.write("lib/sign.c", SIGN)
        self.write("main.c", "int sign(int);\nint main(int count, char **words) {\nreturn sign(count - 1) != count - 1;\n}\n")
        place = self.place()
        self.lua(f"""local ccache, ctest, coverage = require("wfrun.ccache"), require("wfrun.ctest"), require("wfrun.coverage")
            return wf.workflow({{ jobs = {{
              wf.job("build", {{ {place} steps = {{ wf.checkout(), ccache.step(), wf.step({{ run = "{build}" }}),
                wf.upload({{ name = "build", path = "build" }}) }} }}),
              wf.job("test", {{ {place} needs = "build", shards = 2, steps = {{ wf.checkout(),
                wf.download({{ name = "build", path = "build" }}), {test}, coverage.collect() }} }}),
              wf.job("report", {{ {place} needs = "test", steps = {{ coverage.report() }} }}) }} }})""")

    def check_runs(self, objects):
        """After the edit, one object comes from the cache and the other is new."""
        main = "| main.c | 2 | 100.0% |"
        self.run_it(has=[f"ccache: 0 of {objects} hits", "| lib/sign.c | 6 | 83.3% |", main])
        self.run_it(has=[f"ccache: {objects} of {objects} hits", "| lib/sign.c | 6 | 83.3% |", main])
        self.write("lib/sign.c", SIGN.replace("return 1;", "if (n > 9)\nreturn 2;\nreturn 1;"))
        self.run_it(has=[f"ccache: {objects - 1} of {objects} hits", "| lib/sign.c | 8 | 75.0% |", main])

    def test_make(self):
        self.write("Makefile", "build/it: build/main.o build/lib/sign.o\n\tcc --coverage -o $@ $^\n"
                               "build/%.o: %.c\n\tmkdir -p $(@D); cc -g --coverage -c -o $@ $(CURDIR)/$<\n")
        self.pipeline("make", 'coverage.prepare(), wf.step({ run = "build/it $(seq 2 $SHARD_NUMBER)" })')
        self.check_runs(2)

    def test_cmake(self):
        self.write("CMakeLists.txt", """
            cmake_minimum_required(VERSION 3.21)
            project(it C)
            enable_testing()
            add_subdirectory(lib)
            add_executable(it main.c)
            target_link_libraries(it sign)
            add_test(NAME none COMMAND it)
            add_test(NAME one COMMAND it 1)
            """)
        self.write("lib/CMakeLists.txt", "add_library(sign SHARED sign.c)")
        # CMake's own probes are not counted.
        self.pipeline("CCACHE_STATSLOG= cmake -B build -DCMAKE_C_FLAGS='-g --coverage'; cmake --build build", "ctest.step()")
        self.check_runs(2)


class OnTheHost(Suite, boxes.BoxCase):
    variant = "host"


class InTheSandbox(Suite, boxes.BoxCase):
    variant = "user"

    def place(self):
        return 'isolation = "sandbox",'


class InAContainer(Suite, boxes.BoxCase):
    variant = "container"

    def place(self):
        return f'container = "{self.image("machine")}",'

    def run_words(self):
        return [*super().run_words(), *boxes.MACHINE_SHARES]
