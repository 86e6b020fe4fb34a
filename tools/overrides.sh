# shellcheck shell=bash
# Sourced by bazelw and tools/bazel. Rewrites the arguments so that --override_repository takes any checkout:
# Bazel itself refuses a folder with no Bazel files. See rules_rocm/private/repositories/sources.bzl.

source_names="aotriton apex audio pytorch triton vision"
translated=()
while (($#)) && [[ $1 != -- ]]; do
  argument=$1
  shift
  if [[ $argument == --override_repository ]] && (($#)); then
    argument+="=$1"
    shift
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
