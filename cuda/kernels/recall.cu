// One frame's causal scan through time, from the cached maps to the last step's output. Positions never meet, so a
// block takes one through all of it in shared memory, where separate kernels would need a dozen launches.
#include "resample.cuh"

namespace {

// Output `row` of a layer that reads `depth` values.
INLINE float output_of(const Linear &layer, int row, int depth, const float *values) {
    float sum = layer.bias[row];
    sweep<4>(
        depth / 4, [&](int i) { return load_pack(layer.weight + row * depth + 4 * i); },
        [&](int i, const Pack<float> &weights) {
#pragma unroll
            for (int k = 0; k < 4; ++k) sum += weights.at[k] * values[4 * i + k];
        });
    return activate(sum, layer.activation);
}

// A thread takes one channel of one step.
__global__ void __launch_bounds__(MOST_RECALLED_VALUES) recall(Recall args) {
    __shared__ float values[MOST_RECALLED_VALUES], paired[2 * MOST_RECALLED_VALUES];
    __shared__ float inputs[MOST_RECALLED_VALUES], selections[3 * MOST_RECALLED_VALUES];
    const int channels = args.earlier.channels, whole = args.earlier.width, margin = (whole - args.side) / 2;
    const int cell = (blockIdx.x / args.side + margin) * whole + blockIdx.x % args.side + margin;
    const int steps = args.earlier.rows + 2, last = steps - 1, selected = channels + 2 * args.states;
    const int own = threadIdx.x, step = own / channels, channel = own % channels, at = blockIdx.x * channels + channel;
    const bool live = step < steps;
    await_inputs();

    const float age = live ? args.ages[own] : 0.0f;
    const int earlier_at = ((step - 1) * whole * whole + cell) * channels + channel;
    if (live)
        values[own] = step == 0      ? args.start[channel]
                      : step == last ? args.current[at]
                                     : resampled<float>(args.earlier, earlier_at);
    __syncthreads();

    float *pair = paired + 2 * channels * min(step, last);
    if (live) {
        pair[channel] = values[own] + age;
        pair[channels + channel] = step == 0 ? 0.0f : values[own] - values[own - channels];
    }
    __syncthreads();

    if (live) inputs[own] = output_of(args.input, channel, 2 * channels, pair);
    const float gate = step == last ? output_of(args.gate, channel, channels, pair) : 0.0f;
    __syncthreads();

    for (int i = own; i < steps * selected; i += blockDim.x) {
        const float value = output_of(args.selection, i % selected, channels, inputs + i / selected * channels);
        selections[i] = i % selected < channels ? softplus(value) : value;
    }
    __syncthreads();

    if (step != last) return;
    float sum = args.skip[channel] * inputs[own];
    sweep<4>(
        args.states, [&](int n) { return args.decay[n * channels + channel] * LOG2_E; },
        [&](int n, float rate) {
            float state = 0.0f;
            for (int t = 0; t < steps; ++t) {
                const float *selection = selections + t * selected, dt = selection[channel];
                state = exp2f(dt * rate) * state + dt * inputs[t * channels + channel] * selection[channels + n];
            }
            sum += selections[last * selected + channels + args.states + n] * state;
        });
    args.output[at] = sum * silu(gate);
}

}  // namespace

const char *mimtrack_recall(const Recall *args, void *stream) {
    const Resample &earlier = args->earlier;
    const int threads = ceil_div((earlier.rows + 2) * earlier.channels, 32) * 32;
    return launch(recall, args->side * args->side, threads, *args, stream);
}
