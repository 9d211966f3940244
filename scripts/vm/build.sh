#!/usr/bin/env bash
# Builds the guest's kernel and disk images, with the ckptd and ckptctl in BIN_DIR: build.sh BIN_DIR
# They go to VM_DIR, or else to vm/ in cargo's target directory. The Debian tree takes minutes to
# make, so it is kept there in root/, and later runs only copy the binaries and make the images.
set -euo pipefail
binaries=$(realpath "${1:?usage: build.sh BIN_DIR}")
here=$(dirname "$(realpath "$0")")
vm_dir=${VM_DIR:-${CARGO_TARGET_DIR:-$here/../../target}/vm}
PATH=$PATH:/usr/sbin

# The guest has this machine's release of Debian, so that it can run binaries that were built here.
install_debian() {
  local packages=systemd,systemd-sysv,udev,dbus,dbus-user-session,libpam-systemd,git,sudo,procps,python3
  local release mirror
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016 # apt fills in the field.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $release" | sed -n 1p)
  if [[ -z $mirror ]]; then
    echo "apt knows no mirror of Debian $release. Run: apt-get update" >&2
    exit 1
  fi

  rm -rf --one-file-system root
  # In its own mount namespace, so that no mount outlives it.
  if ! unshare --mount debootstrap --variant=minbase --include="$packages" \
    "$release" root "$mirror" >debootstrap.log; then
    echo "debootstrap failed. See $PWD/debootstrap.log" >&2
    exit 1
  fi
  rm root/var/cache/apt/archives/*.deb
}

configure_debian() {
  chroot root useradd --create-home --shell /bin/bash --password '' dev
  echo 'dev ALL=(ALL) NOPASSWD: ALL' >root/etc/sudoers.d/dev
  echo guest >root/etc/hostname
  echo '127.0.0.1 localhost guest' >root/etc/hosts
  printf '%s\n' '[user]' 'name = Dev' 'email = dev@example.invalid' \
    '[init]' 'defaultBranch = main' >root/etc/gitconfig
  echo '/dev/nvme1n1 /data ext4 defaults 0 2' >root/etc/fstab
  chroot root install -d -o dev -g dev /srv/dev /data
}

# The cloud kernel has NVMe and ext4 built in, so it needs no initrd.
fetch_kernel() {
  local package
  package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}')
  apt-get download -qq -o APT::Sandbox::User=root "$package"
  dpkg-deb --fsys-tarfile "$package"_*.deb | tar -xO --wildcards './boot/vmlinuz-*' >vmlinuz.part
  mv vmlinuz.part vmlinuz
  rm "$package"_*.deb
}

# The store is on the first disk. The second, /data, is for repos that do not share its file system.
make_images() {
  install "$binaries/ckptd" "$binaries/ckptctl" "$here/guest.py" root/usr/local/bin/
  rm -f root.img data.img
  mke2fs -q -t ext4 -b 4096 -d root root.img 3G >/dev/null
  mke2fs -q -t ext4 -b 4096 -E root_owner=1000:1000 data.img 1G >/dev/null
}

"$here/check-host.sh"
mkdir -p "$vm_dir"
cd "$vm_dir"
if [[ ! -e root/.built ]]; then
  echo "Installing Debian in $PWD/root"
  install_debian
  configure_debian
  touch root/.built
fi
if [[ ! -e vmlinuz ]]; then
  echo "Fetching the kernel"
  fetch_kernel
fi
echo "Making the disk images in $PWD"
make_images
