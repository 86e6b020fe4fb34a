"""Runs JAX's own build in the locked root."""

from pathlib import Path

from absl import flags

from rocm_wheels.base.host import Host
from rocm_wheels.building.jax.build import build_jax
from rocm_wheels.building.jax.inner_bazel.caches import Caches, outer_caches
from rocm_wheels.building.jax.requests import JaxRequest
from rocm_wheels.cli.drivers.worker import run_driver_or_worker

_ANCHOR = flags.DEFINE_string("host", None, "The anchor of @rocm_host.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The first output, STEP.WHEEL.zip.", required=True)


def main(request: JaxRequest, _: list[str]) -> None:
    anchor = Path(_ANCHOR.value)
    host = Host.beside(anchor)
    is_sealed = request.compile_cache == "off"
    caches = Caches() if is_sealed else outer_caches(host)
    build_jax(request, host, anchor, caches, Path(_OUTPUT.value))


if __name__ == "__main__":
    run_driver_or_worker(JaxRequest, main)
