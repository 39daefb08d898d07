#!/usr/bin/env bash
# Installs what is missing, builds into build/, and runs the quick tier on the example kernels and on real
# libraries, and where there is a GPU on Ulpian's GPU reference and the vendor's BLAS.
# Usage: tools/quickstart.sh [MESON OPTION]...
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh run "$@"

printf '\n$ build/ulpian backends\n'
build/ulpian backends | tee build/quickstart-backends.log

# On a busy machine, threads that spin make oneDNN several times slower.
export OMP_WAIT_POLICY=${OMP_WAIT_POLICY:-passive}
status=0
summary=()
gpu_backends=(ref-gpu cublas hipblas)
for backend in example cblas onednn "${gpu_backends[@]}"; do
    [[ -e build/backends/$backend.so ]] || continue
    # They are built wherever there is a compiler, so it is no failure that one finds no GPU.
    if [[ " ${gpu_backends[*]} " == *" $backend "* ]] && ! grep -q "^$backend  *ready" build/quickstart-backends.log; then
        reason=$(sed -n "/^$backend /{n;s/^ *//p}" build/quickstart-backends.log)
        summary+=("$backend" "not run:" "$reason")
        # But a GPU that is there must be usable.
        [[ $backend != ref-gpu || $reason == "no GPU"* ]] || status=3
        continue
    fi
    command=(build/ulpian run --backend "$backend" --tier quick)
    [[ ! -e build/backends/$backend.expect ]] || command+=(--expect "build/backends/$backend.expect")
    printf '\n$ %s\n' "${command[*]}"
    "${command[@]}" | tee build/quickstart.log || status=$?
    summary+=("$backend" "$(tail -n 1 build/quickstart.log)" "$(grep '^[0-9]* cases in' build/quickstart.log || true)")
done

printf '\nThe quick tier:\n'
printf '  %-8s %s  %s\n' "${summary[@]}"
echo "An expected failure is a known fault of that library. Run without --expect to see each one explained."
exit "$status"
