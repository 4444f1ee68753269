#!/bin/sh
# Build the CPU binary and the StarExec archive, then test both. Run it where `python` has pytest.
set -eu
cd "$(dirname "$0")/.."
python packaging/freeze.py cpu --starexec "$@" --dist dist
CEGNS_ARCHIVE=dist/cpu/cegns-starexec.tar.gz python -m pytest -q tests/packaging
