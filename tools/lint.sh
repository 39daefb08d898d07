#!/usr/bin/env bash
# Lints the named files, or every tracked file: tools/lint.sh [FILE]...
# clang-tidy takes its flags from the build folder, $ULPIAN_BUILD or build/, and sees the files configured there.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
build=$(realpath -m "${ULPIAN_BUILD:-$root/build}")
PATH=$root/.deps/venv/bin:$PATH

if (($#)); then
    mapfile -t files < <(realpath --relative-to="$root" "$@")
else
    mapfile -t files < <(git -C "$root" ls-files)
fi
cd "$root"

formatted=() compiled=() standalone=() emulated=() python=() typed=() shell=()
for file in "${files[@]}"; do
    case $file in
    *.c)
        formatted+=("$file")
        if grep -qF "/$file\"" "$build/compile_commands.json"; then
            compiled+=("$file")
        elif [[ $file == examples/* ]]; then
            standalone+=("$file")
        elif [[ $file != docs/* ]]; then
            echo "lint: $file is not configured in $build, so clang-tidy does not see it"
        fi
        ;;
    ref_gpu/*.hip | tests/emulation/*.hip) formatted+=("$file") emulated+=("$file") ;;
    *.h | *.hip | *.hpp) formatted+=("$file") ;;
    tests/*.py | docs/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed+=("$file") ;;
    *.sh | *.bash | .ci/run) shell+=("$file") ;;
    esac
done

# A file that Meson compiles once per type or instruction set is linted once, with its first command.
# Clang refuses the options that only GCC's optimiser has.
tidy() {
    mkdir -p "$build/lint"
    python3 -c 'import json, sys
json.dump(list({e["file"]: e for e in reversed(json.load(sys.stdin))}.values()), sys.stdout)' \
        <"$build/compile_commands.json" |
        sed -E 's/ -fno-(tree-pre|thread-jumps)//g' >"$build/lint/compile_commands.json"
    printf '%s\0' "$@" |
        xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 --quiet -p "$build/lint" \
            --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
}

# The GPU references are linted as their CPU emulation compiles them.
tidy_emulated() {
    printf '%s\0' "$@" | xargs -0 -I FILE -P "$(nproc)" clang-tidy-22 --quiet FILE -- -x c++ -std=c++20 -I. -Iinclude \
        -fno-caret-diagnostics '-DUL_GPU_EMULATION="tests/emulation/runtime.h"'
}

status=0
((${#formatted[@]} == 0)) || clang-format-22 --dry-run --Werror "${formatted[@]}" || status=1
((${#compiled[@]} == 0)) || tidy "${compiled[@]}" || status=1
((${#standalone[@]} == 0)) || clang-tidy-22 --quiet "${standalone[@]}" -- -std=c23 -Iinclude -fno-caret-diagnostics || status=1
((${#emulated[@]} == 0)) || tidy_emulated "${emulated[@]}" || status=1
((${#python[@]} == 0)) || ruff check --quiet "${python[@]}" || status=1
((${#python[@]} == 0)) || ruff format --quiet --diff "${python[@]}" || status=1
((${#typed[@]} == 0)) || mypy --no-error-summary "${typed[@]}" || status=1
((${#shell[@]} == 0)) || shellcheck -x "${shell[@]}" || status=1
exit "$status"
