"""Small binaries in each format that the audit reads. tests/rootfs checks the same on the real compiler's."""

import base64
import hashlib
import io
import lzma
import struct
import zipfile
import zlib

import msgpack
import zstandard

# e_flags, as clang writes them.
FLAGS = {
    "gfx90a": 0x53F,
    "gfx90a:sramecc-": 0x93F,
    "gfx90a:xnack+": 0x73F,
    "gfx90a:xnack-": 0x63F,
    "gfx942": 0x54C,
    "gfx942:xnack+": 0x74C,
    "gfx950": 0x54F,
    "gfx1030": 0x36,
    "gfx1100": 0x41,
    "gfx1201": 0x4E,
    "gfx1151": 0x4A,
    "gfx9-4-generic": 0x100055F,
    "gfx11-generic": 0x1000054,
    "unknown-0xee": 0xEE,
}
LINUX = "cp313-cp313-manylinux_2_28_x86_64"


class Strings(bytearray):
    def add(self, text):
        self.extend(b"\0" + text.encode() + b"\0")
        return len(self) - len(text.encode()) - 1


def elf(sections, machine=62, flags=0, abi=0):
    """`sections` is {name: content, or (type, link, content)}. The first lies at 176, and addresses are offsets."""
    names = Strings()
    rows = [(names.add(name), *(it if isinstance(it, tuple) else (1, 0, it))) for name, it in sections.items()]
    rows.append((names.add(".shstrtab"), 3, 0, names))
    body, table, dynamic = b"", bytes(64), (0, 0)
    for name, kind, link, content in rows:
        offset = 176 + len(body)
        table += struct.pack("<IIQQQQI20x", name, kind, 0, offset, offset, len(content), link)
        dynamic = (offset, len(content)) if kind == 6 else dynamic
        body += content
    end = 176 + len(body)
    segments = b"".join(
        struct.pack("<IIQQ8xQ16x", kind, 6, offset, offset, size)
        for kind, (offset, size) in ((1, (0, end)), (2, dynamic), (0x6474E551, (0, 0)))
    )
    # Only a library needs the third, which says that its stack is not executable.
    count, start, moved = (2, 64, b"") if machine == 224 else (3, end, segments)
    header = struct.pack("<4sBBBxB7xHHI8x", b"\x7fELF", 2, 1, 1, abi, 3, machine, 1)
    header += struct.pack("<QQI6H", start, end + len(moved), flags, 64, 56, count, 64, len(rows) + 1, len(rows))
    return header + segments[:112] + body + moved + table


def code_object(target, kernels=("k",)):
    """`kernels` are names, or {name: instructions}."""
    kernels = kernels if isinstance(kernels, dict) else dict.fromkeys(kernels, b"code")
    names, text, symbols = Strings(), b"", bytes(24)
    for name, code in kernels.items():
        descriptor = struct.pack("<16xq40x", -len(text))
        for symbol, kind, content in ((name, 0x12, code), (f"{name}.kd", 0x11, descriptor)):
            symbols += struct.pack("<IBxHQQ", names.add(symbol), kind, 1, 176 + len(text), len(content))
            text += content
    return elf({".text": text, ".dynstr": (3, 0, names), ".dynsym": (11, 2, symbols)}, 224, FLAGS[target], 4)


def raw_bundle(entries):
    entries = {"host-x86_64-unknown-linux-gnu-": b"", **entries}
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    offset = len(header) + sum(24 + len(label) for label in entries)
    for label, payload in entries.items():
        header += struct.pack("<QQQ", offset, len(payload), len(label)) + label.encode()
        offset += len(payload)
    return header + b"".join(entries.values())


def bundle(targets):
    """`targets` is a list, or {target: kernels}."""
    targets = targets if isinstance(targets, dict) else dict.fromkeys(targets, ("k",))
    return raw_bundle({f"hipv4-amdgcn-amd-amdhsa--{it}": code_object(it, kernels) for it, kernels in targets.items()})


def compressed(plain, version=3, method=1, size=None):
    stream = zstandard.compress(plain) if method else zlib.compress(plain)
    size = size or len(plain)
    sizes = {1: ("<I", size), 2: ("<II", 24 + len(stream), size), 3: ("<QQ", 32 + len(stream), size)}[version]
    return (
        b"CCOB" + struct.pack("<HH", version, method) + struct.pack(*sizes) + hashlib.md5(plain).digest()[:8] + stream
    )


