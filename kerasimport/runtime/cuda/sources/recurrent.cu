// The RNN cells. A track is one row of the batch in one direction; arrays are (direction, row, ...).
// `given` is the input's share of each gate, with its bias, and `seen` is the state's share.

// In the order of KINDS in recurrent.py.
enum Kind { SIMPLE, LSTM, GRU_RESET_AFTER, GRU_RESET_BEFORE };

constexpr int NARROW_UNITS = 128;  // As in recurrent.py.

struct Recurrence {
    int kind, units, columns, rows, steps;
    int reversed;  // A bit for each direction.
    int hold;
    Activation activation, gate;

    __device__ int time(int track, int step) const {
        return reversed >> (track / rows) & 1 ? steps - 1 - step : step;
    }

    __device__ long long place(int track, int step) const { return (long long)track * steps + time(track, step); }

    __device__ bool keeps(const bool* mask, int track, int step) const {
        return !mask || mask[track % rows * steps + time(track, step)];
    }

    // What a GRU that resets first multiplies with its candidate's weights.
    __device__ float reset_state(int unit, const float* given, const float* seen, float h) const {
        return gate(given[units + unit] + seen[units + unit]) * h;
    }

    // One unit's next h. Only an LSTM has a c.
    __device__ float advance(int unit, const float* given, const float* seen, float h, float& c) const {
        auto total = [&](int part) { return given[part * units + unit] + seen[part * units + unit]; };
        if (kind == SIMPLE) return activation(total(0));
        if (kind == LSTM) {
            c = gate(total(1)) * c + gate(total(0)) * activation(total(2));
            return gate(total(3)) * activation(c);
        }
        float update = gate(total(0)), memory = seen[2 * units + unit];
        if (kind == GRU_RESET_AFTER) memory *= gate(total(1));
        return update * h + (1 - update) * activation(given[2 * units + unit] + memory);
    }

    __device__ void emit(float* outputs, int track, int step, int unit, bool kept, float h) const {
        if (!outputs) return;
        if (!kept) h = hold && step ? outputs[place(track, step - 1) * units + unit] : 0;
        outputs[place(track, step) * units + unit] = h;
    }
};

// A whole sequence in one launch, for narrow cells: a block for each track, and a thread for each column.
// `cs`, `outputs`, `mask` and the biases of the state's share may be null.
extern "C" __global__ void __launch_bounds__(4 * NARROW_UNITS)
run_cell(float* hs, float* cs, float* outputs, const float* __restrict__ projected, const bool* __restrict__ mask,
         const float* __restrict__ first_weights, const float* __restrict__ second_weights,
         const float* __restrict__ first_bias, const float* __restrict__ second_bias, Recurrence r) {
    __shared__ float h[NARROW_UNITS], reset[NARROW_UNITS], given[4 * NARROW_UNITS], seen[4 * NARROW_UNITS];
    int track = blockIdx.x, me = threadIdx.x;
    const float* weights = track < r.rows ? first_weights : second_weights;
    const float* bias = track < r.rows ? first_bias : second_bias;
    bool has_unit = me < r.units, has_column = me < r.columns;
    bool waits_for_reset = r.kind == GRU_RESET_BEFORE && me >= 2 * r.units;
    auto times_my_column = [&](const float* state) {
        float total = bias ? bias[me] : 0;
#pragma unroll 16
        for (int unit = 0; unit < r.units; ++unit) total += state[unit] * weights[unit * r.columns + me];
        return total;
    };

    float c = has_unit && cs ? cs[track * r.units + me] : 0;
    if (has_unit) h[me] = hs[track * r.units + me];
    for (int step = 0; step < r.steps; ++step) {
        bool kept = r.keeps(mask, track, step);  // The same for the whole block, so it may guard barriers.
        if (kept) {
            float mine = has_column ? projected[r.place(track, step) * r.columns + me] : 0;
            __syncthreads();
            if (has_column && !waits_for_reset) seen[me] = times_my_column(h);
            if (has_column) given[me] = mine;
            __syncthreads();
            if (r.kind == GRU_RESET_BEFORE) {
                if (has_unit) reset[me] = r.reset_state(me, given, seen, h[me]);
                __syncthreads();
                if (has_column && waits_for_reset) seen[me] = times_my_column(reset);
                __syncthreads();
            }
            if (has_unit) h[me] = r.advance(me, given, seen, h[me], c);
        }
        if (has_unit) r.emit(outputs, track, step, me, kept, h[me]);
    }
    if (has_unit) hs[track * r.units + me] = h[me];
    if (has_unit && cs) cs[track * r.units + me] = c;
}

// For wide cells, cuBLAS computes `seen` at each step, and these two give a thread to each unit of each track.

extern "C" __global__ void reset_cell(float* reset, const float* hs, const float* projected, const float* seen,
                                      int count, int step, Recurrence r) {
    if (thread_number() >= count) return;
    int at = thread_number(), track = at / r.units;
    reset[at] = r.reset_state(at % r.units, projected + r.place(track, step) * r.columns,
                              seen + (long long)track * r.columns, hs[at]);
}

extern "C" __global__ void step_cell(float* hs, float* cs, float* outputs, const float* projected,
                                     const bool* mask, const float* seen, int count, int step, Recurrence r) {
    if (thread_number() >= count) return;
    int at = thread_number(), track = at / r.units, unit = at % r.units;
    bool kept = r.keeps(mask, track, step);
    if (kept) {
        float c = cs ? cs[at] : 0;
        hs[at] = r.advance(unit, projected + r.place(track, step) * r.columns,
                           seen + (long long)track * r.columns, hs[at], c);
        if (cs) cs[at] = c;
    }
    r.emit(outputs, track, step, unit, kept, hs[at]);
}
