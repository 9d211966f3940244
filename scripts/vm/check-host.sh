#!/usr/bin/env bash
# Checks that this machine can build and run the guest, and says what is missing if it cannot.
set -euo pipefail

problems=()
if ! grep -qsx 'ID=debian' /etc/os-release || [[ $(uname -m) != x86_64 ]]; then
  problems+=("Use Debian on x86-64: the guest is built from this machine's release of Debian.")
fi
if ((EUID != 0)); then
  problems+=("Run as root: debootstrap needs it.")
fi

missing=()
need() {
  # An ordinary user's PATH lacks /usr/sbin, which does not mean that the package is missing.
  if ! PATH=$PATH:/usr/sbin command -v "$1" >/dev/null; then
    missing+=("$2")
  fi
}
need debootstrap debootstrap
need mke2fs e2fsprogs
need python3 python3
need qemu-system-x86_64 qemu-system-x86
if ((${#missing[@]})); then
  problems+=("Install what is missing: apt-get install ${missing[*]}")
fi

if ((${#problems[@]})); then
  echo "The virtual machine cannot run here." >&2
  printf '  %s\n' "${problems[@]}" >&2
  exit 1
fi
