#!/usr/bin/env bash
# Checks, times and trains on a host that has PyTorch and a GPU, from the bundle that this file is in. See docs/gpu.md.
set -uo pipefail
usage() {
    echo "usage: gpu-host.sh OUT_FOLDER [check|parity|sanitize|boxes|scan|bench]... [train MINUTES [TRAIN_OPTION]...]" >&2
    exit 2
}
(($# >= 2)) || usage
here=$(dirname "$(realpath "$0")") out=$(realpath -m "$1")
shift
device=${DEVICE:-cuda} stage_seconds=${STAGE_SECONDS:-60}
clip=${CLIP:-$here/clip} data=${DATA:-$here/data} recipe=${RECIPE:-$here/recipes/flight.toml}
model=(${MODEL:+--model "$MODEL"})

declare -A wanted
while (($#)); do
    case $1 in
        check) wanted+=([parity]=1 [sanitize]=1 [boxes]=1 [scan]=1 [bench]=1) ;;
        parity | sanitize | boxes | scan | bench) wanted[$1]=1 ;;
        train) [[ ${2:-} =~ ^[0-9]*\.?[0-9]+$ ]] || usage; minutes=$2; shift 2; break ;;
        *) usage ;;
    esac
    shift
done

# Found without importing torch, which takes seconds.
libtorch=$(python3 -c 'from importlib.util import find_spec; print(find_spec("torch").submodule_search_locations[0])') ||
    { echo "error: python3 has no PyTorch" >&2; exit 1; }
# cuDNN opens NVRTC by name, which only Python's own start-up would otherwise have found.
libraries=$(printf '%s:' "$libtorch/lib" "$libtorch"/../nvidia/*/lib)${LD_LIBRARY_PATH:-}
export LD_LIBRARY_PATH=${libraries%:} PYTHONUNBUFFERED=1 PATH=$PATH:/usr/local/cuda/bin
mimtrack=$here/mimtrack report=$out/report.txt work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out" && chmod +x "$mimtrack" "$here/sanitize" || exit 1

# stage NAME COMMAND...: runs it under the time limit, saves all its output and prints the end, less the routine.
stage() {
    local name=$1 start=$SECONDS status=0 verdict=ok
    shift
    timeout -k 2 "$stage_seconds" "$@" &>"$work/$name.log" || status=$?
    ((status == 0)) || { verdict="FAILED with status $status"; echo "$name" >>"$work/failed"; }
    ((status != 124)) || verdict="FAILED: out of time"
    local heading="== $name: $verdict ($((SECONDS - start)) s)"
    printf '%s\n' "$heading"$'\n'"$(<"$work/$name.log")" >>"$report"
    printf '%s\n' "$heading"$'\n'"$(grep -Ev '^ok ' "$work/$name.log" | tail -n 14 | cut -c "1-${COLUMNS_KEPT:-240}")"
    return $status
}

# Starts a command beside the others. The scan benchmark waits for them all before it times anything.
together() { { flock -s 9 && "$@"; } 9>>"$work/busy" & }

first_box() { head -n 1 "$clip/groundtruth.txt" | tr -d '\r' | tr -s ' \t,' ,; }

track() { stage "track-$1" "$mimtrack" track "$clip" --box "$(first_box)" --device "$2" --set model.bf16=false "${model[@]}" --out "$work/$1.csv"; }

boxes() {
    track cpu cpu &
    track gpu "$device"
    wait
    stage boxes python3 "$here/compare_boxes.py" "$work/cpu.csv" "$work/gpu.csv"
}

sanitize() {
    if [[ $device == cpu ]]; then
        echo "== $1: not run, since it needs a GPU"
    else
        stage "$1" compute-sanitizer --tool "$1" --error-exitcode 1 --print-limit 3 "$here/sanitize"
    fi
}

scan() {
    # Its limit also covers the wait for the other stages, of which `boxes` has two parts.
    local library=$here/libmimtrack_cuda.so stage_seconds=$((3 * stage_seconds))
    [[ $device == cuda ]] || { library=${EMULATED:?must name libmimtrack_emulated.so}; export TRITON_INTERPRET=1; }
    # Triton's launches do not overlap, so ours may not either.
    MIMTRACK_SERIAL_LAUNCHES=1 stage scan python3 "$here/scan_bench.py" "$library" "$work/busy" --device "$device"
}

# bench NAME OPTION...
bench() { COLUMNS_KEPT=600 stage "bench-$1" "$mimtrack" bench "$clip" --box "$(first_box)" --json --device "$device" "${@:2}"; }

[[ $device == cpu ]] || nvidia-smi --query-gpu=name,driver_version --format=csv,noheader | tee -a "$report"
if [[ -v wanted[parity] ]]; then
    # In separate processes, since one fault on a GPU fails all later work in its process.
    for part in scan conv bias resample recall norm attend standardise tracking training; do
        together stage "parity-$part" env OMP_NUM_THREADS=1 "$mimtrack" gpu-check --only "$part"
    done
fi
[[ -v wanted[sanitize] ]] && together sanitize memcheck && together sanitize racecheck
[[ -v wanted[boxes] ]] && together boxes
[[ -v wanted[bench] ]] &&
    together stage paper-weights "$mimtrack" train "$here/recipes/paper.toml" --out "$work/paper" --steps 0 --device cpu
[[ -v wanted[scan] ]] && { scan & }
wait

if [[ -v wanted[bench] ]]; then
    bench graph "${model[@]}"
    MIMTRACK_SERIAL_LAUNCHES=1 bench graph-serial "${model[@]}"
    bench eager "${model[@]}" --set model.graph=false
    bench paper --model "$work/paper/weights.safetensors" --frames "$([[ $device == cpu ]] && echo 2 || echo 30)"
fi

if [[ -v minutes ]]; then
    stage_seconds=$(python3 -c "print(round($minutes * 60) + $stage_seconds)")
    # Written as it goes, so that the log outlives a host that is taken away.
    ln -s "$out/train.log" "$work/train.log"
    stage train "$mimtrack" train "$recipe" --data "$data" --out "$out/train" --minutes "$minutes" --device "$device" "$@"
fi

[[ ! -f $work/failed ]] || { echo "FAILED: $(xargs <"$work/failed")"; exit 1; }
echo "all passed in $SECONDS s"
