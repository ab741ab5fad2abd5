// Just enough of CUDA to run the kernels on a CPU. A warp is 32 coroutines, which change over at
// each shuffle and barrier. Lanes go in rising order in one warp and falling order in the next, so
// that a missing barrier gives a wrong answer.

#undef _FORTIFY_SOURCE  // It forbids a jump to another stack.
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __shfl_xor_sync(lanes, value, bit) simulated::exchange(value, bit, __LINE__)
#define __syncwarp() simulated::meet(__LINE__)

inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline double log(double x) { return __builtin_log(x); }
inline void atomicAdd(double* sum, double x) { *sum += x; }

struct Index {
    unsigned x, y;
};
static Index threadIdx, blockIdx, blockDim;
double workspace[1 << 14];

namespace simulated {

constexpr int LANES = 32, FINISHED = -1;
enum Fault { NONE, DIVERGED, SHARED_OVERRUN };

static jmp_buf scheduler, lanes[LANES];
static char stacks[LANES][1 << 18];
static int places[LANES], current, round;
static double offers[2][LANES];
static void (*kernel)(void**);
static void** arguments;

inline void meet(int place) {
    places[current] = place;
    if (!_setjmp(lanes[current])) _longjmp(scheduler, 1);
}

template <class T>
T exchange(T value, int bit, int place) {
    double* offered = offers[round % 2];
    offered[current] = value;
    meet(place + (bit << 16));
    return T(offered[current ^ bit]);
}

inline void lane_life() {
    for (;;) meet(FINISHED), kernel(arguments);
}

inline void start_lanes() {
    static ucontext_t context;
    for (current = 0; current < LANES; ++current) {
        getcontext(&context);
        context.uc_stack = {stacks[current], 0, sizeof stacks[current]};
        makecontext(&context, lane_life, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

__attribute__((noinline)) inline void resume() {
    if (!_setjmp(scheduler)) _longjmp(lanes[current], 1);
}

inline Fault run_warp(unsigned first_thread, bool falling) {
    for (round = 0;; ++round) {
        for (int turn = 0; turn < LANES; ++turn) {
            current = falling ? LANES - 1 - turn : turn;
            threadIdx.x = first_thread + current;
            resume();
        }
        for (int place : places) {
            if (place != places[0]) return start_lanes(), DIVERGED;
        }
        if (places[0] == FINISHED) return NONE;
    }
}

inline Fault run_grid(Index grid, unsigned threads, unsigned shared_bytes) {
    static bool falling;
    if (!stacks[0][0]) start_lanes(), stacks[0][0] = 1;
    unsigned char* shared = reinterpret_cast<unsigned char*>(workspace);
    blockDim = {threads, 1};
    for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
        for (blockIdx.x = grid.x; blockIdx.x--;) {
            memset(shared, 0xff, shared_bytes + 8);  // Not a number.
            for (unsigned first = 0; first < threads; first += LANES) {
                if (Fault fault = run_warp(first, falling = !falling)) return fault;
            }
            if (memcmp(shared + shared_bytes, shared + shared_bytes + 4, 4)) return SHARED_OVERRUN;
        }
    }
    return NONE;
}

template <class... Parameters>
void call(void (*function)(Parameters...), void** values) {
    struct Call {
        Call(void (*function)(Parameters...), Parameters... given) { function(given...); }
    };
    Call{function, *static_cast<Parameters*>(*values++)...};  // Braces fix the order.
}

template <class... Parameters>
const char* describe(void (*)(Parameters...)) {
    return __PRETTY_FUNCTION__;
}

}  // namespace simulated

#define SIMULATE(name)                                                                          \
    extern "C" const char* parameters() { return simulated::describe(name); }                   \
    extern "C" int run(unsigned x, unsigned y, unsigned threads, unsigned bytes, void** values) { \
        simulated::kernel = [](void** values) { simulated::call(name, values); };               \
        simulated::arguments = values;                                                          \
        return simulated::run_grid({x, y}, threads, bytes);                                     \
    }
