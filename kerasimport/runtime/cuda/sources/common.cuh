// What every kernel uses. The sources include no headers, so that NVRTC and a host compiler both take them.
// Indices are ints: a node with a tensor of 2**31 elements or more goes to the shared array kernels.

constexpr int WARP = 32;

__device__ inline float minus_infinity() { return __int_as_float(0xff800000u); }

__device__ inline long long thread_number() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

// Unlike fmaxf, it passes a NaN on.
__device__ inline float larger(float a, float b) { return a > b || a != a ? a : b; }

// Neighbouring floats that move as one. Four of them need an address that is a multiple of 16.
template <int N> struct alignas(4 * N) Pack {
    static constexpr int width = N;
    float lane[N];

    __device__ static Pack load(const float* from) { return *reinterpret_cast<const Pack*>(from); }
    __device__ void store(float* to) const { *reinterpret_cast<Pack*>(to) = *this; }

    template <typename Function> __device__ void each(Function function) {
#pragma unroll
        for (int n = 0; n < N; ++n) function(lane[n], n);
    }

    __device__ void add(const float* from) {
        Pack other = load(from);
        each([&](float& value, int n) { value += other.lane[n]; });
    }
};

// Gives each thread `width` of `count` floats: calls body(a pack of zeros, the number of its first float).
template <typename Body> __device__ void for_my_pack(int width, int count, Body body) {
    long long first = thread_number() * width;
    if (first >= count) return;
    if (width == 4) body(Pack<4>{}, (int)first);
    else body(Pack<1>{}, (int)first);
}

// In the order of ACTIVATIONS in arguments.py.
enum Function {
    LINEAR, RELU, LEAKY_RELU, ELU, CLIP, SIGMOID, HARD_SIGMOID, TANH, SOFTPLUS, SOFTSIGN, SILU, GELU, GELU_TANH
};

struct Activation {
    int function;
    float alpha, beta;

    // Every comparison is written so that a NaN comes through, as it does in Keras.
    __device__ float operator()(float x) const {
        switch (function) {
            case RELU: return x < 0 ? 0 : x;
            case LEAKY_RELU: return x < 0 ? alpha * x : x;
            case ELU: return x < 0 ? alpha * expm1f(x) : x;
            case CLIP: return clip(x, alpha, beta);
            case SIGMOID: return sigmoid(x);
            case HARD_SIGMOID: return clip(alpha * x + beta, 0, 1);
            case TANH: return tanhf(x);
            case SOFTPLUS: return log1pf(expf(-fabsf(x))) + larger(x, 0);
            case SOFTSIGN: return x / (fabsf(x) + 1);
            case SILU: return x * sigmoid(x);
            case GELU: return 0.5f * x * erfcf(-0.70710678f * x);
            case GELU_TANH: return x * sigmoid(1.59576912f * x * (1 + 0.044715f * x * x));
            default: return x;
        }
    }

    template <int N> __device__ Pack<N> operator()(Pack<N> pack) const {
        pack.each([&](float& value, int) { value = (*this)(value); });
        return pack;
    }

    __device__ static float sigmoid(float x) { return 1 / (1 + expf(-x)); }

    __device__ static float clip(float x, float low, float high) {
        x = x < low ? low : x;
        return x > high ? high : x;
    }
};
