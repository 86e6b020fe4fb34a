"""What the stand-ins of PyTorch's family share."""

import json

ENVIRONMENT = "build_environment.json"

# A module for each tree's build scripts.
CHECKS = f'''
import json, os, pathlib, re, sys

def need(condition, fault):
    if not condition:
        sys.exit("stand-in: " + fault)

def is_on(name, default=""):
    return os.environ.get(name, default).upper() in ("1", "ON", "TRUE", "YES")

def need_settings(**wanted):
    """True and False stand for any spelling of on and off, and None for any value."""
    for name, value in wanted.items():
        need(name in os.environ, name + " is not set")
        found = is_on(name) if isinstance(value, bool) else os.environ[name]
        need(value is None or found == value, f"{{name}} is {{os.environ[name]!r}}, not {{value!r}}")

def need_shared_settings():
    root = os.environ.get("ROCM_PATH", "")
    need(os.path.isfile(root + "/bin/hipcc"), "ROCM_PATH holds no bin/hipcc")
    need_settings(ROCM_HOME=root, PYTHONUTF8="1", USE_GLOO=True, USE_KINETO=None, HIP_DEVICE_LIB_PATH=None)
    need(root + "/lib/cmake" in os.environ.get("CMAKE_PREFIX_PATH", ""), "CMAKE_PREFIX_PATH lacks the SDK")
    need(os.path.isfile(os.environ["HIP_DEVICE_LIB_PATH"] + "/ocml.bc"), "HIP_DEVICE_LIB_PATH holds no bitcode")
    if os.path.isdir(root + "/lib/host-math"):
        need_settings(BLAS="OpenBLAS", OpenBLAS_HOME=root + "/lib/host-math", OpenBLAS_LIB_NAME="rocm-openblas")
    else:
        need("OpenBLAS_HOME" not in os.environ, "OpenBLAS_HOME is set, and the SDK has no OpenBLAS")

def gpu_targets():
    targets = re.split("[; ]", os.environ.get("PYTORCH_ROCM_ARCH", ""))
    need(all(re.fullmatch(r"gfx[\\w:+-]+", it) for it in targets), f"PYTORCH_ROCM_ARCH gives the targets {{targets}}")
    return targets

def save_environment(package):
    # Only a build with placeholders has that variable.
    variables = {{name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}}
    pathlib.Path(package, "{ENVIRONMENT}").write_text(json.dumps(variables, sort_keys=True))
'''


def environment_in(built, package):
    """Returns the environment that a stand-in's build saw. `built` has read(member), as a ZipFile does."""
    return json.loads(built.read(f"{package}/{ENVIRONMENT}"))
