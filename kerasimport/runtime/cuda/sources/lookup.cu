// Takes from x, seen as (outer, size, inner), along its middle axis.
struct Lookup {
    int size, taken, inner;
    int index_each;  // Whether each result has its own index, or one list of `taken` indices serves all.
    int lowest;      // The lowest index allowed: 0, or -size where indices count from the end.
    int item_bytes, index_bytes;
    int site;        // Tells the host which lookup met a bad index.
};

template <typename Item> __device__ void move_item(void* to, int at, const void* from, int source) {
    static_cast<Item*>(to)[at] = source < 0 ? Item(0) : static_cast<const Item*>(from)[source];
}

// The first index out of range is left in `fault` as (site, index), so that the host need not wait to check.
extern "C" __global__ void look_up(void* y, const void* x, const void* indices, long long* fault, int count,
                                   Lookup lookup) {
    if (thread_number() >= count) return;
    int at = thread_number(), row = at / lookup.inner;
    int place = lookup.index_each ? at : row % lookup.taken, source = -1;
    long long index = lookup.index_bytes == 4 ? static_cast<const int*>(indices)[place]
                                              : static_cast<const long long*>(indices)[place];
    if (index >= lookup.lowest && index < lookup.size) {
        int along = index < 0 ? index + lookup.size : index;
        source = (row / lookup.taken * lookup.size + along) * lookup.inner + at % lookup.inner;
    } else if (atomicCAS(reinterpret_cast<unsigned long long*>(fault), 0ull, (unsigned long long)lookup.site) == 0) {
        fault[1] = index;
    }
    switch (lookup.item_bytes) {
        case 1: return move_item<char>(y, at, x, source);
        case 2: return move_item<short>(y, at, x, source);
        case 4: return move_item<int>(y, at, x, source);
        default: return move_item<long long>(y, at, x, source);
    }
}
