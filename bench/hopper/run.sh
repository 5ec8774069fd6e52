#!/bin/sh
# Builds the harness with the CUDA toolkit in $CUDA_HOME, compiles the kernels that a case file needs, and runs it.
# Usage: bench/hopper/run.sh check|time|library CASE_FILE [CANDIDATE_COUNT], from the repository's root.
set -eu

cuda=${CUDA_HOME:-/usr/local/cuda}
folder=build/hopper
mkdir -p $folder
family=src/backends/cuda/families/hopper
${CXX:-c++} -std=c++20 -O1 -Isrc -isystem "$cuda/include" bench/hopper/*.cpp \
  $family/candidates.cpp $family/config.cpp $family/estimate.cpp $family/gemm.cpp $family/grid_setup.cpp \
  $family/layout.cpp $family/source.cpp $family/tensor_maps.cpp \
  -L"$cuda/lib64" -L"$cuda/lib64/stubs" -Wl,-rpath,"$cuda/lib64" -lcuda -lnvrtc -lcublasLt -lcudnn -o $folder/hopper_bench

CUBIN_CACHE=$(mktemp -d)
export CUBIN_CACHE
trap 'rm -r "$CUBIN_CACHE"' EXIT
$folder/hopper_bench compile "$2" "${3:-6}"
# LAUNCHER may name a wrapper, such as compute-sanitizer.
${LAUNCHER:-} $folder/hopper_bench "$1" "$2" "${3:-6}"
