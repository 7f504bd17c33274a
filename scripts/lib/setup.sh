# shellcheck shell=bash
# Sourced by the scripts: installs what is missing, and builds. All of it talks on standard error.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
VENV=$ROOT/build/venv
# shellcheck source=scripts/lib/debian.sh
source "$ROOT/scripts/lib/debian.sh"

# shellcheck disable=SC2034 # used by the scripts that source this
{
  LIBRARY_PACKAGES=(libcli11-dev libcrypt-dev libcurl4-openssl-dev libelf-dev libexpected-dev
    libfmt-dev libgnutls28-dev libmicrohttpd-dev libncurses-dev libspdlog-dev libyaml-cpp-dev
    nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev)
  TEST_LIBRARY_PACKAGES=(libgmock-dev libgtest-dev librapidcheck-dev)
  BUILD_PACKAGES=(bpftool clang-19 cmake g++ make ninja-build pkg-config xz-utils
    "${LIBRARY_PACKAGES[@]}")
  DEVELOPER_PACKAGES=(ccache python3 python3-venv "${TEST_LIBRARY_PACKAGES[@]}")
  LINT_PACKAGES=(clang-format-19 clang-tidy-19 perl shellcheck)
  # These simulate minutes of an agent's life, or builds that fail again and again.
  SCENARIO_TESTS='^(Attribution|Disturbance|Doctor|EffectiveSize|LegalSettings|OneReading|Reload)\.|RefusesLatencies'
  SCENARIO_TESTS+='|^(Demotion|LoneLines|Retention|Slowdown|Steering|Chains)\.'
  SLOW_TESTS='RefusesLatencies|Doctor\.NamesEachLack|TheirLimitsWorkTogether|^Scale\.|SetsAreCongruent'
  SLOW_TESTS+='|IsDownAndSaysWhy|OnEveryGeometry|ASlowerHost|BrokenSetsAreReplaced'
  SLOW_TESTS+='|ItSensesFaster|GoneBeforeTheNextRound|DoesNotReachMemory'
}

is_x86() { [[ $(uname -m) == x86_64 ]]; }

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
  if ! command -v apt-get >/dev/null; then
    say "this is not Debian, so nothing is installed. It needs the likes of: $*"
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      echo "$package"
  done
}

# For packages that bring no service.
install_packages() {
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  say "installing with apt-get: ${missing[*]}"
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# For packages with a service of the same name. One that this installs starts neither now nor at boot.
install_without_service() (
  local missing package policy=/usr/sbin/policy-rc.d
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  if [[ ! -e $policy ]]; then
    trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root install /dev/stdin "$policy"
  fi
  install_packages "${missing[@]}"
  for package in "${missing[@]}"; do
    say "disabling the service $package"
    [[ ! -e /etc/init.d/$package ]] || as_root update-rc.d "$package" disable
    [[ ! -d /run/systemd/system ]] || as_root systemctl disable --now --quiet "$package"
  done >&2
)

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
  say "installing into build/node: TypeScript, and Grafana's schema and data library"
  mkdir -p "$tools"
  cp "$ROOT/scripts/lib/package.json" "$tools/"
  (cd "$tools" && npm install --silent --ignore-scripts --no-audit --no-fund) >&2
  cp "$tools/package.json" "$tools/installed.json"
}

# build PRESET [OPTION...]: the options go to cmake --build.
build() {
  local preset=$1 launcher
  shift
  install_libbpf
  launcher=$(command -v ccache || true)
  (
    cd "$ROOT" || exit
    cmake --preset "$preset" -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" >/dev/null
    cmake --build --preset "$preset" --parallel "$(nproc)" "$@"
  ) >&2
}
