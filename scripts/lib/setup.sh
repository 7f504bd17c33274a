# shellcheck shell=bash
# Sourced by the scripts: installs what is missing, and builds. All of it talks on standard error.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
VENV=$ROOT/build/venv

# shellcheck disable=SC2034 # used by the scripts that source this
{
  BUILD_PACKAGES=(g++ cmake ninja-build pkg-config libcli11-dev libcrypt-dev libexpected-dev
    libfmt-dev libgnutls28-dev libmicrohttpd-dev libspdlog-dev libyaml-cpp-dev nlohmann-json3-dev
    prometheus-cpp-dev zlib1g-dev)
  DEVELOPER_PACKAGES=(ccache libgmock-dev libgtest-dev librapidcheck-dev python3 python3-venv)
  # What the pages of an unpacked Prometheus link to.
  PROMETHEUS_UI_PACKAGES=(fonts-glyphicons-halflings libjs-bootstrap4
    libjs-eonasdan-bootstrap-datetimepicker libjs-jquery libjs-jquery-hotkeys libjs-moment
    libjs-moment-timezone libjs-mustache libjs-popper.js libjs-rickshaw)
}

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    say "that needs root, and there is no sudo. Install them as root, then run this again"
    return 1
  fi
}

# Prints those of the given Debian packages that are not installed.
missing_packages() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || echo "$package"
  done
}

with_apt() {
  if ! command -v apt-get >/dev/null; then
    say "this is not Debian, so nothing is installed. It needs the likes of: $*"
    return 1
  fi
}

# For packages that bring no service.
install_packages() {
  local missing
  with_apt "$@" || return 0
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  say "installing with apt-get: ${missing[*]}"
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# For packages that would start a service: unpacks them into build/tools.
unpack_programs() {
  local tools=$ROOT/build/tools package
  with_apt "$@" || return 0
  for package in "$@"; do
    [[ ! -e $tools/$package.unpacked ]] || continue
    say "unpacking into build/tools, not installing: $package"
    mkdir -p "$tools"
    (
      cd "$tools" || exit
      apt-get download -qq "$package" 2>/dev/null ||
        { as_root apt-get update -qq && apt-get download -qq "$package"; }
      dpkg-deb -x "$package"_*.deb .
      rm "$package"_*.deb
      touch "$package.unpacked"
    ) >&2
  done
}

install_python_tools() {
  cmp -s "$ROOT/scripts/lib/requirements.txt" "$VENV/requirements.txt" && return 0
  say "installing into build/venv: $(xargs <"$ROOT/scripts/lib/requirements.txt")"
  /usr/bin/python3 -m venv "$VENV"
  "$VENV/bin/pip" install -q -r "$ROOT/scripts/lib/requirements.txt" >&2
  cp "$ROOT/scripts/lib/requirements.txt" "$VENV/"
}

install_node_tools() {
  local tools=$ROOT/build/node
  cmp -s "$ROOT/scripts/lib/package.json" "$tools/installed.json" && return 0
  command -v npm >/dev/null || install_packages npm
  say "installing into build/node: TypeScript and Grafana's schema"
  mkdir -p "$tools"
  cp "$ROOT/scripts/lib/package.json" "$tools/"
  (cd "$tools" && npm install --silent --ignore-scripts --no-audit --no-fund) >&2
  cp "$tools/package.json" "$tools/installed.json"
}

# build PRESET [OPTION...]: the options go to cmake --build.
build() {
  local preset=$1 launcher
  shift
  launcher=$(command -v ccache || true)
  (
    cd "$ROOT" || exit
    cmake --preset "$preset" -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" >/dev/null
    cmake --build --preset "$preset" --parallel "$(nproc)" "$@"
  ) >&2
}
