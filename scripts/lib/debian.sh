# shellcheck shell=bash
# Takes packages from other Debian suites into build/, and leaves the machine's own apt alone.

# debian_mirror [LABEL]: where the machine's apt gets Debian, or Debian-Security.
debian_mirror() {
  # shellcheck disable=SC2016 # apt expands it
  local mirror query=(apt-get indextargets --format '$(REPO_URI)' "Label: ${1:-Debian}")
  mirror=$("${query[@]}" | sed -n 1p)
  [[ -n $mirror ]] || mirror=$(as_root apt-get update -qq >&2 && "${query[@]}" | sed -n 1p)
  [[ -n $mirror ]] || { say "apt has no source for ${1:-Debian}. Add one" && return 1; }
  echo "$mirror"
}

# suite_apt deb|deb-src SUITE COMMAND [ARGUMENT...]: runs apt-get or apt-cache on that suite alone.
# SUITE_ARCH names another architecture than the machine's.
suite_apt() {
  local kind=$1 suite=$2 command=$3 state=$ROOT/build/apt/$1-$2${SUITE_ARCH:+-$SUITE_ARCH} label=Debian mirror
  shift 3
  local options=(-o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o "Dir::Etc::sourcelist=$state/list" -o Dir::Etc::sourceparts=- -o Acquire::Languages=none
    -o APT::Sandbox::User="$(id -un)")
  [[ -z ${SUITE_ARCH:-} ]] ||
    options+=(-o "APT::Architecture=$SUITE_ARCH" -o "APT::Architectures=$SUITE_ARCH")
  # Old versions leave the archive, so a list is good for a day.
  if [[ -z $(find "$state/updated" -mtime 0 2>/dev/null) ]]; then
    [[ $suite != *-security ]] || label=Debian-Security
    mirror=$(debian_mirror $label) || return
    mkdir -p "$state/lists/partial"
    touch "$state/status"
    echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
      >"$state/list"
    apt-get "${options[@]}" -qq --error-on=any update >&2 || return
    touch "$state/updated"
  fi
  "$command" "${options[@]}" "$@"
}

# With Debian 12's libbpf, a scheduler would outlive the agent. Debian 13's is linked in instead.
install_libbpf() {
  [[ -e $ROOT/build/libbpf/lib/libbpf.a ]] || pkg-config --atleast-version=1.4 libbpf ||
    build_libbpf "$ROOT/build/libbpf"
}

# build_libbpf PREFIX [VARIABLE=VALUE...]: the variables go to make.
build_libbpf() (
  local prefix=$1
  shift
  say "building Debian 13's libbpf into ${prefix#"$ROOT/"}"
  rm -rf "$prefix"
  mkdir -p "$prefix/source"
  cd "$prefix/source" || exit
  suite_apt deb-src trixie apt-get -qq source --download-only libbpf >&2
  tar -xf libbpf_*.orig.tar.*z --strip-components=1
  make -s -C src -j"$(nproc)" BUILD_STATIC_ONLY=y EXTRA_CFLAGS='-fPIC -g0' PREFIX="$prefix" \
    LIBSUBDIR=lib "$@" install install_uapi_headers >/dev/null
)

# Debian ships the kernel's style checker only with the kernel's source.
install_checkpatch() (
  local folder=$ROOT/build/checkpatch
  [[ ! -e $folder/spelling.txt ]] || return 0
  say "unpacking checkpatch.pl into build/checkpatch"
  mkdir -p "$folder"
  cd "$folder" || exit
  suite_apt deb trixie apt-get -qq download linux-source-6.12
  dpkg-deb --fsys-tarfile linux-source-*.deb | tar -xO --wildcards '*/linux-source-*.tar.xz' |
    tar -xJ --strip-components=2 --wildcards --no-wildcards-match-slash \
      '*/scripts/'{checkpatch.pl,const_structs.checkpatch,spelling.txt}
  rm linux-source-*.deb
)
