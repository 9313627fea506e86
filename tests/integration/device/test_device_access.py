"""What sandboxes and containers get of a vendor's devices, from CDI specs shaped like those of `nvidia-ctk cdi generate`."""

import textwrap

import boxes

GPUS = ["GPU-aa11", "GPU-bb22"]
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
# Its device files have names of their own, so that a real GPU in this machine changes nothing.
DEVICE = """
    - name: {name}
      containerEdits:
        deviceNodes:
            - path: /dev/made-up{minor}
              hostPath: /dev/zero
              major: 195
              minor: {minor}
              permissions: rwm
            - path: /dev/dri/made-up-and-gone
        hooks:
            - hookName: createContainer
              path: /usr/bin/nvidia-cdi-hook
              args:
                - nvidia-cdi-hook
                - create-symlinks
                - --link
                - ../../made-up{minor}::/dev/made/by-path/pci-0000:0{minor}:00.0-render"""
COMMON = """
containerEdits:
    env:
        - NVIDIA_CTK_LIBCUDA_DIR={there}
        - NVIDIA_VISIBLE_DEVICES=void
    deviceNodes:
        - path: /dev/made-upctl
          hostPath: /dev/null
    hooks:
        - hookName: createContainer
          path: /usr/bin/nvidia-cdi-hook
          args:
            - nvidia-cdi-hook
            - create-symlinks
            - --link
            - libcuda.so.1::{there}/libcuda.so
          env:
            - NVIDIA_CTK_DEBUG=false
        - hookName: createContainer
          path: /usr/bin/nvidia-cdi-hook
          args: [nvidia-cdi-hook, update-ldcache, --folder, {there}]
    mounts:
        - hostPath: {here}/nvidia-persistenced/socket
          containerPath: /run/nvidia-persistenced/socket
          options: [nosuid, nodev, rbind, rprivate, noexec]
        - hostPath: {here}/nvidia-smi
          containerPath: /usr/bin/nvidia-smi
          options: [ro, nosuid, nodev, rbind, rprivate]
        - hostPath: {here}/libcuda.so.{version}
          containerPath: {there}/libcuda.so.{version}
          options:
            - ro
            - nosuid
            - nodev
            - rbind
            - rprivate
"""


class DeviceAccess(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.driver = self.scratch / "driver"
        listing = "".join(f"echo '{index}, {uuid}, NVIDIA L4'\n" for index, uuid in enumerate(GPUS))
        self.write("../driver/nvidia-smi", "#!/bin/sh\n" + listing)
        (self.driver / "nvidia-smi").chmod(0o755)
        self.write("../driver/libcuda.so.550.1", "the driver\n")
        (self.driver / "libcuda.so.1").symlink_to("libcuda.so.550.1")
        self.env |= {"PATH": f"{self.driver}:{self.env['PATH']}", "CUDA_VISIBLE_DEVICES": "1",
                     "WFRUN_CDI_PATH": f"{self.scratch}/etc:{self.scratch}/run"}

    def spec(self, folder="etc", version="550.1", names=('"0"', '"1"', *GPUS)):
        devices = "".join(DEVICE.format(name=name, minor=index % 2) for index, name in enumerate(names))
        common = COMMON.format(here=self.driver, there=LIBRARIES, version=version)
        self.write(f"../{folder}/nvidia.yaml", f"---\ncdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices:{devices}{common}")

    def job(self, script, container=True):
        place = f'container = "{self.image("tiny")}"' if container else 'isolation = "sandbox"'
        self.steps(f'wf.step({{ run = [[exec >> "$TRACE"\n{textwrap.dedent(script)}]] }})',
                   f'{place}, devices = {{ kind = "cuda" }},')

    def test_a_container_gets_its_gpu_and_the_driver(self):
        self.spec()
        self.job(f"""
            echo $CUDA_VISIBLE_DEVICES $NVIDIA_VISIBLE_DEVICES /dev/made-up*
            head -c 3 /dev/made/by-path/pci-0000:01:00.0-render | wc -c
            cat "$LD_LIBRARY_PATH/libcuda.so" {LIBRARIES}/libcuda.so.1
            /usr/bin/nvidia-smi | wc -l
            echo changed > {LIBRARIES}/libcuda.so.1 || echo read-only""")
        self.run_it(trace=["GPU-bb22 void /dev/made-up1 /dev/made-upctl", "3", "the driver", "the driver", "2", "read-only"])

    def test_a_sandbox_gets_only_the_device_files(self):
        self.spec(version="535.2")
        self.job("echo $CUDA_VISIBLE_DEVICES /dev/made-up* ${LD_LIBRARY_PATH-unset}", container=False)
        self.run_it(trace=["GPU-bb22 /dev/made-up1 /dev/made-upctl unset"])

    def test_numbers_need_the_whole_kind(self):
        self.spec()
        self.job("echo $CUDA_VISIBLE_DEVICES /dev/made-up*")
        self.run_it("--device", "cuda=0,1", trace=["1 /dev/made-up0 /dev/made-up1 /dev/made-upctl"])

    def test_a_spec_without_uuids_gives_no_other_gpu_away(self):
        self.spec(names=('"0"', '"1"'))
        self.job(f"echo /dev/made-up*; cat {LIBRARIES}/libcuda.so")
        self.run_it(trace=["/dev/made-upctl", "the driver"])

    def test_a_spec_for_a_replaced_driver_fails_unless_a_later_one_overrides_it(self):
        self.spec(version="535.2")
        self.job(f"cat {LIBRARIES}/libcuda.so")
        self.run_it(status=1, has=["etc/nvidia.yaml is out of date", "libcuda.so.535.2 does not exist"])
        self.spec("run")
        self.run_it(trace=["the driver"])

    def test_a_kind_may_be_spread_over_several_specs(self):
        self.spec(names=GPUS[1:])
        self.spec("run", names=GPUS[:1], version="535.2")
        self.job("echo /dev/made-up*")
        self.run_it(trace=["/dev/made-up0 /dev/made-upctl"])

    def test_without_a_spec_the_driver_goes_where_nvidias_images_look(self):
        self.env["LD_LIBRARY_PATH"] = str(self.driver)
        self.job('echo $LD_LIBRARY_PATH $(command -v nvidia-smi); cat "$LD_LIBRARY_PATH/libcuda.so.1"')
        self.run_it(trace=["/usr/local/nvidia/lib64 /usr/local/nvidia/bin/nvidia-smi", "the driver"])


class DeviceAccessAsUser(DeviceAccess):
    variant = "user"
