// Kernels that give each row to one block, of a whole number of warps. In all of them y may be x.

// Combines one value from each thread of the block, and gives the result to them all.
template <typename Combine> __device__ float across_block(float value, Combine combine) {
    __shared__ float of_warp[WARP];
    for (int distance = WARP / 2; distance; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffffu, value, distance));
    if (blockDim.x == WARP) return value;
    __syncthreads();  // Others may still be reading what an earlier call left.
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; ++warp) value = combine(value, of_warp[warp]);
    return value;
}

template <typename Term> __device__ float row_sum(int length, Term term) {
    float total = 0;
    for (int at = threadIdx.x; at < length; at += blockDim.x) total += term(at);
    return across_block(total, [](float a, float b) { return a + b; });
}

extern "C" __global__ void softmax(float* y, const float* x, int length, int logarithm) {
    x += blockIdx.x * length;
    y += blockIdx.x * length;
    float peak = minus_infinity();
    for (int at = threadIdx.x; at < length; at += blockDim.x) peak = larger(peak, x[at]);
    peak = across_block(peak, [](float a, float b) { return larger(a, b); });
    float total = row_sum(length, [&](int at) { return expf(x[at] - peak); });
    for (int at = threadIdx.x; at < length; at += blockDim.x)
        y[at] = logarithm ? x[at] - peak - logf(total) : expf(x[at] - peak) / total;
}

extern "C" __global__ void layer_norm(float* y, const float* x, const float* scale, const float* offset,
                                      int length, float epsilon) {
    x += blockIdx.x * length;
    y += blockIdx.x * length;
    float mean = row_sum(length, [&](int at) { return x[at]; }) / length;
    float variance = row_sum(length, [&](int at) { return (x[at] - mean) * (x[at] - mean); }) / length;
    float factor = 1 / sqrtf(variance + epsilon);
    for (int at = threadIdx.x; at < length; at += blockDim.x)
        y[at] = (x[at] - mean) * factor * scale[at] + offset[at];
}
