"""The example of docs/docker.md."""

import re

import harness
import job_docker


class Example(job_docker.DockerCase):
    def test_it_builds_and_serves_a_site(self):
        steps, = re.findall(r"^```yaml\nsteps:\n(.*?)^```", (harness.ROOT / "docs/docker.md").read_text(), re.S | re.M)
        self.write("Dockerfile", 'FROM tiny:1\nCMD ["httpd", "-f", "-h", "/site"]\n')
        self.write("index.html", "the front page\n")
        self.yaml_steps(steps)
        self.assertEqual(self.run_it().count("the front page"), 2)
