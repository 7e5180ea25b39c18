"""The GPUs that the Modal runner offers."""

from dataclasses import dataclass

from modal_runner.protocol import Setup, harness_version


@dataclass(frozen=True)
class Gpu:
    # Pinned: Modal may serve a plain "H100" as an H200, and a plain "A100" with 80 GB.
    modal_name: str
    compute_capability: str
    # What the driver usually calls it. A result always records the name that it really had.
    device: str
    # A little under what the driver reports, which is less than the name says.
    memory_gib: float = 0

    def setup(self) -> Setup:
        """What the image is expected to find on it."""
        versions = {"harness": harness_version(), **IMAGE_VERSIONS}
        memory = int(self.memory_gib * 2**30)
        return Setup(self.device, versions, compute_capability=self.compute_capability, memory_bytes=memory)


# Smallest first.
GPUS = {
    "T4": Gpu("T4", "7.5", "Tesla T4", 14.5),
    "L4": Gpu("L4", "8.9", "NVIDIA L4", 22),
    "A100": Gpu("A100-40GB", "8.0", "NVIDIA A100-SXM4-40GB", 39),
    "H100": Gpu("H100!", "9.0", "NVIDIA H100 80GB HBM3", 79),
    "H200": Gpu("H200", "9.0", "NVIDIA H200", 139),
    "B200": Gpu("B200", "10.0", "NVIDIA B200", 178),
}
# The image's libraries. Torch built for CUDA 13.0 covers every GPU above.
IMAGE_VERSIONS = {
    "torch": "2.13.0+cu130", "cuda": "13.0", "nvcc": "13.0", "triton": "3.7.1", "tilelang": "0.1.16", "cute": "4.9.0",
    "cupy": "14.2.0",
}  # fmt: skip


def build_target(compute_capability: str) -> str:
    """From Hopper on, the fastest instructions, such as wgmma and tcgen05, assemble only for the target with an `a`."""
    return compute_capability + "a" * (float(compute_capability) >= 9)
