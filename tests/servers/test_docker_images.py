"""Where the images of a job's own Docker engine come from, and where they go."""

import base64
import json
import uuid

import boxes
import job_docker
import oci
from engine_host import LOCKED, OUTSIDE, REGISTRY

GRANT = ["--host-port", REGISTRY.split(":")[1]]
RUN = "docker run --rm --network none"


class Images(job_docker.DockerCase):
    def publish(self, release, reference=None):
        """Puts an image into the registry whose /etc/release holds `release`, or "foreign" for s390x. Returns its reference."""
        reference = reference or f"{REGISTRY}/{uuid.uuid4().hex}:1"
        archive = boxes.public_folder() / f"{uuid.uuid4().hex}.tar"
        images = [oci.Image([boxes.base_layer(), [oci.file("etc/release", text + "\n")]], {"Env": ["PATH=/bin"]}, architecture)
                  for text, architecture in ((release, oci.ARCHITECTURE), ("foreign", "s390x"))]
        archive.write_bytes(oci.tar(oci.layout({"published": oci.Index(images)})))
        archive.chmod(0o644)
        run = self.host.run("skopeo", "--insecure-policy", "copy", "--all", "--dest-tls-verify=false",
                            f"oci-archive:{archive}", f"docker://{reference}")
        self.assertEqual(run.returncode, 0, run.stderr)
        return reference

    def stored(self):
        return {image["name"]: image["id"] for image in self.json("images") if "s390x" not in image["platform"]}

    def test_a_pull_serves_later_runs_and_a_jobs_own_tag_does_not(self):
        image = self.publish("first")
        self.script(f"""
            note $({RUN} {image} cat /etc/release)
            docker tag tiny:1 {image}; note $({RUN} {image} cat /etc/release)
            docker pull {image} | tee said; note $({RUN} {image} cat /etc/release)
            docker pull {image[:-2]}@$(sed -n 's/^Digest: //p' said)
            docker pull {image}-none || note none
            docker tag tiny:1 {image}""")
        self.run_it(*GRANT, trace=["first", "tiny", "first", "none"], has=["Image is up to date", "manifest unknown"])
        self.assertIn({"role": "step", "image": image, "image_id": self.stored()[image]},
                      [{key: used[key] for key in ("role", "image", "image_id")}
                       for used in self.json("show")["jobs"][0]["containers"]])

        self.publish("second", image)
        self.yaml(f"""
            steps:
              runs-on: ubuntu-latest
              steps:
                - run: docker pull {image}; {RUN} {image} cat /etc/release >> "$TRACE"
            container:
              runs-on: ubuntu-latest
              needs: steps
              container: {image}
              steps:
                - run: cat /etc/release >> "$TRACE"
            """)
        self.run_it("--offline", trace=["first", "first"], lacks=["stored copy", "copy stored"])
        self.run_it(*GRANT, trace=["second", "second"], has=["Downloaded newer image"])
        self.run_it(trace=["second", "second"], has=["without --host-port; using the stored copy"])

    def test_each_platform_gets_its_own_image(self):
        image = self.publish("native")
        self.script(f"""
            note $({RUN} {image} cat /etc/release) $({RUN} --platform linux/s390x {image} cat /etc/release)
            echo FROM {image} | docker build -t built -; note $({RUN} built cat /etc/release)
            {RUN} --platform linux/riscv64 {image} true || note none""")
        self.run_it(*GRANT, trace=["native foreign", "native", "none"])

    def test_the_users_loopback_is_closed_however_it_is_spelled(self):
        path = self.publish("private").split("/")[1]
        hosts = "127.0.0.1 127.1 0x7f.0.0.1 2130706433 [::ffff:127.0.0.1]".split()
        self.script(f"""
            for host in {" ".join(f"'{host}'" for host in hosts)}; do
              curl -sg -X POST --unix-socket /var/run/docker.sock "http://docker/images/create?fromImage=$host:5000/{path}" > said
              note $(grep -o -e 'connection refused' -e "out of the job's reach" said | head -1)
            done""")
        own, closed = "connection refused", "out of the job's reach"
        self.run_it(trace=[own] + [closed] * 4)
        self.assertEqual(list(self.stored()), ["docker.io/library/tiny:1"])

    def test_a_pull_has_only_the_jobs_login_unless_the_user_shares_theirs(self):
        image = self.publish("locked").replace(REGISTRY, LOCKED)
        config = self.home / ".docker/config.json"
        config.parent.mkdir()
        config.write_text(json.dumps({"auths": {LOCKED: {"auth": base64.b64encode(b"me:secret").decode()}}}))
        grant = ["--host-port", LOCKED.split(":")[1]]
        self.script(f"""
            docker pull {image} || note refused
            echo FROM {image} | docker build - || note refused
            echo ${{{{ github.token }}}} | docker login -u me --password-stdin {LOCKED}
            docker pull {image} || note refused
            echo secret | docker login -u me --password-stdin {LOCKED}
            echo FROM {image} | docker build - && note built""")
        self.run_it(*grant, trace=["refused"] * 3 + ["built"],
                    has=[f"With --share {config} ", "was not checked"], lacks=["came from the workflow"])
        self.wfrun("images", "rm", image)
        self.script(f"note $({RUN} {image} cat /etc/release)")
        self.run_it(*grant, "--share", config, trace=["locked"])

    def test_a_build_gets_its_images_through_the_store(self):
        base, tools = self.publish("base"), self.publish("tools")
        self.write("build/real", f"""
            ARG BASE=none
            FROM {REGISTRY}/unused:1
            FROM own AS own
            FROM $BASE
            COPY --from={tools} /etc/release /tools
            COPY --from=own /etc/release /own
            """)
        (self.repo / "build/Dockerfile").symlink_to("real")
        self.script(f"""
            docker tag tiny:1 own
            tar -C build -cz . | docker build --build-arg BASE={base} -t {base.split("/")[1]} -
            note $({RUN} {base.split("/")[1]} cat /etc/release /tools /own)
            test $(docker inspect -f {{{{.Id}}}} {base}) != $(docker inspect -f {{{{.Id}}}} {base.split("/")[1]})
            echo FROM {base} | docker build --pull --platform linux/{oci.ARCHITECTURE} -t anew -
            note $({RUN} anew cat /etc/release)""")
        self.sh("sed -i '/^    steps:/a\\      - uses: actions/checkout@v4' ci.yml")
        self.run_it(*GRANT, trace=["base tools tiny", "base"])
        self.publish("newer", base)
        self.run_it("--offline", trace=["base tools tiny", "base"])
        self.run_it(*GRANT, trace=["base tools tiny", "newer"])

    def test_a_build_takes_the_jobs_own_image_over_the_registrys(self):
        image = self.publish("registry's")
        self.script(f"""
            docker tag tiny:1 {image}
            printf 'ARG BASE={image}\\nFROM ${{BASE}} AS first\\nFROM {image}\\nCOPY --from=first /etc/release /one' > Dockerfile
            for flags in "" --platform=linux/{oci.ARCHITECTURE}; do
              docker build $flags -t built .; note $({RUN} built cat /etc/release /one)
            done""")
        self.run_it(*GRANT, trace=["tiny tiny"] * 2)

    def test_the_push_of_dockers_action_is_held(self):
        self.write("action/action.yml", """
            inputs: {push: {default: "false"}, tags: {}}
            runs: {using: composite, steps: [{shell: sh, run: 'echo ${{ inputs.push }} >> $TRACE'}]}""")
        self.yaml_steps("""
            - {uses: docker/build-push-action@v6, with: {push: true, tags: "localhost:5000/app:1, acme/app\\nacme/app:2"}}
            - {uses: docker/build-push-action@v6, with: {push: true, tags: "localhost:5000/app:1"}}""")
        action = f"--action=docker/build-push-action@v6={self.repo}/action"
        self.run_it(action, trace=["false", "true"],
                    has=["push the image docker.io/acme/app:latest", "push the image docker.io/acme/app:2"])
        self.run_it(action, "--publish", trace=["true", "true"], lacks=["held"])

    def test_a_stored_image_is_tagged_saved_and_removed_and_the_store_stays(self):
        self.store("app")
        self.store("bare")
        before = self.stored()
        self.script(f"""
            has() {{ for name; do docker image inspect $name > /dev/null 2>&1 && echo $name; done; true; }}
            note $({RUN} {before["docker.io/library/app:1"][7:19]} whoami)
            docker tag tiny:1 one; docker tag tiny:1 example.com/two; note $(has tiny:1 one example.com/two two)
            docker save bare:1 -o bare.tar; docker rmi bare:1 tiny:1; note $(has bare:1 tiny:1 one)
            mkdir saved; tar -C saved -xf bare.tar; sed -i s,docker.io/library/,, saved/manifest.json  # as Docker names it
            tar -C saved -c . | docker load; note $({RUN} --pull never --entrypoint cat bare:1 /etc/release)
            docker pull tiny:1; printf 'FROM tiny:1\\nLABEL a=b' | docker build -t child -; docker rmi child
            docker create --name user app:1 true; docker rmi {before["docker.io/library/app:1"]} || note conflict
            docker tag app:1 alias; docker rmi -f alias; note $(has alias app:1) $(docker ps -a --format {{{{.Names}}}})
            docker commit user saved; docker system prune -af; note $(has saved one)
            docker rmi -f $(docker images -q | sort -u); note $(docker images -q | wc -l)
            note $({RUN} tiny:1 cat /etc/release)""")
        self.run_it("--offline", trace=["app", "tiny:1 one example.com/two", "one", "tiny", "conflict",
                                        "app:1 user", "", "0", "tiny"])
        self.assertEqual(self.stored(), before)

    def test_a_push_outside_is_held_and_one_to_the_jobs_own_registry_is_not(self):
        image = f"{OUTSIDE}:1/app"
        self.write("registry.yml", "{version: 0.1, storage: {inmemory: {}}, http: {addr: '127.0.0.1:5000'}}")
        self.yaml(f"""
            push:
              runs-on: ubuntu-latest
              steps:
                - uses: actions/checkout@v4
                - run: |
                    docker-registry serve registry.yml > /dev/null 2>&1 &
                    printf 'FROM tiny:1\\nENV WHO=mine' | docker build -t {image}:1 -t {image}:2 -
                    docker push --all-tags {image}
                    docker rmi {image}:1 {image}:2
                    {RUN} {image}:2 sh -c 'echo $WHO' >> "$TRACE"
                    until curl -s localhost:5000; do sleep 0.05; done
                    docker tag {image}:2 localhost:5000/own; docker push localhost:5000/own; docker rmi localhost:5000/own
                    {RUN} localhost:5000/own sh -c 'echo $WHO' >> "$TRACE"
            pull:
              runs-on: ubuntu-latest
              needs: push
              steps:
                - run: docker pull {image}:1 || echo none >> "$TRACE"
            """)
        self.run_it("--offline", trace=["mine", "mine", "none"],
                    has=[f"The push of {image}:1 was held", "Held, and not sent to a registry", f"push the image {image}:2",
                         f"another job's push of {image}:1 was held"], lacks=["push the image localhost"])
        self.assertEqual(list(self.stored()), ["docker.io/library/tiny:1"])
        self.script(f"docker tag tiny:1 {image}; docker push {image}")
        self.run_it("--publish", status=1, has=["connection refused"], lacks=["was held"])

    def test_a_warm_job_runs_again_when_its_image_has_changed(self):
        image = self.publish("first")
        self.wfrun("images", "pull", image)
        self.script(f"note $({RUN} {image} cat /etc/release)")
        self.run_it("--warm", trace=["first"])
        self.run_it("--warm", trace=[])
        self.publish("second", image)
        self.wfrun("images", "pull", image)
        self.run_it("--warm", trace=["second"])


class WithOneId(job_docker.DockerCase):
    variant = "one-id"

    def test_a_context_of_another_owner_is_built(self):
        name = "é" * 70
        self.script(f"""
            printf 'FROM tiny:1\\nCOPY . /w' > Dockerfile; echo text > {name}; chmod 751 {name}; ln {name} hard; ln -s {name} soft
            tar --format=pax -cz * | docker build -t built -
            note $({RUN} -w /w built sh -c 'cat {name} hard soft; stat -c "%a %u" hard; readlink soft')""")
        self.run_it("--offline", trace=[f"text text text 751 0 {name}"])
