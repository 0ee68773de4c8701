// Where a resampled value comes from.
#pragma once

#include "common.cuh"

// Calls `visit(index in the bank, weight)` for each cell that value `index` of the result is made from.
template <class Visit>
INLINE void for_each_source(const Resample &args, unsigned index, Visit visit) {
    const unsigned cell = index / args.channels, line = cell / args.width;
    const Pack<float> placement = load_pack(args.placements + line / args.height * 4);
    const auto position = [&](int own, int cells, float shift) {
        const float middle = (cells - 1) * 0.5f;
        return (own - middle) * placement.at[1] + middle + shift * cells;
    };
    const float map = placement.at[0];
    const float x = position(cell % args.width, args.width, placement.at[2]);
    const float y = position(line % args.height, args.height, placement.at[3]);
    // Written so that a NaN fails it.
    if (!(map >= 0.0f && map < args.maps && x > -1.0f && x < args.width && y > -1.0f && y < args.height)) return;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
        const int row = int(floorf(y)) + corner / 2, column = int(floorf(x)) + corner % 2;
        if (row < 0 || row >= args.height || column < 0 || column >= args.width) continue;
        visit(((size_t(map) * args.height + row) * args.width + column) * args.channels + index % args.channels,
              (1.0f - fabsf(y - row)) * (1.0f - fabsf(x - column)));
    }
}

template <class T>
INLINE float resampled(const Resample &args, unsigned index) {
    float sum = 0.0f;
    for_each_source(args, index,
                    [&](size_t at, float weight) { sum += weight * float(static_cast<const T *>(args.source)[at]); });
    return sum;
}
