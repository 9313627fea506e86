"""setup-java: its outputs, Maven's files, signing keys and JDKs from a file."""

import xml.etree.ElementTree as xml

from setup_case import CHECKOUT, SetupCase

TEMURIN = {"java-version": "90", "distribution": "temurin"}


class SetupJava(SetupCase):
    def setUp(self):
        super().setUp()
        self.install("java", "90.0.1-7", cached="Java_Temurin-Hotspot_jdk", says="90.0.1")

    def texts(self, name):
        return [node.text for node in xml.fromstring(self.trace_file.read_text()).iterfind(f".//{{*}}{name}")]

    def test_the_named_distribution_beats_a_newer_one(self):
        self.install("java", "90.0.2-3", cached="Java_Zulu_jdk", says="90.0.2")
        outputs = "echo ${{ steps.s.outputs.distribution }} ${{ steps.s.outputs.version }} $MAVEN_ARGS"
        self.set_up("java", TEMURIN, outputs, ref="v4")
        self.run_it("--offline", trace=["Temurin-Hotspot 90.0.1+7"], lacks=["stands in"])
        self.write(".tool-versions", "java zulu-90.0.2\n")
        self.set_up("java", {"java-version-file": ".tool-versions"}, outputs, before=CHECKOUT)
        self.run_it("--offline", trace=["Zulu 90.0.2+3 -ntp"])
        self.set_up("java", TEMURIN | {"distribution": "temurn"}, ":")
        self.run_it("--offline", status=1, has=["there is no distribution 'temurn'", "temurin"])

    def test_toolchains_add_up(self):
        for ref, ids in (("v4", ["temurin_90", "a&b", "temurin_90"]), ("v5", ["temurin_90", "a&b"])):
            earlier = "".join(f"- {{uses: actions/setup-java@{ref}, with: {{java-version: 90, distribution: temurin, {more}}}}}\n"
                              for more in ("", "mvn-toolchain-id: 'a&b'"))
            self.set_up("java", TEMURIN, "cat ~/.m2/toolchains.xml", before=earlier, ref=ref)
            self.run_it("--offline")
            self.assertEqual(self.texts("id"), ids)

    def test_a_job_on_the_host_leaves_the_users_settings_alone(self):
        self.write(self.home / ".m2/settings.xml", "mine")
        self.set_up("java", TEMURIN | {"server-id": "ours"}, "set -- $MAVEN_ARGS; test $1 = --settings; cat $2")
        self.run_it("--offline", "--isolation", "host", has=["your ~/.m2 is left alone"])
        self.assertEqual(self.texts("id"), ["ours"])
        self.publish("actions/setup-java", {"action.yml": """
            inputs: {settings-path: {default: ~/.m2}}
            runs:
              using: composite
              steps:
                - shell: sh
                  env: {FOLDER: '${{ inputs.settings-path }}'}
                  run: mkdir -p $FOLDER; echo "<a><id>real</id></a>" > $FOLDER/settings.xml
            """}, "git tag v5")
        self.set_up("java", TEMURIN | {"java-version": "91", "server-id": "ours"}, "set -- $MAVEN_ARGS; cat $2")
        self.run_it("--isolation", "host")
        self.assertEqual(self.texts("id"), ["real"])
        self.assertEqual([(path.name, path.read_text()) for path in (self.home / ".m2").iterdir()], [("settings.xml", "mine")])

    def test_a_signing_key_is_imported_for_the_job(self):
        self.sh("""export GNUPGHOME=$(mktemp -d); trap 'gpgconf --kill all; rm -rf $GNUPGHOME' EXIT
                   gpg -q --batch --passphrase '' --quick-generate-key made-up ed25519; gpg -a --export-secret-keys > ../key""")
        self.env["KEY"] = (self.scratch / "key").read_text()
        self.set_up("java", TEMURIN | {"gpg-private-key": "${{ secrets.KEY }}"},
                    "gpg -K | grep -c made-up; grep -o '{env.GPG_PASSPHRASE}' ~/.m2/settings.xml")
        self.run_it("--offline", "--secret", "KEY", trace=["1", "{env.GPG_PASSPHRASE}"], has=["Post Run actions/setup-java"])

    def test_a_jdk_from_a_file(self):
        self.program_at(self.scratch / "jdk-91/bin/java", "echo unpacked")
        self.sh("tar -czf jdk.tar.gz -C .. jdk-91")
        self.set_up("java", {"java-version": "91.0.0", "distribution": "jdkfile", "jdkFile": "jdk.tar.gz"}, "java",
                    before=CHECKOUT)
        self.run_it("--offline", trace=["unpacked"])