def library(*bundles, needed=(), runpath=None, rpath=None, versions=None, sections=None, machine=62):
    """Each bundle is bytes, or what `bundle` takes. `versions` is {library: version}."""
    names, needs = Strings(b"\0"), b""
    tags = [(1, names.add(name)) for name in needed]
    tags += [(tag, names.add(path)) for tag, path in ((29, runpath), (15, rpath)) if path is not None]
    for name, version in (versions or {}).items():
        needs += struct.pack("<HHIII8xII", 1, 1, names.add(name), 16, 32, names.add(version), 0)
    tags += [(0x6FFFFFFE, 176 + len(names)), (0x6FFFFFFF, len(versions))] if versions else []
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in [*tags, (5, 176), (0, 0)])
    fat = bytes(7).join(it if isinstance(it, bytes) else bundle(it) for it in bundles)
    tables = {".dynstr": names, ".gnu.version_r": needs, ".dynamic": (6, 1, dynamic)}
    return elf(tables | ({".hip_fatbin": fat} if fat else {}) | (sections or {}), machine)


def dll(sections, needed=()):
    imports, names = b"", Strings()
    for name in needed:
        imports += struct.pack("<12xI4x", 0x1000 + 20 * (len(needed) + 1) + names.add(name))
    sections = {".idata": imports + bytes(20) + names, **sections}
    header = b"MZ" + struct.pack("<58xI4sHH12xH2x", 64, b"PE", 0x8664, len(sections), 128)
    header += struct.pack("<H106xI8xI4x", 0x20B, 16, 0x1000)
    offset, body = len(header) + 40 * len(sections), b""
    for index, (name, content) in enumerate(sections.items(), 1):
        header += struct.pack(
            "<8s4I16x", name.encode(), len(content), index << 12, len(content) + 4, offset + len(body)
        )
        body += content + b"\xcc" * 4
    return header + body


def aks2(images):
    directory = code = b""
    for image in images:
        directory += struct.pack("<5I", 0, 64, len(code), len(image), 2) + b"k\0"
        code += image
    sizes = struct.pack("<3I", len(directory + code), len(images), len(directory))
    return b"AKS2" + sizes + lzma.compress(directory + code, preset=0)


def kpack(entries, scheme="zstd-per-kernel", **changes):
    """`entries` is {(binary#index, label): code object}."""
    table = {"format_version": 1, "compression_scheme": scheme, "toc": {}, "zstd_offset": 64, "blobs": []}
    data = b"" if scheme == "none" else struct.pack("<I", len(entries))
    for ordinal, ((key, label), code) in enumerate(entries.items()):
        table["toc"].setdefault(key, {})[label] = {"type": "hsaco", "ordinal": ordinal}
        table["blobs"].append({"offset": 64 + len(data), "size": len(code)})
        frame = zstandard.compress(code)
        data += code if scheme == "none" else struct.pack("<I", len(frame)) + frame
    return struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(data)) + data + msgpack.packb(table | changes)


def marker(owner, *search_paths):
    return msgpack.packb({"kernel_name": owner, "kpack_search_paths": search_paths})


def zipped(members, method=zipfile.ZIP_STORED, time=(2020, 1, 1, 0, 0, 0)):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name, time), content, method)
    return buffer.getvalue()


def wheel(folder, members, name="p", version="1.0", tag=LINUX, requires=(), tampered=None):
    """`{info}` in a name is the .dist-info folder. `tampered` members change after RECORD, and None removes one."""
    info = f"{name}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {it}" for it in requires)]
    members = {
        "{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *fields, ""]),
        "{info}/WHEEL": f"Wheel-Version: 1.0\nTag: {tag}\n",
        **members,
    }
    record = ""
    for member, given in members.items():
        content = given.encode() if isinstance(given, str) else given
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += '"{}",sha256={},{}\n'.format(member.replace("{info}", info).replace('"', '""'), digest, len(content))
    members |= {"{info}/RECORD": f"{record}{info}/RECORD,,\n", **(tampered or {})}
    members = {member.replace("{info}", info): it for member, it in members.items() if it is not None}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    path.write_bytes(zipped(members, zipfile.ZIP_DEFLATED))
    return path


def samples():
    """Returns a sound file of each kind."""
    code, both = code_object("gfx942", ["a", "b"]), bundle(["gfx942", "gfx1100"])
    entry = {("lib/a.so#0", "gfx942"): code}
    return {
        "object": code,
        "bundle": both,
        "zstd": compressed(both),
        "zlib": compressed(both, 1, 0),
        "elf": library(both, needed=["libc.so.6"], runpath="$ORIGIN", versions={"libc.so.6": "GLIBC_2.17"}),
        "split": library(sections={".rocm_kpack_ref": marker("lib/a.so", "a_@GFXARCH@.kpack")}),
        "pe": dll({".hip_fat": both}, ["amdhip64_7.dll"]),
        "aks2": aks2([code, b""]),
        "zip": zipped({"a": aks2([code])}),
        "kpack": kpack(entry),
        "plain-kpack": kpack(entry, "none"),
    }
