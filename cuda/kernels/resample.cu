// Bilinear resampling of a bank of maps, and its gradient. A thread takes one value of the result.
#include "resample.cuh"

namespace {

__host__ __device__ long values(const Resample &args) {
    return long(args.rows) * args.height * args.width * args.channels;
}

template <class T>
__global__ void __launch_bounds__(BLOCK) resample_forward(Resample args) {
    await_inputs();
    const unsigned index = thread_index();
    if (index >= values(args)) return;
    static_cast<T *>(args.target)[index] = T(resampled<T>(args, index));
}

template <class T>
__global__ void __launch_bounds__(BLOCK) resample_backward(Resample args) {
    await_inputs();
    const unsigned index = thread_index();
    if (index >= values(args)) return;
    const float gradient = float(static_cast<const T *>(args.source)[index]);
    for_each_source(args, index, [&](size_t at, float weight) {
        atomicAdd(static_cast<float *>(args.target) + at, weight * gradient);
    });
}

}  // namespace

const char *mimtrack_resample_forward(const Resample *args, void *stream) {
    return with_type(args->kind, [&](auto type) {
        return launch_threads(resample_forward<decltype(type)>, values(*args), *args, stream);
    });
}

const char *mimtrack_resample_backward(const Resample *args, void *stream) {
    return with_type(args->kind, [&](auto type) {
        return launch_threads(resample_backward<decltype(type)>, values(*args), *args, stream);
    });
}
