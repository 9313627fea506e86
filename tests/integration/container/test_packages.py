"""What apt downloads in a sandbox is kept. The jobs have no source but the test's own."""

import hashlib
import json
import os

import apt_repository
import boxes

SOURCE = """sudo sh -ec '
    rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /var/lib/apt/lists/*_*
    cp key.asc /etc/apt/test.asc; [ ! -d lists ] || cp lists/* /var/lib/apt/lists
    echo "deb [arch=all %s] http://%s127.0.0.1:%d test main" > /etc/apt/sources.list
    cp settings /etc/apt/apt.conf.d/zz-test'"""
# The second line is as in Debian's and Ubuntu's images. The others only save time.
SETTINGS = """Acquire::http::Proxy::127.0.0.1 "DIRECT";
DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; };
Acquire::Retries "0";
Dir::State::status "/etc/apt/status"; DPkg::Options { "--admindir=/etc/apt"; };
"""
INSTALL = """sudo mkdir -p /etc/apt/info /etc/apt/updates; sudo touch /etc/apt/status
    sudo apt-get update && sudo apt-get install -y gadget && cat /usr/share/wfrun-gadget >> $TRACE"""


class PackagesCase(boxes.BoxCase):
    def setUp(self):
        boxes.program("apt-get")
        super().setUp()
        self.source = apt_repository.Repository(self.scratch)
        self.addCleanup(self.source.stop)
        self.write("key.asc", apt_repository.public_key("archive"))
        self.write("settings", SETTINGS)

    def job(self, name="a", options="signed-by=/etc/apt/test.asc", login="", then="true"):
        steps = [{"uses": "actions/checkout@v4"}, {"run": SOURCE % (options, login, self.source.port)},
                 {"run": INSTALL}, {"run": then}]
        self.yaml(f"{name}: {json.dumps({'runs-on': 'ubuntu-latest', 'steps': steps})}")

    def online(self, **checks):
        self.source.asked.clear()
        self.run_it("--host-port", str(self.source.port), **checks)

    def stored(self, name):
        return list(self.state.glob(f"packages/*/sha256/{hashlib.sha256(self.source.files[name]).hexdigest()}"))


class AsAnOrdinaryUser(PackagesCase):
    variant = "user"

    def test_the_second_install_needs_no_network_whatever_the_machines_lists_are(self):
        self.source.publish(1)
        self.source.write_lists(self.repo / "lists")
        self.job()
        self.online(trace=["gadget 1"])
        self.online(trace=["gadget 1"])
        self.assertEqual(self.source.asked, ["InRelease"])
        self.source.publish(2)
        self.source.write_lists(self.repo / "lists")
        self.run_it("--offline", trace=["gadget 1"], has=["wfrun uses its stored copy"])
        self.sh("rm -r lists")
        self.online(trace=["gadget 2"])
        self.source.stop()
        self.online(trace=["gadget 2"])
        self.wfrun("gc", "--all")
        self.assertEqual(os.listdir(self.state / "packages"), [])

    def test_what_needed_a_login_serves_the_repositorys_other_jobs_and_no_other_repository(self):
        self.source.publish(1, detached=True)
        self.source.login = "me:word"
        self.job(login="me:word@")
        self.online(trace=["gadget 1"])
        self.assertEqual([path for path in self.stored_files_with("me:word") if "/packages/" in path], [])
        self.job("b")
        self.run_it("--offline", trace=["gadget 1"])
        self.repo = self.repo.rename(self.scratch / "namesake")
        self.job()
        self.run_it("--offline", status=1, trace=[], has=["Unable to locate package"])

    def test_an_unsigned_source_is_stored_only_for_the_same_job(self):
        self.source.publish(1, key=None)
        self.job(options="trusted=yes")
        self.online(trace=["gadget 1"])
        self.run_it("--offline", trace=["gadget 1"])
        self.job("b", options="trusted=yes")
        self.run_it("--offline", status=1, trace=[], has=["Unable to locate package"])

    def test_a_release_file_that_apt_rejects_neither_counts_nor_replaces_a_good_one(self):
        self.source.publish(1)
        self.job()
        self.online(trace=["gadget 1"])
        self.source.publish(2, key="stranger")
        self.online(status=1, trace=[], has=["NO_PUBKEY"])
        self.run_it("--offline", trace=["gadget 1"])
        self.write("key.asc", apt_repository.public_key("stranger"))
        self.run_it("--offline", status=1, trace=[], has=["NO_PUBKEY"])


class AsTheTestsOwnUser(PackagesCase):
    def test_a_changed_download_is_not_taken_in_and_a_damaged_one_is_replaced(self):
        self.source.publish(1)
        self.job(then="for file in /var/cache/wfrun-apt/sha256/*; do echo changed | sudo tee $file; done")
        self.online(trace=["gadget 1"])
        self.assertEqual(list(self.state.glob("packages/*/*/*/*")) + list(self.state.glob("packages/*/sha256/*")), [])
        self.job(then="! sudo touch /run/wfrun/apt/sha256/planted")
        self.online(trace=["gadget 1"])
        [deb] = self.stored("pool/gadget_1.deb")
        deb.write_bytes(bytes(deb.stat().st_size))
        self.online(trace=["gadget 1"])
        self.assertEqual(deb.read_bytes(), self.source.files["pool/gadget_1.deb"])
        self.run_it("--offline", trace=["gadget 1"])
