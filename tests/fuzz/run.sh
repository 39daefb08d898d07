#!/usr/bin/env bash
# Fuzzes each parser under ASan and UBSan: tests/fuzz/run.sh [SECONDS EACH [TARGET]...]
# It needs clang with libFuzzer and libomp. Corpora and crashes stay in build-fuzz/corpus/.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
seconds=${1:-60}
targets=("${@:2}")
((${#targets[@]})) || targets=(line list miopen npy safetensors check)

PATH=$PWD/.deps/bin:$PATH
[[ -d build-fuzz ]] || CC=${CC:-clang-22} meson setup build-fuzz -Dcuda=disabled -Dhip=disabled -Dtests=enabled \
    -Dbuildtype=debug -Db_sanitize=address,undefined -Db_lundef=false \
    -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'
ninja -C build-fuzz tests/fuzz/parsers

fixtures=$root/tests/cli/fixtures
for target in "${targets[@]}"; do
    mkdir -p "$root/build-fuzz/corpus/$target/seeds"
    cd "$root/build-fuzz/corpus/$target"
    case $target in
    line) grep -ho '"[A-Za-z.]* [^"]*=[^"]*"' "$root/tests/cases/line.c" | tr -d '"' | split -l 1 - seeds/ ;;
    list) split -l 4 "$fixtures/cases-1.txt" seeds/ && cp "$fixtures/cases-1.txt" seeds/ ;;
    miopen) split -l 1 "$fixtures/miopen.log" seeds/ ;;
    *) cp "$fixtures"/*.npy "$fixtures"/*.safetensors seeds/ ;;
    esac
    ULPIAN_FUZZ=$target OMP_NUM_THREADS=1 "$root/build-fuzz/tests/fuzz/parsers" seeds -max_len=4096 -timeout=10 \
        -max_total_time="$seconds" -verbosity=0 -print_final_stats=1
done
