// Windows over (batch, depth, height, width, channels) arrays. Fewer axes come with sizes of 1 in front.

struct Cell3 { int batch, at[3]; };

__device__ inline Cell3 locate(int position, const int (&sizes)[3]) {
    Cell3 cell;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
        cell.at[axis] = position % sizes[axis];
        position /= sizes[axis];
    }
    cell.batch = position;
    return cell;
}

struct Window {
    int input[3], output[3], size[3], stride[3], dilation[3], front[3];

    __device__ int taps() const { return size[0] * size[1] * size[2]; }

    // Calls visit(tap, input position) for what one output position sees. Padding has the position -1.
    template <typename Visit> __device__ void slide(int position, Visit visit) const {
        each_tap(position, visit, [&](int axis, int at, int offset) {
            return at * stride[axis] + offset * dilation[axis] - front[axis];
        });
    }

    // The same for a transposed convolution: the input position that each tap scatters to this output.
    template <typename Visit> __device__ void slide_back(int position, Visit visit) const {
        each_tap(position, visit, [&](int axis, int at, int offset) {
            int spread = at + front[axis] - offset * dilation[axis];
            return spread % stride[axis] ? -1 : spread / stride[axis];
        });
    }

    template <typename Visit, typename Source>
    __device__ void each_tap(int position, Visit visit, Source source) const {
        Cell3 cell = locate(position, output);
        auto descend = [&](int outer, int axis, int offset) {
            int at = source(axis, cell.at[axis], offset);
            return outer < 0 || at < 0 || at >= input[axis] ? -1 : outer * input[axis] + at;
        };
        int tap = 0;
        for (int d = 0; d < size[0]; ++d) {
            int plane = descend(cell.batch, 0, d);
            for (int h = 0; h < size[1]; ++h) {
                int line = descend(plane, 1, h);
                for (int w = 0; w < size[2]; ++w) visit(tap++, descend(line, 2, w));
            }
        }
    }
};

// Lays out what the output positions from `first` on see, as (position, group, tap, channel of the group).
extern "C" __global__ void gather_patches(float* __restrict__ patches, const float* __restrict__ x, int width,
                                          int count, int first, int channels, int group_size, Window window) {
    for_my_pack(width, count, [&](auto zeros, int at) {
        int channel = at % channels, within = channel % group_size;
        float* patch = patches + (long long)(at - within) * window.taps() + within;
        window.slide(first + at / channels, [&](int tap, int source) {
            (source < 0 ? zeros : zeros.load(x + source * channels + channel)).store(patch + tap * group_size);
        });
    });
}

// Sums a transposed convolution's products, laid out as (input position, tap, filter), where they overlap.
extern "C" __global__ void overlap_patches(float* __restrict__ y, const float* __restrict__ patches, int width,
                                           int count, int filters, Window window) {
    for_my_pack(width, count, [&](auto total, int at) {
        const float* column = patches + at % filters;
        window.slide_back(at / filters, [&](int tap, int source) {
            if (source >= 0) total.add(column + ((long long)source * window.taps() + tap) * filters);
        });
        total.store(y + at);
    });
}

// Each input channel feeds `multiplier` filters. A width of 4 needs a multiplier of 1. `bias` may be null.
extern "C" __global__ void depthwise(float* __restrict__ y, const float* __restrict__ x,
                                     const float* __restrict__ weights, const float* __restrict__ bias,
                                     int width, int count, int filters, int multiplier, Window window,
                                     Activation activation) {
    for_my_pack(width, count, [&](auto total, int at) {
        int filter = at % filters, channel = filter / multiplier, channels = filters / multiplier;
        window.slide(at / filters, [&](int tap, int source) {
            if (source < 0) return;
            auto seen = total.load(x + source * channels + channel);
            auto factor = total.load(weights + tap * filters + filter);
            total.each([&](float& value, int n) { value += seen.lane[n] * factor.lane[n]; });
        });
        if (bias) total.add(bias + filter);
        activation(total).store(y + at);
    });
}

// Padding never wins a maximum, and does not count in an average.
extern "C" __global__ void pool(float* __restrict__ y, const float* __restrict__ x, int width, int count,
                                int channels, int average, Window window) {
    for_my_pack(width, count, [&](auto result, int at) {
        int channel = at % channels, cells = 0;
        if (!average) result.each([](float& value, int) { value = minus_infinity(); });
        window.slide(at / channels, [&](int, int source) {
            if (source < 0) return;
            auto seen = result.load(x + source * channels + channel);
            result.each([&](float& value, int n) {
                value = average ? value + seen.lane[n] : larger(value, seen.lane[n]);
            });
            ++cells;
        });
        if (average) result.each([&](float& value, int) { value /= cells; });
        result.store(y + at);
    });
}
