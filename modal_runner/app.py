"""The harness as a Modal app: `modal deploy -m modal_runner.app`, or this file by its path.

Requests and results cross as JSON text. Each container takes one request, with no network and no access to Modal.
"""

from typing import Any

import modal

from modal_runner import container
from modal_runner.gpus import IMAGE_VERSIONS
from modal_runner.protocol import source_digest

APP_NAME = "rollout-ledger"
# A caller finds out whether its own harness is the one deployed by looking this name up, which starts no container.
MARKER = f"harness_{source_digest()}"

image = (
    modal.Image.from_registry("nvidia/cuda:13.0.2-devel-ubuntu24.04", add_python="3.12")
    .entrypoint([])
    .apt_install("g++")
    .pip_install(
        f"torch=={IMAGE_VERSIONS['torch'].partition('+')[0]}",
        f"tilelang=={IMAGE_VERSIONS['tilelang']}",
        f"nvidia-cutlass-dsl[cu13]=={IMAGE_VERSIONS['cute']}",
        f"cupy-cuda13x=={IMAGE_VERSIONS['cupy']}",
        *("ninja", "numpy", "setuptools", "einops"),
    )
    .env({"CUDA_HOME": "/usr/local/cuda", "CUDA_PATH": "/usr/local/cuda", "CC": "gcc", "CXX": "g++"})
    .add_local_python_source("modal_runner")
)
app = modal.App(APP_NAME, image=image, include_source=False)
_UNTRUSTED: dict[str, Any] = {
    "allow_pickle": False,
    "block_network": True,
    "restrict_modal_access": True,
    "single_use_containers": True,
}

# The caller sets the GPU, the memory and the time limit of each call.
measure = app.function(gpu="T4", cpu=2, **_UNTRUSTED)(container.measure)
build = app.function(cpu=2, **_UNTRUSTED)(container.build)
marker = app.function(name=MARKER, **_UNTRUSTED)(container.marker)
