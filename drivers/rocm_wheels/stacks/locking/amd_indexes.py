"""AMD's public package indexes, and what they say about the torch that goes with an SDK."""

from packaging.version import Version

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.locking.releases import Catalogue

STABLE, NIGHTLY = "stable", "nightly"
# A lock holds only the name, so that it outlives a move of the index.
INDEXES = {
    STABLE: "https://stable.repo.amd.com/rocm/whl-next/",
    NIGHTLY: "https://nightly.repo.amd.com/rocm/whl-next/",
}
_MAX_VERSIONS_SHOWN = 5


def index_name(url: str) -> str:
    """Returns the name of AMD's index at this URL, or nothing for any other place."""
    return next((name for name, known in INDEXES.items() if known.rstrip("/") == url.rstrip("/")), "")


def newest_torch_branch(catalogue: Catalogue, rocm: Version) -> str:
    """No tree says which SDKs it builds with, but the index shows which releases AMD has built with each."""
    built: dict[Version, list[Version]] = {}
    for torch in catalogue.files("torch"):
        if not torch.is_prerelease and (sdk := _sdk_of(torch)):
            built.setdefault(sdk, []).append(torch)
    if rocm not in built:
        others = ", ".join(map(str, sorted(built, reverse=True)[:_MAX_VERSIONS_SHOWN]))
        raise UserError(
            f"{catalogue.where} has no release of torch for ROCm {rocm}, so nothing says which branch goes with it. "
            f"Pass one, as in --torch-ref release/2.14{f', or give --rocm-version one of {others}' if others else ''}."
        )
    newest = max(built[rocm])
    branch = f"release/{newest.major}.{newest.minor}"
    print(f"Taking torch's {branch}: the index's newest release of torch for ROCm {rocm} is {newest}.")
    return branch


def _sdk_of(torch: Version) -> Version | None:
    _, is_for_rocm, version = (torch.local or "").partition("rocm")
    try:
        return Version(version) if is_for_rocm else None
    except ValueError:
        return None
