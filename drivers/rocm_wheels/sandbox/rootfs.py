"""Opens a sandbox on the build environment, after quick checks of user namespaces and free disk space."""

from pathlib import Path

from rocm_wheels.base.cache_folder import trim_daily
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import GIB
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import RootfsRequest
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.amd_archives import ROCM
from rocm_wheels.sandbox.bubblewrap import Sandbox, check_namespaces, find_bubblewrap
from rocm_wheels.sandbox.cxx_supplement import with_cxx_supplement
from rocm_wheels.sandbox.store import Store, read_layer


def open_rootfs(request: RootfsRequest, host: Host, *, label: str, work_gib: int) -> Sandbox:
    bubblewrap = find_bubblewrap(request.isolation, host.search_path)
    check_namespaces(bubblewrap)
    store = Store(host.cache)
    layers = [read_layer(path) for path in request.layers]
    mounts = {
        f"/{ROCM}": _installed_rocm(path) for path, layer in zip(request.layers, layers, strict=True) if layer.installed
    }
    host.require_disk(store.bytes_to_unpack(layers) + work_gib * GIB, label)
    environment = {**layout.BASE_ENVIRONMENT, **request.sdk.environment}
    sandbox = Sandbox(bubblewrap, store.rootfs(layers), environment, read_only=mounts)
    trim_daily(host.cache)
    archives = (archive for layer in layers for archive in layer.archives)
    used = [it.sha256 for it in archives if it.kind == "conda-baseline" or it.file.name.startswith("binutils")]
    return with_cxx_supplement(sandbox, store.packages, used)


def _installed_rocm(manifest: Path) -> Path:
    """Returns the installed ROCm's folder. It is saved beside the manifest, so that it is in no action's key."""
    saved = manifest.resolve().with_name("location")
    if not saved.exists():
        raise UserError(f"{saved} is missing. The stack `local` builds only on this machine, without Bazel's sandbox.")
    folder = Path(saved.read_text(encoding="utf-8"))
    if not folder.is_dir():
        raise UserError(f"the ROCm in {folder} is gone. Set ROCM_PATH to an installed one.")
    return folder.resolve()
