// The operations that rescale their input, each in one launch.
#include "common.cuh"

namespace {

template <class T>
__global__ void __launch_bounds__(BLOCK) standardise(Standardise args) {
    await_inputs();
    const size_t pixel = thread_index();
    if (pixel >= size_t(args.pixels)) return;
    const Pack<unsigned char> bytes = load_pack(args.input + 4 * pixel);
    Pack<T> values;
#pragma unroll
    for (int i = 0; i < 4; ++i) values.at[i] = T((bytes.at[i] - 128.0f) * (1.0f / 64));
    store_pack(static_cast<T *>(args.output) + 4 * pixel, values);
}

// Calls `use(i, values[i * stride])` for this lane's share of each `i` below `count`.
template <class Use>
INLINE void team_for_each(const float *values, int count, int stride, Use use) {
    const int lane = threadIdx.x % TEAM;
    sweep<9>(
        ceil_div(count - lane, TEAM), [&](int i) { return values[(lane + i * TEAM) * stride]; },
        [&](int i, float value) { use(lane + i * TEAM, value); });
}

// A team takes a row.
__global__ void __launch_bounds__(BLOCK) rms_norm(RmsNorm args) {
    await_inputs();
    const int row = thread_index() / TEAM;
    const size_t at = size_t(min(row, args.rows - 1)) * args.channels;
    float squares = 0.0f;
    team_for_each(args.input + at, args.channels, 1, [&](int, float value) { squares += value * value; });
    const float scale = rsqrtf(team_sum(squares) / args.channels + args.epsilon);
    if (row >= args.rows) return;
    team_for_each(args.input + at, args.channels, 1, [&](int i, float value) { args.output[at + i] = value * scale; });
}

// A team takes one head of one token. Each works out the softmax's sum for itself, which is quicker than sharing it.
__global__ void __launch_bounds__(BLOCK) attend(Attend args) {
    await_inputs();
    const int items = args.batch * args.length * args.heads, team = thread_index() / TEAM;
    const int item = min(team, items - 1), image_items = args.length * args.heads;
    const float *logits = args.logits + item / image_items * image_items + item % args.heads;
    float peak = args.logits[item], sum = 0.0f;
    team_for_each(logits, args.length, args.heads, [&](int, float logit) { peak = fmaxf(peak, logit); });
    peak = team_reduce(peak, [](float a, float b) { return fmaxf(a, b); });
    team_for_each(logits, args.length, args.heads, [&](int, float logit) { sum += exp2f((logit - peak) * LOG2_E); });
    const float weight = args.length * exp2f((args.logits[item] - peak) * LOG2_E) / team_sum(sum);
    if (team >= items) return;
    const int width = args.channels / args.heads;
    const size_t at = size_t(item) * width;
    team_for_each(args.values + at, width, 1,
                  [&](int i, float value) { args.output[at + i] = args.residual[at + i] + value * weight; });
}

}  // namespace

const char *mimtrack_standardise(const Standardise *args, void *stream) {
    return with_type(args->kind, [&](auto type) {
        return launch_threads(standardise<decltype(type)>, args->pixels, *args, stream);
    });
}

const char *mimtrack_rms_norm(const RmsNorm *args, void *stream) {
    return launch_threads(rms_norm, long(args->rows) * TEAM, *args, stream);
}

const char *mimtrack_attend(const Attend *args, void *stream) {
    return launch_threads(attend, long(args->batch) * args->length * args->heads * TEAM, *args, stream);
}
