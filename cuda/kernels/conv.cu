// Convolutions of small maps, with norm, bias, activation and residual, in one launch. They spread a layer over as
// many threads as it allows, since at batch 1 the time goes in waiting and not in arithmetic.
#include "common.cuh"

namespace {

// The top left input of an output pixel, which may lie in the padding.
struct Corner {
    int image, y, x;

    INLINE static Corner of(const Conv &conv, unsigned pixel) {
        const unsigned line = pixel / conv.out_width;
        return {int(line / conv.out_height), int(line % conv.out_height) * conv.stride - conv.padding,
                int(pixel % conv.out_width) * conv.stride - conv.padding};
    }

    template <int COUNT>
    INLINE Pack<float, COUNT> load(const Conv &conv, int down, int right, int channel) const {
        const unsigned row = y + down, column = x + right;
        if (row >= unsigned(conv.height) || column >= unsigned(conv.width)) return {};
        return load_pack<COUNT>(conv.input + ((image * conv.height + row) * conv.width + column) * conv.inputs +
                                channel);
    }
};

constexpr int TILE = 4;

// A team makes 4 outputs of 4 pixels; its lanes share out the inputs, WIDE at a time.
template <int WIDE, bool POINTWISE, bool NORMED = false>
__global__ void __launch_bounds__(BLOCK) dense(Conv conv) {
    const int pixels = conv.batch * conv.out_height * conv.out_width, depth = conv.kernel * conv.kernel * conv.inputs;
    const unsigned team = thread_index() / TEAM, tiles = ceil_div(conv.outputs, TILE);
    const int lane = threadIdx.x % TEAM, first_pixel = team / tiles * TILE, first_output = team % tiles * TILE;
    Corner corners[TILE];
    int pixel_rows[TILE], weight_rows[TILE];
#pragma unroll
    for (int i = 0; i < TILE; ++i) {
        const int pixel = min(first_pixel + i, pixels - 1);
        corners[i] = Corner::of(conv, pixel);
        pixel_rows[i] = pixel * depth;
        weight_rows[i] = min(first_output + i, conv.outputs - 1) * depth;
    }
    const int pixel = first_pixel + lane / TILE, output = first_output + lane % TILE;
    const bool live = pixel < pixels && output < conv.outputs;
    await_inputs();
    const float bias = live && conv.bias ? conv.bias[output] : 0.0f;
    const float residual = live && conv.residual ? conv.residual[pixel * conv.outputs + output] : 0.0f;

    float sums[TILE * TILE] = {}, squares[TILE * TILE] = {};
    // Two rounds of loads are in flight together; a round beyond the end loads nothing.
    constexpr int ROUNDS = 2;
#pragma unroll 1
    for (int first = lane * WIDE; first < depth; first += ROUNDS * TEAM * WIDE) {
        Pack<float, WIDE> inputs[ROUNDS][TILE] = {}, weights[ROUNDS][TILE] = {};
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            const unsigned k = first + round * TEAM * WIDE, tap = k / conv.inputs;
            if (k >= unsigned(depth)) continue;
#pragma unroll
            for (int i = 0; i < TILE; ++i) {
                weights[round][i] = load_pack<WIDE>(conv.weight + weight_rows[i] + k);
                inputs[round][i] =
                    POINTWISE ? load_pack<WIDE>(conv.input + pixel_rows[i] + k)
                              : corners[i].load<WIDE>(conv, tap / conv.kernel, tap % conv.kernel, k % conv.inputs);
            }
        }
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round)
#pragma unroll
            for (int i = 0; i < TILE * TILE; ++i)
#pragma unroll
                for (int k = 0; k < WIDE; ++k) {
                    const float input = inputs[round][i / TILE].at[k];
                    sums[i] += input * weights[round][i % TILE].at[k];
                    if (NORMED && i % TILE == 0) squares[i] += input * input;
                }
    }
    float sum = lane_sums<TILE * TILE>(sums);
    // A norm only scales a pixel, so it may as well come after the product.
    if constexpr (NORMED) {
#pragma unroll
        for (int i = 0; i < TILE * TILE; ++i) squares[i] = squares[i / TILE * TILE];
        sum *= rsqrtf(lane_sums<TILE * TILE>(squares) / depth + conv.norm_epsilon);
    }
    if (live) conv.output[pixel * conv.outputs + output] = activate(sum + bias, conv.activation) + residual;
}

// A thread makes one value. A KERNEL of 0 stands for any size. The bounds free the registers to load every tap at once.
template <int KERNEL>
__global__ void __launch_bounds__(BLOCK, 1) depthwise(Conv conv) {
    const unsigned index = thread_index(), channel = index % conv.outputs;
    const Corner corner = Corner::of(conv, index / conv.outputs);
    await_inputs();
    if (corner.image >= conv.batch) return;
    const int kernel = KERNEL ? KERNEL : conv.kernel;
    const float residual = conv.residual ? conv.residual[index] : 0.0f;
    float sum = conv.bias[channel];
#pragma unroll
    for (int tap = 0; tap < kernel * kernel; ++tap)
        sum +=
            corner.load<1>(conv, tap / kernel, tap % kernel, channel).at[0] * conv.weight[tap * conv.outputs + channel];
    conv.output[index] = activate(sum, conv.activation) + residual;
}

}  // namespace

const char *mimtrack_conv(const Conv *conv, void *stream) {
    const long pixels = long(conv->batch) * conv->out_height * conv->out_width;
    if (conv->depthwise) {
        const auto kernel = conv->kernel == 3 ? depthwise<3> : conv->kernel == 5 ? depthwise<5> : depthwise<0>;
        return launch_threads(kernel, pixels * conv->outputs, *conv, stream);
    }
    const bool pointwise = conv->kernel == 1 && conv->stride == 1;
    const auto kernel = conv->inputs % 4            ? dense<1, false>
                        : !pointwise                ? dense<4, false>
                        : conv->norm_epsilon > 0.0f ? dense<4, true, true>
                                                    : dense<4, true>;
    return launch_threads(kernel, ceil_div(pixels, TILE) * ceil_div(conv->outputs, TILE) * TEAM, *conv, stream);
}
