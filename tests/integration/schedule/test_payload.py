"""What a payload works out from git, and the default variables that --env sets."""

import json
import random

import npm_packages
from harness import Case

TYPES = {"object": dict, "array": list, "string": str, "integer": int, "number": (int, float), "boolean": bool,
         "null": type(None)}


def faults(document, schema, value, path):
    """Lists where a value lacks a required key, or has another type than a JSON schema allows."""
    while "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].split("/")[-1]]
    found = [fault for part in schema.get("allOf", []) for fault in faults(document, part, value, path)]
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        found += min((faults(document, choice, value, path) for choice in choices), key=len)
    types = schema.get("type", list(TYPES))
    if not any(isinstance(value, TYPES[name]) for name in ([types] if isinstance(types, str) else types)):
        return [f"{path} is no {types}"]
    if "enum" in schema and value not in schema["enum"]:
        found.append(f"{path} is none of {schema['enum']}")
    if isinstance(value, dict):
        found += [f"{path}.{key} is missing" for key in schema.get("required", []) if key not in value]
        for key in value.keys() & schema.get("properties", {}).keys():
            found += faults(document, schema["properties"][key], value[key], f"{path}.{key}")
    if isinstance(value, list):
        found += [fault for item in value for fault in faults(document, schema.get("items", {}), item, f"{path}[]")]
    return found


class Payload(Case):
    def setUp(self):
        super().setUp()
        self.yaml_steps("- run: cat $GITHUB_EVENT_PATH > $TRACE")
        self.sh("""seq 20 > moved; seq 5 > edited; git add -A; git commit -qm First; git checkout -qb topic
                   git mv moved renamed; git commit -qm Second; seq 3 9 > edited; git commit -qam Third
                   git checkout -q main; touch other; git add other; git commit -qm Other; git checkout -q topic""")

    def payload(self, event, given=None):
        self.write("../given.json", json.dumps(given or {}))
        self.run_it("--event", event, "--payload", "../given.json")
        return json.loads(self.trace_file.read_text())

    def test_it_has_all_that_githubs_schemas_require(self):
        document = npm_packages.description("@octokit/openapi-webhooks")
        schemas = document["components"]["schemas"]
        self.assertEqual(faults(document, schemas["webhook-push"], self.payload("push"), "push"), [])
        self.assertIn("push.ref is missing", faults(document, schemas["webhook-push"], {}, "push"))
        actions = [name.removeprefix("pull-request-").replace("-", "_") for name, hook in document["webhooks"].items()
                   if hook["post"]["operationId"].startswith("pull-request/") and not name.endswith("stacked")]
        self.assertIn("synchronize", actions)
        for event, action in [("pull_request_target", "opened"), *(("pull_request", action) for action in actions)]:
            with self.subTest(action):
                self.write("../given.json", json.dumps({"action": action}))
                payload = self.json("eval", "github.event", "--event", event, "--payload", "../given.json")
                schema = schemas[f"webhook-pull-request-{action.replace('_', '-')}"]
                self.assertEqual(faults(document, schema, payload, event), [])

    def test_a_pull_request_is_counted_from_where_it_left_its_base(self):
        self.write("new", "one\n")
        pull = self.payload("pull_request")["pull_request"]
        self.assertEqual([pull[key] for key in ("commits", "changed_files", "additions", "deletions")], [3, 3, 5, 2])
        self.assertEqual(pull["base"]["repo"]["id"], self.payload("push")["repository"]["id"])

    def test_a_push_lists_the_commits_after_before(self):
        def summary(given=None):
            payload = self.payload("push", given)
            return [commit["message"] for commit in payload["commits"]], payload["forced"], payload["created"]

        second, other = self.sh("git rev-parse topic~ main").split()
        self.assertEqual(summary(), (["Second", "Third"], False, False))
        self.assertEqual(summary({"before": second}), (["Third"], False, False))
        self.assertEqual(summary({"before": other}), (["Second", "Third"], True, False))
        self.sh("git checkout -q main; git merge -q -m Merge topic")
        self.assertEqual(summary(), (["Second", "Third", "Merge"], False, False))
        self.sh("git tag v1; git checkout -q v1")
        self.assertEqual(summary(), ([], False, True))

    def test_the_commits_of_random_histories_agree_with_git(self):
        """Several commits are made in each second, so their times do not give their order."""
        chance, stream = random.Random(1), ""
        for mark in range(1, 61):
            parents = chance.sample(range(max(1, mark - 8), mark), min(mark - 1, chance.choice((1, 1, 2))))
            stream += f"commit refs/heads/c{mark}\nmark :{mark}\ncommitter T <t@example.com> {mark // 7} +0000\n"
            stream += f"data <<END\n{mark}\nEND\n" + "".join(f"{word} :{at}\n" for word, at in zip(("from", "merge"), parents))
        self.write("../stream", stream)
        self.sh("git fast-import --quiet < ../stream")
        for _ in range(25):
            before, after = (f"c{mark}" for mark in chance.sample(range(1, 61), 2))
            first, *wanted = self.sh(f"git symbolic-ref HEAD refs/heads/{after}; git rev-parse {before}; "
                                     f"grep -vxFf <(git rev-list {before}) <(git rev-list {after}) || :").split()
            self.write("../given.json", json.dumps({"before": first}))
            found = self.json("eval", "github.event.commits.*.id", "--payload", "../given.json")
            self.assertEqual(sorted(found), sorted(wanted), f"{before}..{after}")


