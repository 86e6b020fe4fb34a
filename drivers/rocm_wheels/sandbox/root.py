"""Gets a root ready, after the checks that should come before any long work."""

from rocm_wheels.files import GIB
from rocm_wheels.host import Host
from rocm_wheels.requests import RootRequest
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox, check_namespaces, find_bubblewrap
from rocm_wheels.sandbox.store import Store, read_layer


def open_root(request: RootRequest, host: Host, *, label: str, work_gib: int) -> Sandbox:
    bubblewrap = find_bubblewrap(request.isolation, host.search_path)
    check_namespaces(bubblewrap)
    store = Store(host.cache)
    layers = [read_layer(path) for path in request.layers]
    host.require_disk(store.bytes_to_unpack(layers) + work_gib * GIB, label)
    return Sandbox(bubblewrap, store.root(layers), {**layout.BASE_ENVIRONMENT, **request.sdk.environment})
