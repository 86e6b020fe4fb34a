"""The providers through which the rules pass information to each other."""

GpuTargetsInfo = provider(
    doc = "The GPUs to build for. `//config:targets` provides it.",
    fields = {"targets": "list of str: sorted, canonical target IDs."},
)

RocmAotritonInfo = provider(
    doc = "A built AOTriton.",
    fields = {
        "archive": "File: its install prefix.",
        "name_suffix": "str: what its library's name and its namespace end in.",
    },
)

RocmAttentionInfo = provider(
    doc = "Which GPUs get torch's flash and memory-efficient attention.",
    fields = {
        "features": "list of dict: the decision for each target, as rocm_wheels.base.build_record.Feature.",
        "processors": "list of str: those whose AOTriton images the wheel must hold.",
    },
)

RocmEnvironmentInfo = provider(
    doc = "Variables that the user set for a build.",
    fields = {"variables": "dict of str to str."},
)

RocmImagesInfo = provider(
    doc = "AOTriton's kernel images, as a Linux build hands them to a Windows build.",
    fields = {
        "commit": "str: AOTriton's; empty if its source was not from git.",
        "processors": "list of str: those that they are for.",
        "version": "str: AOTriton's; empty if no images were given.",
    },
)

RocmLayerInfo = provider(
    doc = "A set of locked packages, with the layers that it needs.",
    fields = {
        "archives": "depset of File: the packages, which Bazel never unpacks.",
        "manifests": "depset of File: one for each layer, the lowest first.",
    },
)

RocmManylinuxInfo = provider(
    doc = "The oldest Linux that wheels must run on.",
    fields = {"glibc_minor": "int: N of manylinux_2_N."},
)

RocmPreparedInfo = provider(
    doc = "What goes into a prepared source.",
    fields = {
        "declared": "dict: the request as it would be without placeholders, and what is held back of it.",
        "files": "depset of File: `request`, and the archives, files and patches that it names.",
        "originals": "File or None: the files that the placeholders stand for; see building/placeholders/substituting.py.",
        "request": "File: the request as it would be without placeholders.",
    },
)

RocmPythonInfo = provider(
    doc = "A locked Python.",
    fields = {
        "layer": "RocmLayerInfo: what it adds to the base layer.",
        "program": "str: its path in the rootfs, or its name on Windows.",
        "version": "str: such as 3.13, or 3.14t for a free-threaded one.",
    },
)

RocmRequestInfo = provider(
    doc = "What a request to a driver holds, for the requests that are made from it.",
    fields = {
        "fields": "dict: the request; see rocm_wheels/base/requests.py.",
        "rootfs_files": "depset of File: what its `rootfs` names.",
    },
)

RocmRunInfo = provider(
    doc = "What a `.python` target installs, for a test of the same wheel.",
    fields = {
        "for_imports": "depset of File: as in RocmWheelInfo.",
        "gfx": "list of str: the GPU targets that the wheel was built for.",
        "wheels": "depset of File: the wheels, or their folders.",
    },
)

RocmSourceInfo = provider(
    doc = "What is known of a project's source before it is downloaded.",
    fields = {
        "anchor": "File or None: never changes, and lies beside the file that holds a checkout's path.",
        "commit": "str: empty if the source is not from git.",
        "description": "str: the tree that is really used, for the audit's report.",
        "dirty": "bool: whether a checkout differs from its commit.",
        "images": "dict: for AOTriton, the name of upstream's locked archive of kernel images, by processor.",
        "manifest": "File or None: the list of a checkout's files and their hashes.",
        "needs": "list: the packages, Python and compilers that the tree asks for; see needs.bzl.",
        "obstacle": "str: what keeps this AOTriton from being built, worded to follow its name; else empty.",
        "origin": "str: the description, with nothing of this machine in it, for the wheel's provenance.",
        "project": "str: the name by which it is overridden.",
        "release": "str: the version to build, where the tree's own is not that of its release; else empty.",
        "version": "str: empty if the stack lacks the source.",
    },
)

RocmStackInfo = provider(
    doc = "What is known of a stack's SDK before it is downloaded.",
    fields = {
        "llvm_version": "int: the compiler's major version.",
        "name": "str: the value of //config:stack.",
        "processors": "list of str: those that the SDK serves, or empty if its compiler alone decides.",
        "rocm_version": "str: the SDK's version.",
    },
)

RocmStampInfo = provider(
    doc = "What the finish step adds to a wheel's version; see Stamp in release/finishing/requests.py.",
    fields = {
        "build_number": "int: above 1, it makes a post-release.",
        "channel": "str: dev, nightly or release.",
        "commit": "str: its first digits, or empty if the channel has no use for it.",
        "date": "str: YYYYMMDD, or empty likewise.",
        "local": "str: the local version, without its plus sign. It may be empty.",
    },
)

RocmToolchainInfo = provider(
    doc = "A ROCm SDK, and the base system that it runs in.",
    fields = {
        "base": "RocmLayerInfo: the compiler, the HIP runtime and Python.",
        "sdk": "dict: where the SDK's parts lie in the rootfs; see rocm_wheels/base/sdk.py.",
    },
)

RocmWheelInfo = provider(
    doc = "Built wheels, as their dependants see them. Every wheel and set provides it. Only `finished` is public; the other fields may change.",
    fields = {
        "finished": "depset of File: the finished wheels and their dependencies, to install. Each is a `.whl` file or a folder that holds one.",
        "for_imports": "depset of File: further wheels, or their folders, that dependants' import checks may install.",
        "layers": "list of RocmLayerInfo: what they and their dependencies need in order to load.",
        "stamped": "list of File: the summaries of those among the target's own wheels that are stamped.",
        "summaries": "depset of File: the wheels' and their dependencies' names and libraries; see release/finishing/summary.py. A prebuilt wheel has no summary, so its .whl file is listed instead.",
        "wheels": "depset of File: the unstamped wheels and their dependencies, to build against, with the files that hold built wheels' names.",
    },
)

RocmBuildFlagsInfo = provider(
    doc = "The flags that the build steps read.",
    fields = {"values": "Each flag's value by its name."},
)