class Unpushed(Case):
    def test_a_push_has_all_that_is_not_pushed(self):
        def assert_range(script, before, subjects):
            self.sh(f"made() {{ git commit -q --allow-empty -m $1; git tag $1; }}; {script}")
            self.run_it(trace=[self.sh(f"git rev-parse {before}").strip(), subjects, "false"])
        self.yaml_steps("""
            - run: printf '%s\\n' ${{ github.event.before }} "${{ join(github.event.commits.*.message) }}"
                ${{ github.event.forced }} >> $TRACE""")
        self.commit()
        assert_range("made a; made b; git update-ref refs/remotes/origin/main b", "a", "b")
        assert_range("made c; made d", "b", "c,d")
        assert_range("touch untracked", "b", "c,d,d")
        assert_range("rm untracked; git checkout -qb topic; made e", "b", "c,d,e")
        assert_range("git update-ref refs/remotes/origin/topic e; touch untracked", "e", "e")
        assert_range("rm untracked; git reset -q --hard d; made f; made g", "d", "f,g")
        assert_range("git reset -q --hard d", "c", "d")


class GivenVariables(Case):
    def test_a_default_variable_and_its_context_take_the_value(self):
        given = {"GITHUB_RUN_ID": "77", "GITHUB_RUN_ATTEMPT": "3", "GITHUB_ACTOR": "ann", "GITHUB_REPOSITORY": "acme/app",
                 "GITHUB_API_URL": "http://127.0.0.1:9", "GITHUB_REF_PROTECTED": "true", "RUNNER_NAME": "mine"}
        pairs = " ".join(f"${name}/${{{{ {name.lower().replace('_', '.', 1)} }}}}" for name in given)
        self.yaml_steps(f"- run: echo {pairs} >> $TRACE")
        wanted = " ".join(f"{value}/{value}" for value in given.values())
        self.run_it(*(f"--env={name}={value}" for name, value in given.items()), trace=[wanted])
        self.wfrun("rerun")
        self.assertEqual(self.trace(), [wanted] * 2)

    def test_what_follows_from_it_agrees(self):
        self.yaml_steps("""
            - run: echo $GITHUB_REF_NAME $GITHUB_REF_TYPE ${{ github.event.ref }} $GITHUB_REPOSITORY_OWNER >> $TRACE""")
        self.run_it("--env=GITHUB_REF=refs/tags/v1", "--env=GITHUB_REPOSITORY=acme/app", trace=["v1 tag refs/tags/v1 acme"])

    def test_one_that_cannot_be_set_is_named(self):
        self.yaml_steps("- run: test $GITHUB_WORKSPACE = $PWD")
        self.run_it("--env=GITHUB_WORKSPACE=/nowhere", has=["--env cannot set GITHUB_WORKSPACE"])
