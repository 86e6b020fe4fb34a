"""Keeps logins out of what Bazel prints, and away from the machine's other users."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "get_auth")
load(":drivers.bzl", "on_windows")

# The variables that may hold a login. bazelw sets the first when one of its arguments holds one.
_MAY_HOLD_LOGINS = ["ROCM_WHEELS_TYPED_LOGIN", "PIP_EXTRA_INDEX_URL", "PIP_INDEX_URL", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] + [
    "ROCM_WHEELS_" + name
    for name in ["CONDA_CHANNEL", "DEBIAN_MIRROR", "DEBIAN_SNAPSHOT", "GIT_HOST", "INDEX", "JAX_MIRROR", "JSON_BASE", "LLVM_BASE", "SHARED_CACHE"]
]

_PRINTABLE = " !\"#$%&'()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmnopqrstuvwxyz{|}~"
_BY_CODE = {"%x" % (32 + number): character for number, character in enumerate(_PRINTABLE.elems())}

def _unescaped(text):
    first, _, rest = text.partition("%")
    parts = rest.split("%") if "%" in text else []
    return first + "".join([_BY_CODE.get(part[:2].lower(), "%" + part[:2]) + part[2:] for part in parts])

def split_login(url):
    """Takes a login out of a URL.

    Args:
      url: as the user gave it.

    Returns:
      The URL without its login, and the downloader's `auth` entry for it or None.
    """
    scheme, separator, rest = url.partition("://")
    if scheme == "file" or "@" not in rest:
        return url, None

    # The last @ ends the login, so that no part of a password is shown even if it holds a slash.
    login, _, place = rest.rpartition("@")
    name, _, password = login.partition(":")
    return scheme + separator + place, {"login": _unescaped(name), "password": _unescaped(password), "type": "basic"}

def start_download(ctx, logins, output, sha256):
    """Starts a download from the first URL that serves it. `logins` is {URL: its `auth` entry, or None for .netrc's}."""
    auth = get_auth(ctx, list(logins)) | {url: entry for url, entry in logins.items() if entry}
    return ctx.download(list(logins), output, sha256, auth = auth, block = False)

def hide_saved_logins(ctx):
    """Makes the output base private if a login is given, because Bazel logs its arguments and its environment there.

    Args:
      ctx: of the module extension, which every command evaluates.
    """
    if not on_windows(ctx) and any(["@" in ctx.getenv(name, "") for name in _MAY_HOLD_LOGINS]):
        result = ctx.execute(["chmod", "go=", ctx.path("../..").realpath])
        if result.return_code:
            fail("cannot keep a login from other users: " + result.stderr.strip())
