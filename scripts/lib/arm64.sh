# shellcheck shell=bash
# Cross-compiles for arm64 with Debian's toolchain. The libraries are unpacked into build/arm64/root,
# so the machine's own packages and architectures stay as they are.

# shellcheck disable=SC2153 # setup.sh sets it
ARM64=$ROOT/build/arm64

# unpack_into ROOT DEB...: also notes each package, so that dpkg-query --admindir can find its files.
unpack_into() {
  local root=$1 database=$1/var/lib/dpkg package name file
  shift
  mkdir -p "$database/info" "$database/updates"
  echo 1 >"$database/info/format"
  for package in "$@"; do
    name=$(dpkg-deb --field "$package" Package)
    [[ $(dpkg-deb --field "$package" Multi-Arch) != same ]] || name+=:arm64
    dpkg-deb --vextract "$package" "$root" | sed "s|^\.|$root|; s|/$||" >"$database/info/$name.list"
    for file in shlibs symbols; do
      dpkg-deb --info "$package" $file >"$database/info/$name.$file" 2>/dev/null ||
        rm "$database/info/$name.$file"
    done
    printf 'Status: install ok installed\n%s\n\n' "$(dpkg-deb --field "$package")" >>"$database/status"
  done
}

prepare_arm64_root() (
  local root=$ARM64/root link
  local wanted=("${LIBRARY_PACKAGES[@]}" "${TEST_LIBRARY_PACKAGES[@]}" busybox-static ncurses-base)
  [[ $(cat "$root/.complete" 2>/dev/null) != "${wanted[*]}" ]] || return 0
  say "unpacking Debian 12's arm64 libraries into build/arm64/root"
  rm -rf "$ARM64"
  mkdir -p "$ARM64/debs/partial"
  SUITE_ARCH=arm64 suite_apt deb bookworm apt-get -qq install --download-only --no-install-recommends \
    -o "Dir::Cache::archives=$ARM64/debs" -o Debug::NoLocking=1 "${wanted[@]}" libstdc++-12-dev >&2
  unpack_into "$root" "$ARM64"/debs/*.deb
  rm -r "$ARM64/debs"
  find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
  done
  echo "${wanted[*]}" >"$root/.complete"
)

# build_arm64 [OPTION...]: the options go to cmake --build.
build_arm64() {
  install_packages g++-aarch64-linux-gnu qemu-user
  prepare_arm64_root
  local prefix=$ARM64/root/opt/libbpf
  if [[ ! -e $prefix/lib/libbpf.a ]]; then
    build_libbpf "$prefix" CC="aarch64-linux-gnu-gcc --sysroot=$ARM64/root" NO_PKG_CONFIG=1
    sed "s|$ARM64/root||" "$prefix/lib/pkgconfig/libbpf.pc" >"$ARM64/root/usr/share/pkgconfig/libbpf.pc"
  fi
  build arm64 "$@"
}

# arm64_libraries FILE...: prints the paths of the loader and of the libraries that the files need.
arm64_libraries() {
  local file root=$ARM64/root
  for file in "$@"; do
    qemu-aarch64 -L "$root" "$root/lib/ld-linux-aarch64.so.1" --list "$file"
  done | grep -o '/[^ ]* (0x' | cut -d ' ' -f 1 | sed "s|^$root||; s|^|$root|" | sort -u
}

# prepare_arm64_kernel FLAVOR: the newest of Debian 13's backports, as build/arm64/vmlinuz-FLAVOR.
prepare_arm64_kernel() (
  export SUITE_ARCH=arm64
  local suite=trixie-backports release package
  [[ ! -e $ARM64/vmlinuz-$1 ]] || return 0
  release=$(suite_apt deb $suite apt-cache depends "linux-image-$1" | sed -n 's/.*Depends: linux-image-//p')
  say "unpacking Linux $release into build/arm64"
  rm -rf "$ARM64/kernel"
  mkdir "$ARM64/kernel"
  cd "$ARM64/kernel" || exit
  # Newer releases have the kernel's own file in a package apart.
  for package in linux-{binary,image}-"$release"; do
    if suite_apt deb $suite apt-cache show "$package" 2>/dev/null | grep '^Filename' >/dev/null; then
      suite_apt deb $suite apt-get -qq download "$package"
      break
    fi
  done
  dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards '*/vmlinuz*' >vmlinuz
  mv vmlinuz "../vmlinuz-$1"
  rm -r "$ARM64/kernel"
)
