# Sourced by the other scripts. It keeps the build's tools in .venv, and installs them on first use.
# PYTHON names the interpreter that .venv is made from.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

say() { echo "== $*" >&2; }

# Installs Debian or Ubuntu packages if this user may, and otherwise says what to install.
install_system_packages() {
  if [[ $EUID -ne 0 ]] || ! command -v apt-get >/dev/null; then
    echo "Please install these first (on Debian or Ubuntu, with sudo apt-get install): $*" >&2
    exit 1
  fi
  say "installing $*"
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-remove "$@" >&2
}

prepare_environment() {
  command -v "${CXX:-c++}" >/dev/null || install_system_packages g++
  if [[ $(uname -m) == aarch64 && ! -e /usr/include/zip.h ]]; then install_system_packages libzip-dev; fi
  if [[ ! -x $venv/bin/pip ]]; then
    local python=${PYTHON:-python3}
    "$python" -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
      install_system_packages python3-venv python3-dev
    "$python" -m venv "$venv"
  fi
  export PATH=$venv/bin:$PATH
  require build
  # CMake can read our presets only if it is recent enough.
  { command -v ninja && cmake -S "$root" --list-presets; } &>/dev/null || require cmake
  if [[ -e /dev/nvidiactl ]]; then require cuda; fi
}

# Installs scripts/requirements/NAME.txt, unless it is unchanged since the last time.
require() {
  local list=$root/scripts/requirements/$1.txt folder
  if ! cmp -s "$list" "$venv/$1.txt"; then
    say "installing the $1 requirements into .venv"
    pip install --quiet --disable-pip-version-check -r "$list" >&2
    cp "$list" "$venv/$1.txt"
  fi
  # NVIDIA's wheels put their libraries where the dynamic linker does not look.
  for folder in "$venv"/lib/python*/site-packages/nvidia/*/lib; do
    if [[ -d $folder && :${LD_LIBRARY_PATH:-}: != *:$folder:* ]]; then
      export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    fi
  done
}

# Installs a version of conda-forge's Python into a folder. Further arguments go to provision.py.
install_python() {
  python "$root/cmake/provision.py" <(echo "python $1.*") "${@:2}"
}

# Builds the named targets in build/, or everything.
build() {
  if [[ ! -f $root/build/build.ninja ]]; then
    say "configuring"
    cmake -S "$root" --preset dev -DPython_EXECUTABLE="$venv/bin/python" >&2
  fi
  cmake --build "$root/build" --parallel "${JOBS:-$(nproc)}" ${1:+--target "$@"} >&2
}
