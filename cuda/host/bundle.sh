#!/usr/bin/env bash
# bundle.sh FOLDER DATA CLIP: gathers what gpu-host.sh needs. DATA and CLIP may be empty. `make gpu-bundle` calls it.
set -euo pipefail
bundle=$1 data=$2 clip=$3
limit_bytes=$((64 << 20))

if [[ -e $bundle && ! -f $bundle/gpu-host.sh ]]; then
    echo "error: $bundle exists and is not a bundle" >&2
    exit 1
fi
# In a folder of its own, since this binary has no daemon and must not replace the one that `make build` left.
build=target/no-video
cargo build --release --locked --no-default-features --target-dir "$build"
rm -rf "$bundle"
mkdir -p "$bundle"
cp cuda/host/gpu-host.sh cuda/host/*.py target/cuda/{libmimtrack_cuda.so,sanitize} "$bundle"
strip -o "$bundle/mimtrack" "$build/release/mimtrack"
cp -R recipes "$bundle"
[[ -z $data ]] || cp -RLT "$data" "$bundle/data"
[[ -z $clip ]] || cp -RLT "$clip" "$bundle/clip"

bytes=$(du -sb "$bundle" | cut -f1)
echo "$bundle: $bytes bytes of at most $limit_bytes"
((bytes < limit_bytes)) || { echo "error: the bundle is too large; pack less data" >&2; exit 1; }
