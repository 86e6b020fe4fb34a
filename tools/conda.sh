# shellcheck shell=bash
# Sourced by bazelw and tools/test. Sets `cache`, and installs conda-forge's programs into it.

cache=${ROCM_WHEELS_CACHE:-${XDG_CACHE_HOME:-${HOME:?set HOME or ROCM_WHEELS_CACHE}/.cache}/rules_rocm}
if [[ $cache != /* ]]; then
  echo "error: the cache folder is '$cache'. Set ROCM_WHEELS_CACHE to an absolute path." >&2
  exit 1
fi

conda_tools=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")

# Prints a Python that py-rattler runs on. The system's own python3 is too old on RHEL 9.
find_python() {
  local python
  for python in ${ROCM_WHEELS_PYTHON:+"$ROCM_WHEELS_PYTHON"} python3 python3.{14..10}; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null && echo "$python" && return
  done
  return 1
}

# usage: install_with_client CLIENT PACKAGE...
install_with_client() {
  local settings
  # micromamba always writes to the home folder, so it gets one that shares only the user's settings.
  for settings in .condarc .mambarc .netrc .config; do
    [[ ! -e ${HOME-}/$settings ]] || ln -sfn "$HOME/$settings" "$cache/conda/home/$settings"
  done
  export HOME=$cache/conda/home XDG_CACHE_HOME=$cache/conda/home/.cache
  export MAMBA_ROOT_PREFIX=$cache/conda CONDA_PKGS_DIRS=$cache/conda/pkgs
  "$1" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}"
}

# usage: install_with_python PYTHON PACKAGE...
install_with_python() {
  export PYTHONPATH=$cache/conda/py-rattler${PYTHONPATH:+:$PYTHONPATH}
  "$1" -c 'import rattler' 2>/dev/null || "$1" -m pip install --quiet --upgrade --target "$cache/conda/py-rattler" \
    --require-hashes --requirement "$conda_tools/../third_party/python/rattler.txt" || {
    echo "error: $1 cannot install py-rattler with pip. Give it pip and an index, or install Bazelisk or micromamba."
    exit 1
  }
  "$1" "$conda_tools/conda_install.py" "$prefix" "$cache/conda/rattler" "${@:2}"
}

# usage: conda_install NAME PACKAGE...
# Sets `prefix` to a folder that holds the packages, installing them unless an earlier call did.
conda_install() {
  local name=$1 program install=install_with_client
  shift
  prefix=$cache/conda/$name-$(printf '%s\n' "$@" | sha256sum | cut -c1-8)
  [[ ! -e $prefix/.complete ]] || return 0
  # A conda client comes first, since only it knows a site's conda settings.
  if ! program=$(type -P micromamba || type -P mamba || type -P conda); then
    install=install_with_python
    program=$(find_python) || {
      echo "error: cannot install $*: this machine has no Python 3.10 or later, and no micromamba, mamba or conda." >&2
      echo "  Install one of them. To build, Bazelisk is enough too: https://github.com/bazelbuild/bazelisk" >&2
      exit 1
    }
  fi
  mkdir -p "$cache/conda/home"
  (
    flock --nonblock 9 || { echo "Waiting for another install into $cache/conda." >&2 && flock 9; }
    [[ ! -e $prefix/.complete ]] || exit 0
    echo "Installing $* into $prefix" >&2
    rm -rf "$prefix"
    "$install" "$program" "$@" >&2
    touch "$prefix/.complete"
  ) 9>"$cache/conda/install.lock"
}
