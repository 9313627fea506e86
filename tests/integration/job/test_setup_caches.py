"""The setup actions' input `cache`. The package managers are stand-ins that name a folder in the home."""

from setup_case import CHECKOUT, SetupCase

HIT = "echo hit=${{ steps.s.outputs.cache-hit }}"


def use(folder):
    return f"{HIT}; cat {folder}/file 2>/dev/null || :; mkdir -p {folder}; echo kept > {folder}/file"


class Caches(SetupCase):
    def check_round_trip(self, tool, inputs, lock_file, folder, after_change=("hit=false",)):
        self.write(lock_file, "one")
        self.set_up(tool, inputs, use(folder), before=CHECKOUT)
        self.run_it("--offline", trace=["hit=false"])
        self.run_it("--offline", trace=["hit=true", "kept"])
        self.write(lock_file, "two")
        self.run_it("--offline", trace=list(after_change))

    def python(self, **programs):
        home = self.install("python", "3.90.0", cached="Python")
        for name, script in programs.items():
            self.program_at(home / "bin" / name, script)
        return {"python-version": "3.90"}

    def node(self, **programs):
        home = self.install("node", "90.0.0", cached="node")
        for name, script in programs.items():
            self.program_at(home / "bin" / name, script)
        return {"node-version": "90"}

    def go(self):
        self.install("go", "1.90.0", cached="go", script='[ "$1" != env ] || exec echo $HOME/$2')
        return {"go-version": "1.90"}

    def test_pip_falls_back_to_an_older_entry(self):
        inputs = self.python(pip="echo $HOME/pip") | {"cache": "pip"}
        self.check_round_trip("python", inputs, "a/requirements.txt", "~/pip", ("hit=false", "kept"))

    def test_poetry(self):
        config = r"""printf 'cache-dir = "%s"\nvirtualenvs.path = "{cache-dir}/envs"  # comment\n' $HOME"""
        self.check_round_trip("python", self.python(poetry=config) | {"cache": "poetry"}, "a/poetry.lock", "~/envs")

    def test_npm_is_implied_by_package_json(self):
        self.write("package.json", '{"packageManager": "npm@10"}')
        inputs = self.node(npm="echo $HOME/npm")
        self.check_round_trip("node", inputs, "package-lock.json", "~/npm")
        self.set_up("node", inputs | {"package-manager-cache": False}, HIT, before=CHECKOUT)
        self.run_it("--offline", trace=["hit="], lacks=["Post Run"])

    def test_a_later_yarn_falls_back_to_an_older_entry(self):
        inputs = self.node(yarn='case $3 in "") echo 4.0.0 ;; cacheFolder) echo $PWD/zips ;; *) echo false ;; esac')
        self.check_round_trip("node", inputs | {"cache": "yarn", "cache-dependency-path": "*/yarn.lock"}, "a/yarn.lock",
                              "a/zips", ("hit=true", "kept"))

    def test_go_caches_unless_told_not_to(self):
        self.check_round_trip("go", self.go(), "go.mod", "~/GOMODCACHE")

    def test_the_users_own_folders_are_not_cached_unasked(self):
        (self.home / "GOCACHE").mkdir()
        self.write("go.mod", "")
        self.set_up("go", self.go(), ":", before=CHECKOUT)
        self.run_it("--offline", "--isolation", "host", has=["not cached"], lacks=["saved the cache"])

    def test_maven_is_saved_only_after_a_job_that_passed(self):
        self.install("java", "90.0.1", cached="Java_Temurin-Hotspot_jdk")
        inputs = {"java-version": "90", "distribution": "temurin", "cache": "maven"}
        self.write("pom.xml", "one")
        self.set_up("java", inputs, use("~/.m2/repository") + "; false", before=CHECKOUT)
        self.run_it("--offline", status=1)
        self.check_round_trip("java", inputs, "pom.xml", "~/.m2/repository")

    def test_what_cannot_be_cached(self):
        inputs = self.python(pip="echo $HOME/pip") | {"cache": "pip"}
        self.set_up("python", inputs, ":")
        self.run_it(status=1, has=["no file matches **/requirements.txt, **/pyproject.toml"])
        self.set_up("python", inputs | {"cache": "uv"}, ":")
        self.run_it(status=1, has=["must be pip, pipenv or poetry, but is 'uv'"])
        self.write("pyproject.toml", "")
        for ref, flags, status in (("v5", [], 1), ("v5", ["--offline"], 0), ("v6", [], 0)):
            self.set_up("python", inputs, ":", before=CHECKOUT, ref=ref)
            self.run_it(*flags, status=status, has=["nothing is cached, since there is no"])
