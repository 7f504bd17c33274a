# shellcheck shell=bash
# Sourced by scripts/package: makes an installed tree independent of the distribution, and records
# whose code is in it. MACHINE is the tree's architecture. SYSROOT has its libraries, and is empty if
# they are this machine's.

# Debian's packages whose code is compiled into cachex.
COMPILED_IN=(libcli11-dev libexpected-dev nlohmann-json3-dev)

query_packages() { dpkg-query --admindir="$SYSROOT/var/lib/dpkg" "$@"; }

# credit FOLDER NAME VERSION LICENSE_FILE
credit() {
  install -D -m 644 "$4" "$1/$2.copyright"
  printf '%s\t%s\n' "$2" "$3" >>"$1/versions.tsv"
  sort -u -o "$1/versions.tsv" "$1/versions.tsv"
}

# By the source package, which is what advisories name and `apt-get source` takes.
credit_packages() {
  local folder=$1 package name version
  shift
  for package in "$@"; do
    # shellcheck disable=SC2016 # dpkg expands them
    read -r name version < <(query_packages -W -f '${source:Package} ${source:Version}\n' "$package")
    credit "$folder" "$name" "$version" "$SYSROOT/usr/share/doc/${package%:*}/copyright"
  done
}

credit_compiled_in() {
  local folder=$1/share/doc/cachex/third-party libbpf=$ROOT/build/libbpf
  [[ -z $SYSROOT ]] || libbpf=$SYSROOT/opt/libbpf
  credit_packages "$folder" "${COMPILED_IN[@]}"
  # Otherwise it is the system's shared library.
  if [[ -e $libbpf/lib/libbpf.a ]]; then
    credit "$folder" libbpf "$(sed -n 's/^Version: //p;T;q' "$libbpf"/source/libbpf_*.dsc)" \
      "$libbpf/source/LICENSE.BSD-2-Clause"
  fi
}

# dpkg knows a library under /lib or under /usr/lib, whichever its package said.
package_of() {
  query_packages -S "*/$MACHINE-linux-gnu/$(basename "$(realpath "$1")")" | sed -n '1s/: .*//p'
}

libraries_of() {
  if [[ -n $SYSROOT ]]; then
    arm64_libraries "$@"
  else
    ldd "$@" | grep -o '/[^ ]* (0x' | cut -d ' ' -f 1 | sort -u
  fi
}

# bundle PREFIX: moves the program beside copies of its libraries, and puts the launcher in its place.
bundle() {
  local runtime=$1/lib/cachex/runtime credits=$1/share/doc/cachex/third-party library license
  install -D "$1/bin/cachex" "$runtime/cachex"
  # The program loads libcurl only when it needs it.
  local curl=$SYSROOT/usr/lib/$MACHINE-linux-gnu/libcurl.so.4
  { echo "$curl" && libraries_of "$runtime/cachex" "$curl"; } | while read -r library; do
    install "$library" "$runtime/"
    credit_packages "$credits" "$(package_of "$library")"
  done
  # The common terminals, for `cachex top` on a system that describes none.
  cp -rL "$SYSROOT/lib/terminfo" "$runtime/"
  credit_packages "$credits" ncurses-base
  # Debian's copyright files leave the usual licenses to that folder.
  grep -ohP '/usr/share/common-licenses/\K[\w.-]*\w' "$credits"/*.copyright | sort -u |
    while read -r license; do
      [[ ! -e /usr/share/common-licenses/$license ]] ||
        install -D -m 644 "/usr/share/common-licenses/$license" "$credits/common-licenses/$license"
    done
  "$MACHINE-linux-gnu-gcc" -O2 -Wall -Wextra -Werror -static-pie -s -o "$1/bin/cachex" \
    "$ROOT/deploy/bundle/launcher.c"
}
