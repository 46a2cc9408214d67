// What CUDA gives a kernel, for the host. A block's threads are coroutines, so barriers and shuffles work.
// Each warp runs as far as it can before the next starts, in an order that flips, so a missing barrier shows.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

static struct { unsigned x; } threadIdx, blockIdx, blockDim;

namespace host {

enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };
enum Outcome { FINE, MISALIGNED, DIVERGED };

constexpr size_t STACK = 1 << 16;
static struct { jmp_buf place; State state; bool made; float offered; } threads[1024];
static jmp_buf scheduler;
static void (*kernel)(void**);
static void** arguments;
static Outcome outcome;
static bool backwards;

__attribute__((noinline)) static void wait(State state) {
    threads[threadIdx.x].state = state;
    if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void work() {
    for (;;) {
        kernel(arguments);
        wait(DONE);
    }
}

__attribute__((noinline)) static void resume(unsigned number) {
    threadIdx.x = number;
    if (_setjmp(scheduler)) return;
    if (threads[number].made) _longjmp(threads[number].place, 1);
    threads[number].made = true;
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = malloc(STACK);
    start.uc_stack.ss_size = STACK;
    makecontext(&start, work, 0);
    setcontext(&start);
}

// The state in which all these threads are. Threads that must meet and do not would hang a GPU.
static State agreed(unsigned first, unsigned count) {
    for (unsigned number = first; number < first + count; ++number)
        if (threads[number].state != threads[first].state) outcome = DIVERGED;
    return outcome == DIVERGED ? DONE : threads[first].state;
}

static void run_block() {
    backwards = !backwards;
    do {
        for (unsigned turn = 0; turn < blockDim.x; turn += 32) {
            unsigned first = backwards ? blockDim.x - 32 - turn : turn;
            do {
                for (unsigned lane = 0; lane < 32; ++lane) resume(first + (backwards ? 31 - lane : lane));
            } while (agreed(first, 32) == AT_SHUFFLE);
        }
    } while (agreed(0, blockDim.x) == AT_BARRIER);
}

template <typename... Parameters, size_t... At>
void call(void (*function)(Parameters...), void** values, std::index_sequence<At...>) {
    function(*static_cast<Parameters*>(values[At])...);
}

template <typename... Parameters> void call(void (*function)(Parameters...), void** values) {
    call(function, values, std::index_sequence_for<Parameters...>{});
}

template <typename... Parameters> int size_of(void (*)(Parameters...), int number) {
    const int sizes[] = {sizeof(Parameters)...};
    return sizes[number];
}

static int launch(void (*function)(void**), unsigned blocks, unsigned count, void** values) {
    kernel = function, arguments = values, blockDim.x = count, outcome = FINE;
    for (blockIdx.x = 0; blockIdx.x < blocks && outcome == FINE; ++blockIdx.x) run_block();
    if (outcome == DIVERGED)
        for (auto& thread : threads) thread.made = false;
    return outcome;
}

}  // namespace host

extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) { host::outcome = host::MISALIGNED; }

inline void __syncthreads() { host::wait(host::AT_BARRIER); }

inline float __shfl_xor_sync(unsigned, float value, int distance) {
    host::threads[threadIdx.x].offered = value;
    host::wait(host::AT_SHUFFLE);
    value = host::threads[threadIdx.x ^ distance].offered;
    host::wait(host::AT_SHUFFLE);
    return value;
}

inline float __int_as_float(int bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned long long atomicCAS(unsigned long long* at, unsigned long long compare, unsigned long long value) {
    return *at == compare ? std::exchange(*at, value) : *at;
}

#define EXPORT(name)                                                                                \
    extern "C" int size_in_##name(int number) { return host::size_of(name, number); }               \
    extern "C" int launch_##name(unsigned blocks, unsigned count, void** values) {                  \
        return host::launch([](void** values) { host::call(name, values); }, blocks, count, values); \
    }
