#!/bin/sh
# Prints the Debian mirrors that this machine is set up to use, one URL per line.
# It is a shell script because bazelw and the repository rules need it before any Python is there.
set -euf

configured() {
  if [ -n "${ROCM_WHEELS_DEBIAN_MIRROR+set}" ]; then
    printf '%s\n' "$ROCM_WHEELS_DEBIAN_MIRROR" | tr ', ' '[\n*]'
    return
  fi
  command -v apt-get >/dev/null || return 0
  # shellcheck disable=SC2016 # apt expands these itself.
  apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Component: main' 2>/dev/null |
    while read -r uri; do
      case $uri in
        mirror+file:*) cut -f1 "${uri#mirror+file:}" ;;
        *) printf '%s\n' "$uri" ;;
      esac
    done | grep -E '^(https?|file):.*/debian/?$' || true
}

configured | sed -e 's,/*$,,' -e '/^$/d' | awk '!seen[$0]++'
