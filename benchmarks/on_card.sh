#!/bin/sh
# The tests on a real card, and then the benchmark. It installs nothing and needs no network.
# Its arguments go to gpu.py. See docs/gpu.md.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=src SPECTRANK_REQUIRE_CARD=1

"$python" -c 'from spectrank.kernels.devices import device_namespace; device_namespace("cuda")'
status=0
"$python" -m pytest -q -m cuda tests/devices tests/kernels/test_sparse.py \
    tests/solvers/learned || status=$?
"$python" benchmarks/gpu.py "$@"
exit $status
