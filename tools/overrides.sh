# shellcheck shell=bash
# Sourced by bazelw and tools/bazel. Rewrites the arguments so that --override_repository takes any checkout:
# Bazel itself refuses a folder with no Bazel files. See rules_rocm/private/repositories/sources.bzl.

source_names="jax jax_clang xla"
while IFS= read -r line; do
  [[ ! $line =~ ^\ {4}\"([a-z0-9_]+)\":\ \{ ]] || source_names+=" ${BASH_REMATCH[1]}"
done <"${BASH_SOURCE[0]%/*}/../drivers/rocm_wheels/base/projects.bzl"
# The compile cache and JAX's own Bazel share this one's caches, and no action can see these flags.
# See compiling/remote_cache/outer_flags.py.
cache_flags='bazelrc|config|disk_cache|remote_(cache|cache_header|header|instance_name|proxy|timeout)|tls_[a-z_]+'
cache_switches='(no)?(enable_platform_specific_config|remote_accept_cached|remote_upload_local_results|(home|system|workspace)_rc|ignore_all_rc_files)'
export ROCM_WHEELS_BAZEL_FLAGS=$PWD
# Bazel saves its arguments. See hide_saved_logins in rules_rocm/private/repositories/logins.bzl.
[[ ! $* =~ ://[^[:space:]]*@|--remote_[a-z_]*header ]] || export ROCM_WHEELS_TYPED_LOGIN=@
translated=()
while (($#)) && [[ $1 != -- ]]; do
  argument=$1
  shift
  if [[ $argument =~ ^--(override_repository|$cache_flags)$ ]] && (($#)); then
    argument+="=$1"
    shift
  fi
  [[ ! $argument =~ ^(--($cache_flags|$cache_switches)(=|$)|run$|test$) ]] || ROCM_WHEELS_BAZEL_FLAGS+=$'\n'$argument
  if [[ $argument =~ ^--override_module=(jax|xla)= ]]; then
    echo "error: $argument would be ignored. Write --override_repository=${argument#*=}, which serves for modules too." >&2
    exit 2
  fi
  if [[ $argument =~ ^--override_repository=@?(${source_names// /|})=(.*)$ ]]; then
    source_name=${BASH_REMATCH[1]} checkout=${BASH_REMATCH[2]}
    # The shell leaves a ~ alone in this place.
    [[ $checkout != \~ && $checkout != \~/* ]] || checkout=$HOME${checkout:1}
    if [[ $checkout == %workspace%* ]]; then
      workspace=$PWD
      until [[ -z $workspace || -e $workspace/MODULE.bazel ]]; do workspace=${workspace%/*}; done
      checkout=$workspace${checkout#%workspace%}
    fi
    [[ -z $checkout || $checkout == /* ]] || checkout=$PWD/$checkout
    if [[ -n $checkout && ! -d $checkout ]]; then
      echo "error: --override_repository=$source_name: '$checkout' is not a folder. Name the top of your checkout." >&2
      exit 2
    fi
    argument=--repo_env=ROCM_WHEELS_SOURCE_${source_name^^}=$checkout
  fi
  if [[ $argument =~ ^--repo_env=(ROCM_WHEELS_SOURCE_([^=]*)) && " ${source_names^^} " != *" ${BASH_REMATCH[2]} "* ]]; then
    echo "error: ${BASH_REMATCH[1]} names no source. End it in one of ${source_names^^}." >&2
    exit 2
  fi
  translated+=("$argument")
done
set -- "${translated[@]}" "$@"
