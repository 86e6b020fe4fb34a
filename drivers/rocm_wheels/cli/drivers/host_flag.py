"""The flag through which a driver learns this machine's settings."""

import os
from pathlib import Path

from absl import flags

from rocm_wheels.base.host import Host

_ANCHOR = flags.DEFINE_string("host", None, "The anchor of @rocm_host. Without it, the environment is read.")


def current_host() -> Host:
    return Host.beside(Path(_ANCHOR.value)) if _ANCHOR.value else Host.from_environment(os.environ)
