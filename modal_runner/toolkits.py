"""The libraries that a GPU kernel can be written with, and which GPUs each supports."""

from dataclasses import dataclass

from modal_runner.protocol import Setup


@dataclass(frozen=True)
class Toolkit:
    # As a prompt offers it.
    title: str
    module: str
    # Its key among a setup's versions.
    name: str
    # What installs it: any of these, of which the image has the first.
    distributions: tuple[str, ...]
    oldest_capability: float


TOOLKITS = (
    Toolkit("Triton", "triton", "triton", ("triton",), 8.0),
    Toolkit("TileLang", "tilelang", "tilelang", ("tilelang",), 7.5),
    Toolkit("the CuTe DSL", "cutlass", "cute", ("nvidia-cutlass-dsl",), 8.0),
    Toolkit("CuPy", "cupy", "cupy", ("cupy-cuda13x", "cupy-cuda12x", "cupy"), 3.0),
)


def supports(toolkit: Toolkit, setup: Setup) -> bool:
    return setup.compute_capability is not None and float(setup.compute_capability) >= toolkit.oldest_capability


def usable(setup: Setup) -> list[Toolkit]:
    """Those that are installed there, and support its GPU."""
    return [toolkit for toolkit in TOOLKITS if toolkit.name in setup.versions and supports(toolkit, setup)]
