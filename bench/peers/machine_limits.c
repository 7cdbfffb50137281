// The fastest that this machine moves bytes and multiplies and adds: what the benchmarks hold kernels against.
// Built for the host's widest vectors, and called from Python.
#include <stdbool.h>
#include <stdint.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define STORE_PAST_CACHE(at, value) _mm512_stream_si512((__m512i *)(at), value)
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#define STORE_PAST_CACHE(at, value) _mm256_stream_si256(at, value)
#else
#define VECTOR_BYTES 16
#define STORE_PAST_CACHE(at, value) (*(at) = (value))
#endif

enum { VECTORS_A_LINE = 64 / VECTOR_BYTES, CHAINS = 12 };

typedef long long Bits __attribute__((vector_size(VECTOR_BYTES)));
typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));

typedef struct {
    Bits *data;
    int64_t lines, piece_lines;
} Stream;

int64_t move_bytes(const Stream *streams, int inputs, int outputs, int threads, int pieces, bool bypass_cache);
int64_t multiply_and_add(int steps);

static Bits read_lines(const Bits *at, const Bits *end, Bits seen) {
#pragma GCC unroll 4
    for (; at < end; at++) seen ^= *at;
    return seen;
}

static void write_lines(Bits *at, const Bits *end, Bits value, bool bypass_cache) {
#pragma GCC unroll 4
    for (; bypass_cache && at < end; at++) STORE_PAST_CACHE(at, value);
#pragma GCC unroll 4
    for (; at < end; at++) *at = value;
}

// Visits the streams in turn for each piece, the inputs first.
int64_t move_bytes(const Stream *streams, int inputs, int outputs, int threads, int pieces, bool bypass_cache) {
    int64_t checksum = 0;
#pragma omp parallel num_threads(threads) reduction(^ : checksum)
    {
        Bits seen = {0};
#pragma omp for schedule(static) nowait
        for (int piece = 0; piece < pieces; piece++)
            for (int i = 0; i < inputs + outputs; i++) {
                int64_t first = piece * streams[i].piece_lines, last = first + streams[i].piece_lines;
                if (first >= streams[i].lines) continue;
                Bits *at = streams[i].data + first * VECTORS_A_LINE;
                const Bits *end =
                    streams[i].data + (last < streams[i].lines ? last : streams[i].lines) * VECTORS_A_LINE;
                if (i < inputs)
                    seen = read_lines(at, end, seen);
                else
                    write_lines(at, end, seen, bypass_cache);
            }
        checksum ^= seen[0];
    }
    return checksum;
}

// Runs enough independent chains of FMAs to fill the core's pipes, and returns the count of floating-point operations.
int64_t multiply_and_add(int steps) {
    volatile Floats opaque = (Floats){0} + 0.5F;
    Floats half = opaque, sums[CHAINS];
    for (int i = 0; i < CHAINS; i++) sums[i] = opaque;
    for (int step = 0; step < steps; step++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * half + half;
    }
    for (int i = 0; i < CHAINS; i++) opaque = sums[i];
    return (int64_t)steps * CHAINS * 2 * (int64_t)(sizeof half / sizeof half[0]);
}
