// Launches every kernel on small, ragged shapes in arrays of exactly the size promised, for a memory checker to watch:
// compute-sanitizer on a GPU, or the compiler's sanitizers under emulation. It needs no libtorch, so it starts at once.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "api.h"
#ifndef EMULATED
#include <cuda_runtime_api.h>
#endif

namespace {

int launches = 0;

void check(const char *what, const char *error) {
    if (!error) return;
    std::fprintf(stderr, "%s: %s\n", what, error);
    std::exit(1);
}

#ifdef EMULATED
void *upload(const void *data, size_t bytes) { return std::memcpy(std::malloc(bytes), data, bytes); }
const char *wait() { return nullptr; }
#else
const char *text(cudaError_t error) { return error == cudaSuccess ? nullptr : cudaGetErrorString(error); }
void *upload(const void *data, size_t bytes) {
    void *array = nullptr;
    check("allocation", text(cudaMalloc(&array, bytes)));
    check("upload", text(cudaMemcpy(array, data, bytes, cudaMemcpyHostToDevice)));
    return array;
}
const char *wait() { return text(cudaDeviceSynchronize()); }
#endif

// Bytes of 0x3c read as a small positive number in all three types.
float *array(size_t count, size_t item_bytes = 4) {
    const std::vector<char> bytes(count * item_bytes, 0x3c);
    return count ? static_cast<float *>(upload(bytes.data(), bytes.size())) : nullptr;
}

size_t bytes_of(Kind kind) { return kind == FLOAT ? 4 : 2; }

template <class Arguments>
void run(const char *name, const char *(*function)(const Arguments *, void *), const Arguments &arguments) {
    check(name, function(&arguments, nullptr));
    check(name, wait());
    ++launches;
}

void scan(int batch, int length, int channels, int states, int directions, Kind kind) {
    std::vector<int> order(length);
    for (int i = 0; i < length; ++i) order[i] = (i + length / 2) % length;
    const size_t tokens = batch * length * channels, state = batch * directions * states * channels;
    const size_t rows = batch * length * directions, partial = directions == 2 ? 2 * tokens : 0;
    const auto values = [&] { return array(tokens, bytes_of(kind)); };
    const auto selection = [&] { return array(rows * (channels + 2 * states), bytes_of(kind)); };
    const Scan scan{values(),
                    selection(),
                    values(),
                    array(directions * states * channels),
                    array(channels),
                    static_cast<int *>(upload(order.data(), 4 * length)),
                    array(state),
                    batch,
                    length,
                    channels,
                    states,
                    directions,
                    kind};
    run("scan", mimtrack_scan_forward, {scan, values(), array(state), array(partial)});
    run("scan backward", mimtrack_scan_backward,
        {scan, values(), array(state), values(), values(), selection(), array(rows * 2 * states),
         array(2 * directions * (states + 1) * channels), array(state), array(2 * partial),
         array(state * mimtrack_scan_checkpoints(length, states)), 2});
}

void conv(int inputs, int outputs, int kernel, int stride, bool depthwise, float norm_epsilon = 0.0f) {
    const int height = 3 * stride, width = 5 * stride, results = 3 * 5 * outputs;
    run("conv", mimtrack_conv,
        {array(height * width * inputs), array(kernel * kernel * inputs * (depthwise ? 1 : outputs)), array(outputs),
         array(results), array(results), 1, height, width, inputs, 3, 5, outputs, kernel, stride, (kernel - 1) / 2,
         depthwise, SILU, norm_epsilon});
}

void bias(Kind kind) {
    const auto values = [&] { return array(23 * 24, bytes_of(kind)); };
    run("bias", mimtrack_bias, {values(), array(24), values(), nullptr, nullptr, 23, 24, 5, SILU, kind});
    run("bias backward", mimtrack_bias,
        {values(), array(24), values(), values(), array(5 * 24), 23, 24, 5, RELU, kind});
}

// Four rows for a bank of two maps; two of them name no map.
const float *placements() {
    const float rows[] = {1, 1.3f, 0.1f, -0.2f, -1, 1, 0, 0, 0, 0.5f, -0.4f, 0.4f, 2, 1, 0, 0};
    return static_cast<float *>(upload(rows, sizeof rows));
}

void resample(Kind kind) {
    const float *placed = placements();
    const size_t map = 3 * 5 * 6, bytes = bytes_of(kind);
    run("resample", mimtrack_resample_forward,
        {array(2 * map, bytes), placed, array(4 * map, bytes), 2, 4, 3, 5, 6, kind});
    run("resample backward", mimtrack_resample_backward,
        {array(4 * map, bytes), placed, array(2 * map), 2, 4, 3, 5, 6, kind});
}

void recall(int channels, int states, int side) {
    const size_t map = side * side * channels;
    const auto linear = [](int inputs, int outputs) { return Linear{array(inputs * outputs), array(outputs), SILU}; };
    const Resample earlier{array(2 * 5 * 5 * channels), placements(), nullptr, 2, 4, 5, 5, channels, FLOAT};
    run("recall", mimtrack_recall,
        {earlier, array(channels), array(map), array(6 * channels), linear(2 * channels, channels),
         linear(channels, channels), linear(channels, channels + 2 * states), array(states * channels), array(channels),
         array(map), states, side});
}

}  // namespace

int main() {
    for (const Kind kind : {FLOAT, HALF, BFLOAT}) {
        for (const int states : {4, 8, 16}) {
            scan(3, 9, 20, states, kind == HALF ? 2 : 1, kind);
            scan(1, 37, 12, states, kind == HALF ? 1 : 2, kind);
        }
        bias(kind);
        resample(kind);
        run("standardise", mimtrack_standardise,
            {reinterpret_cast<unsigned char *>(array(131)), array(4 * 131, bytes_of(kind)), 131, kind});
    }
    scan(1, 1, 4, 8, 2, FLOAT);
    scan(1, 256, 4, 8, 2, FLOAT);
    for (const int kernel : {1, 2, 3, 5}) {
        conv(12, 6, kernel, kernel == 2 ? 2 : 1, false);
        conv(5, 9, kernel, 2, false);
        conv(7, 7, kernel, 2, true);
    }
    conv(12, 6, 1, 1, false, 1e-5f);
    recall(12, 3, 5);
    recall(40, 40, 3);
    run("rms_norm", mimtrack_rms_norm, {array(5 * 37), array(5 * 37), 5, 37, 1e-5f});
    run("attend", mimtrack_attend, {array(19 * 51), array(19 * 3), array(19 * 51), array(19 * 51), 1, 19, 3, 51});
    std::printf("%d launches\n", launches);
}
