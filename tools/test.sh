#!/usr/bin/env bash
# Installs what is missing, builds into build/ and runs the tests: tools/test.sh [MESON OPTION]...
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh test -Dtests=enabled "$@"

PATH=$PWD/.deps/bin:$PATH
results=build/results
rm -rf "$results"
mkdir "$results"
export OMP_WAIT_POLICY=passive # tests run side by side
status=0
meson test -C build --no-rebuild --print-errorlogs || status=1
cp build/meson-logs/testlog.json "$results/check.json"
ULPIAN_BUILD=$PWD/build .deps/venv/bin/pytest --quiet -n auto --maxprocesses 8 --junitxml="$results/pytest.xml" \
    tests || status=1
python3 tools/count_tests.py "$results"/*
exit "$status"
