# shellcheck shell=bash
# Sourced by bazelw and tools/test. Sets `cache`, and installs conda-forge's programs into it.

cache=${ROCM_WHEELS_CACHE:-${XDG_CACHE_HOME:-${HOME:?set HOME or ROCM_WHEELS_CACHE}/.cache}/rules_rocm}
if [[ $cache != /* ]]; then
  echo "error: the cache folder is '$cache'. Set ROCM_WHEELS_CACHE to an absolute path." >&2
  exit 1
fi

# usage: conda_install NAME PACKAGE...
# Sets `prefix` to a folder that holds the packages, installing them unless an earlier call did.
conda_install() {
  local name=$1 client settings
  shift
  prefix=$cache/conda/$name-$(printf '%s\n' "$@" | sha256sum | cut -c1-8)
  [[ ! -e $prefix/.complete ]] || return 0
  if ! client=$(type -P micromamba || type -P mamba || type -P conda); then
    cat >&2 <<EOF
error: cannot install $*: this machine has no micromamba, mamba or conda.
  Install micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html
  To build, Bazelisk on PATH is enough: https://github.com/bazelbuild/bazelisk#installation
EOF
    exit 1
  fi
  mkdir -p "$cache/conda/home"
  (
    flock --nonblock 9 || { echo "Waiting for another install into $cache/conda." >&2 && flock 9; }
    [[ ! -e $prefix/.complete ]] || exit 0
    echo "Installing $* into $prefix" >&2
    rm -rf "$prefix"
    # micromamba always writes to the home folder, so it gets one that shares only the user's settings.
    for settings in .condarc .mambarc .netrc .config; do
      [[ ! -e ${HOME-}/$settings ]] || ln -sfn "$HOME/$settings" "$cache/conda/home/$settings"
    done
    export HOME=$cache/conda/home XDG_CACHE_HOME=$cache/conda/home/.cache
    export MAMBA_ROOT_PREFIX=$cache/conda CONDA_PKGS_DIRS=$cache/conda/pkgs
    "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    touch "$prefix/.complete"
  ) 9>"$cache/conda/install.lock"
}
