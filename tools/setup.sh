#!/usr/bin/env bash
# Installs what is missing and builds into build/: tools/setup.sh [run|test|ci] [MESON OPTION]...
# Each level has what the one before has. What is not a system package goes into .deps/.
set -euo pipefail
cd "$(dirname "$0")/.."

level=run
if [[ ${1:-} =~ ^(run|test|ci)$ ]]; then
    level=$1
    shift
fi

packages=(build-essential ninja-build pkg-config libjansson-dev libxml2-dev libminizip-dev libopenblas-dev python3-dev
    python3-venv)
python_packages=()
if [[ $level != run ]]; then
    packages+=(check libmpfr-dev)
    python_packages+=(pytest pytest-xdist numpy meson-python)
fi
if [[ $level == ci ]]; then
    packages+=(clang-format-22 clang-tidy-22 libomp-22-dev shellcheck man-db chromium hipcc libamdhip64-dev rocm-device-libs)
    python_packages+=(mypy==2.5.0 ruff==0.17.9)
fi

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "No apt-get here. If the build fails, install your system's versions of: ${packages[*]}"
        return
    fi
    local missing=() as_root=() package
    for package in "${packages[@]}"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    # A compute node often has no network, and may have all that the build needs under other names.
    local impatient=(-o Acquire::Retries=0 -o Acquire::http::Timeout=10 -o Acquire::https::Timeout=10)
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" timeout --foreground 60 apt-get "${impatient[@]}" update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get "${impatient[@]}" install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null ||
        echo "Could not install them. If the build fails, ask for: apt-get install ${missing[*]}"
}

# Debian 12 has only oneDNN 2, which lacks RMSnorm and has another API.
install_onednn() {
    [[ ! -e .deps/onednn/lib/libdnnl.so ]] || return 0
    local conda
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "To test oneDNN, install micromamba or conda and run this again, or pass -Dvendor_prefixes=PREFIX."
        return
    fi
    echo "Installing oneDNN into .deps/onednn"
    timeout --foreground 300 "$conda" create --quiet --yes --prefix "$PWD/.deps/onednn" \
        --override-channels --channel conda-forge 'onednn=3.*=omp*' >/dev/null ||
        echo "Could not install oneDNN, so the build goes on without it."
}

install_python_packages() {
    local wanted="${python_packages[*]}" record=.deps/venv/installed
    [[ -n $wanted && $(cat "$record" 2>/dev/null) != "$wanted"* ]] || return 0
    echo "Installing $wanted into .deps/venv"
    python3 -m venv .deps/venv
    .deps/venv/bin/pip install --quiet "${python_packages[@]}"
    echo "$wanted" >"$record"
}

# Debian 12's Meson knows neither C23 nor GCC 16's OpenMP.
install_meson() {
    local wanted=1.13 found
    found=$(meson --version 2>/dev/null) || found=0
    printf '%s\n' "$wanted" "$found" | sort --check=quiet --version-sort && return
    echo "Installing Meson into .deps/bin"
    python3 -m venv .deps/meson
    .deps/meson/bin/pip install --quiet "meson>=$wanted"
    ln -sf ../meson/bin/meson .deps/bin/meson
    hash -r
}

mkdir -p .deps/bin
PATH=$PWD/.deps/bin:$PATH
install_packages
install_meson
install_onednn
install_python_packages

echo "Building into build/"
# Configured every time, to find the libraries that have been installed since.
[[ ! -e build/build.ninja ]] || set -- --reconfigure "$@"
meson setup "$@" build >.deps/configure.log || {
    cat .deps/configure.log
    exit 1
}
sed -n '/^  GPU targets$/,/^$/p' .deps/configure.log
# A terminal gets Ninja's one line of progress, and a log only the warnings.
if [[ -t 1 ]]; then ninja -C build; else ninja -C build --quiet; fi
