// y = activation(x + bias + residual), for rows of x that lie `pitch` apart.
// `bias` and `residual` may be null, and y may be x or the residual.
extern "C" __global__ void finish(float* y, const float* x, const float* bias, const float* residual,
                                  int width, int count, int channels, int pitch, Activation activation) {
    for_my_pack(width, count, [&](auto pack, int at) {
        int row = at / channels, channel = at % channels;
        pack = pack.load(x + (long long)row * pitch + channel);
        if (bias) pack.add(bias + channel);
        if (residual) pack.add(residual + at);
        activation(pack).store(y + at);
    });
}
