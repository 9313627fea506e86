"""What a container in a job's engine gets of the job's devices. The GPUs are made up, and have a CDI spec."""

import json

import job_docker

GPUS = ["GPU-aa11", "GPU-bb22"]
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
SHOW = """show() { note "$(docker run --rm --network none "$@" tiny:1 sh -c 'echo $CUDA_VISIBLE_DEVICES /dev/made*/*' 2>&1 |
  head -1)"; }\n"""


class Devices(job_docker.DockerCase):
    def setUp(self):
        super().setUp()
        driver = self.scratch / "driver"
        listing = "".join(f"echo '{index}, {uuid}, NVIDIA L4'\n" for index, uuid in enumerate(GPUS))
        self.write("../driver/nvidia-smi", "#!/bin/sh\n" + listing)
        (driver / "nvidia-smi").chmod(0o755)
        self.write("../driver/libcuda.so.550.1", "the driver\n")
        (driver / "libcuda.so.1").symlink_to("libcuda.so.550.1")
        devices = [{"name": uuid, "containerEdits": {"deviceNodes": [{"path": f"/dev/made-up/{index}", "hostPath": "/dev/zero"}]}}
                   for index, uuid in enumerate(GPUS)]
        mounts = [{"hostPath": f"{driver}/{name}", "containerPath": f"{folder}/{name}"}
                  for folder, name in [(LIBRARIES, "libcuda.so.550.1"), ("/usr/bin", "nvidia-smi")]]
        spec = {"kind": "nvidia.com/gpu", "devices": devices, "containerEdits": {"mounts": mounts}}
        self.write("../cdi/nvidia.json", json.dumps(spec))
        self.env |= {"PATH": f"{driver}:{self.env['PATH']}", "WFRUN_CDI_PATH": f"{self.scratch}/cdi"}

    def test_gpus_takes_a_lease_and_brings_the_driver(self):
        self.script(SHOW + f"""
show
docker tag tiny:1 moby/buildkit:1; note $(docker create --gpus all --entrypoint /bin/true moby/buildkit:1 2>&1)
show --gpus all & show --gpus all; wait
show --gpus device=1
show --gpus 3
note $(docker run --rm --network none -u 1000 -e LD_LIBRARY_PATH=/own --gpus 1 tiny:1 sh -c 'echo $LD_LIBRARY_PATH
  cat {LIBRARIES}/libcuda.so.1; head -c 3 /dev/made-up/0 | wc -c; echo > /dev/made-up/0 && /usr/bin/nvidia-smi | wc -l')""")
        both = "GPU-aa11,GPU-bb22 /dev/made-up/0 /dev/made-up/1"
        self.run_it(trace=["/dev/made*/*", "Error response from daemon: BuildKit gets no GPUs in a job",
                           both, both, "GPU-bb22 /dev/made-up/1",
                           "docker: Error response from daemon: --gpus: the job's earlier leases leave only 0 of the "
                           "cuda devices; release one first", f"/own:{LIBRARIES} the driver 3 2"])

    def test_a_container_gets_the_jobs_lease_and_no_other_device(self):
        self.env["CUDA_VISIBLE_DEVICES"] = "1"
        self.steps('wf.step({ run = [[note() { echo "$*" >> "$TRACE"; }\n' + SHOW + """
            show --gpus '"device=4,5"'
            show --device /dev/made-up
            show --device /dev/made-up/1:/dev/made-over/gpu
            show --privileged --gpus all
            docker run --device /dev/made-up/0 tiny:1 true || note $?]] })""",
                   'isolation = "sandbox", devices = { kind = "cuda" },')
        own = "GPU-bb22 /dev/made-up/1"
        self.run_it(trace=[own, own, "GPU-bb22 /dev/made-over/gpu", own, "125"],
                    has=["holds no lease on the device /dev/made-up/0"])


class DevicesAsRoot(Devices):
    variant = "root"
    test_a_container_gets_the_jobs_lease_and_no_other_device = None
