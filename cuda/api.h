// The kernels' C interface. src/ops/cuda/library.rs mirrors it, and src/ops/mod.rs says what each operation means.
//
// Arrays are contiguous and aligned to 16 bytes; `void` ones hold the type that `kind` names. Every function returns
// null, or the reason that it failed.
#pragma once

#define MIMTRACK_API extern "C" __attribute__((visibility("default")))

// Raised with any change to this file or to runtime.cpp's functions.
constexpr int ABI_VERSION = 2;

enum Kind : int { FLOAT, HALF, BFLOAT };
enum Activation : int { NONE, RELU, SILU };

struct Scan {
    const void *input, *selection, *gate;
    const float *decay, *skip;
    const int *order;
    const float *initial;  // or null
    // `channels` is a multiple of 4, `states` is 4, 8 or 16, and `directions` is 1 or 2.
    int batch, length, channels, states, directions;
    Kind kind;
};

struct ScanForward {
    Scan scan;
    void *output;
    float *last;
    float *partial;  // scratch, [batch, D, L, E]; unused with one direction
};

struct ScanBackward {
    Scan scan;
    const void *d_output;
    const float *d_last;  // or null
    void *d_input, *d_gate;
    void *d_selection;    // only the steps are written
    float *d_write_read;  // zeros, added to: [batch, L, D, 2N]
    float *d_parameters;  // zeros, added to: [slots, D, N + 1, E], the decay's and then the skip's
    float *d_initial;     // or null
    float *partial;       // scratch, [batch, D, L, E, 2]; unused with one direction
    float *checkpoints;   // scratch, [batch, D, mimtrack_scan_checkpoints(), N, E]
    int slots;
};

struct Conv {
    const float *input;
    const float *weight;  // [out, kernel, kernel, in], or [kernel, kernel, channels] when depthwise
    const float *bias;      // or null, unless depthwise
    const float *residual;  // or null
    float *output;
    int batch, height, width, inputs, out_height, out_width, outputs, kernel, stride, padding, depthwise;
    Activation activation;
    float norm_epsilon;  // if above 0, `rms_norm` comes first; only for a 1x1 layer of a multiple of 4 inputs
};

struct Bias {
    const void *input;
    const float *bias;
    void *output;               // backward, the input's gradient
    const void *d_output;       // null for the forward pass
    float *d_bias;              // partial sums, [lanes, channels]
    int rows, channels, lanes;  // `channels` is a multiple of 8, and `lanes` is from 1 to `rows`
    Activation activation;
    Kind kind;
};

struct Resample {
    const void *source;  // the bank; backward, the result's gradient
    const float *placements;
    void *target;  // the result; backward, the bank's gradient: fp32 zeros, added to
    int maps, rows, height, width, channels;
    Kind kind;
};

struct Linear {
    const float *weight, *bias;  // [out, in] and [out]
    Activation activation;
};

// `earlier.channels` is a multiple of 4. With `earlier.rows + 2` steps, it is at most MOST_RECALLED_VALUES / steps.
struct Recall {
    Resample earlier;  // fp32; its target is unused
    const float *start, *current, *ages;
    Linear input, gate, selection;
    const float *decay, *skip;
    float *output;
    int states;  // at most the channels
    int side;    // of `current` and `output`, which cover the middle of the square maps of `earlier`
};
constexpr int MOST_RECALLED_VALUES = 256;

struct RmsNorm {
    const float *input;
    float *output;
    int rows, channels;
    float epsilon;
};

struct Attend {
    const float *values, *logits, *residual;
    float *output;
    int batch, length, heads, channels;
};

struct Standardise {
    const unsigned char *input;
    void *output;
    int pixels;
    Kind kind;
};

MIMTRACK_API int mimtrack_abi_version();
// The stream that libtorch is using on this thread.
MIMTRACK_API void *mimtrack_current_stream();
MIMTRACK_API int mimtrack_scan_checkpoints(int length, int states);
MIMTRACK_API const char *mimtrack_scan_forward(const ScanForward *, void *stream);
MIMTRACK_API const char *mimtrack_scan_backward(const ScanBackward *, void *stream);
MIMTRACK_API const char *mimtrack_conv(const Conv *, void *stream);
MIMTRACK_API const char *mimtrack_bias(const Bias *, void *stream);
MIMTRACK_API const char *mimtrack_resample_forward(const Resample *, void *stream);
MIMTRACK_API const char *mimtrack_resample_backward(const Resample *, void *stream);
MIMTRACK_API const char *mimtrack_recall(const Recall *, void *stream);
MIMTRACK_API const char *mimtrack_rms_norm(const RmsNorm *, void *stream);
MIMTRACK_API const char *mimtrack_attend(const Attend *, void *stream);
MIMTRACK_API const char *mimtrack_standardise(const Standardise *, void *stream);
