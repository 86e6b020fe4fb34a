"""What rocminfo and the kernel say of a machine's GPUs, in their layouts and with only the fields near ours."""

import shlex

from rocm_wheels.cli.local_gpus import TOPOLOGY

CPU = ("AMD Ryzen 9 7950X 16-Core Processor", "CPU")
NPU = ("aie2", "DSP")


def rocminfo_text(*agents):
    """Each agent is (name, device type, ISAs...)."""
    lines = ["\x1b[37mROCk module is loaded\x1b[0m", "=" * 10, "HSA Agents", "=" * 10]
    for number, (name, kind, *isas) in enumerate(agents, 1):
        lines += [f"{text:25}" for text in ("*" * 7, f"Agent {number}", "*" * 7)]
        facts = {"Name:": name, "Marketing Name:": "gfx906 lookalike", "Vendor Name:": "AMD", "Device Type:": kind}
        lines += [*(f"  {label:25}{value:35}" for label, value in facts.items()), "  ISA Info:"]
        for index, isa in enumerate(isas, 1):
            lines += [f"    ISA {index}", f"      {'Name:':25}{'amdgcn-amd-amdhsa--' + isa:35}"]
    return "\n".join([*lines, "*** Done ***", ""])


def rocminfo_script(*agents):
    return f"#!/bin/sh\nprintf %s {shlex.quote(rocminfo_text(*agents))}\n"


def topology(*versions):
    """Returns the files of a CPU's node, and of a GPU's for each gfx_target_version. An old kernel's is None."""
    nodes = ["cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\nvendor_id 0\n"]
    for version in versions:
        target = "" if version is None else f"gfx_target_version {version}\n"
        nodes.append(f"cpu_cores_count 0\nsimd_count 192\n{target}vendor_id 4098\n")
    return {f"{TOPOLOGY}/{number}/properties": text for number, text in enumerate(nodes)}


def rocm_files(version="7.0.0-38", llvm=20):
    """The least that the stack `local` takes for a ROCm. None of it can run."""
    of_llvm = ["bin/clang++", "bin/lld", f"lib/clang/{llvm}/include/stddef.h", "amdgcn/bitcode/ocml.bc"]
    names = [*(f"lib/llvm/{name}" for name in of_llvm), "include/hip/hip_runtime.h"]
    return dict.fromkeys(names, "") | {"bin/hipcc": "#!/bin/sh\n", ".info/version": f"{version}\n"}
