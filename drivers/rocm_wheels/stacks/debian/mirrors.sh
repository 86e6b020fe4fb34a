#!/bin/sh
# Prints the Debian mirrors that this machine is set up to use, one URL per line.
# It is a shell script because bazelw and the repository rules need it before any Python is there.
set -euf

# The list is split at commas and spaces, and no later step could tell the halves of a password from an address.
if printf '%s\n' "${ROCM_WHEELS_DEBIAN_MIRROR-}" | tr ', ' '[\n*]' | grep -q '^[^/]*@'; then
  echo "error: a login in ROCM_WHEELS_DEBIAN_MIRROR has a comma or a space, or no https://. Write those as %2C and %20." >&2
  exit 2
fi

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
