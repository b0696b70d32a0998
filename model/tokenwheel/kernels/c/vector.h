// A SIMD vector of floats, and the few functions on it that the kernels need.
// The same source is compiled once for each register width. It uses no C library, so one machine
// can build it for every system.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define INLINE static inline __attribute__((always_inline))
#define INFINITY __builtin_inff()

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4 // NEON and SSE2
#endif

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
typedef int32_t Mask __attribute__((vector_size(4 * LANES))); // what comparing two vectors gives
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef float Quad __attribute__((vector_size(16)));

INLINE int min(int a, int b) { return a < b ? a : b; }
INLINE int max(int a, int b) { return a > b ? a : b; }
INLINE int divide_up(int a, int b) { return (a + b - 1) / b; }
INLINE int round_up(int a, int multiple) { return divide_up(a, multiple) * multiple; }
INLINE float square_root(float x) { return __builtin_sqrtf(x); }

INLINE Vector load(const float *from) { return *(const Vector *)from; }
INLINE void store(float *to, Vector x) { *(Vector *)to = x; }
INLINE Vector broadcast(float x) { return x - (Vector){0}; }

INLINE Vector lane_numbers(void) {
    static const float numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(numbers);
}

INLINE Vector where(Mask condition, Vector yes, Vector no) {
    return (Vector)((condition & (Mask)yes) | (~condition & (Mask)no));
}

// The maximum and minimum of each lane. Both return b if it is NaN, so that divergence is noticed.
INLINE Vector larger(Vector a, Vector b) { return where(a > b, a, b); }
INLINE Vector smaller(Vector a, Vector b) { return where(a < b, a, b); }

INLINE float sum_of_lanes(Vector x) {
    union {
        Vector whole;
        Quad quads[LANES / 4];
    } parts = {x};
    for (int half = LANES / 8; half > 0; half /= 2) {
        for (int i = 0; i < half; i++) parts.quads[i] += parts.quads[half + i];
    }
    Quad sums = parts.quads[0];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

INLINE float largest_lane(Vector x) {
    float largest = x[0];
    for (int i = 1; i < LANES; i++) largest = x[i] > largest ? x[i] : largest;
    return largest;
}

// Returns e^x, computed as 2^n · e^r with a small r. It clamps x to ±40, which keeps later products
// from becoming denormal numbers, because those are slow.
INLINE Vector exponential(Vector x) {
    x = smaller(broadcast(40), larger(broadcast(-40), x));
    const float rounder = 0x1.8p23f + 127; // adding it leaves n + 127 in the lowest bits
    Vector rounded = x * 1.44269504f + rounder;
    Vector r = x - (rounded - rounder) * 0.693147181f;
    Vector power_of_two = (Vector)((Bits)rounded << 23);
    Vector series = r * (1 / 720.f) + 1 / 120.f;
    series = series * r + 1 / 24.f;
    series = series * r + 1 / 6.f;
    series = series * r + 1 / 2.f;
    series = series * r + 1;
    series = series * r + 1;
    return power_of_two * series;
}

// Returns the natural log of x ≥ 1, from x = 2^n · m and the series for artanh. NaN stays NaN.
INLINE float logarithm(float x) {
    if (x != x) return x;
    union {
        float value;
        int32_t bits;
    } m = {x};
    int n = (m.bits - 0x3f3504f3) >> 23; // those are the bits of √½, so √½ ≤ m < √2
    m.bits -= n * (1 << 23);
    float z = (m.value - 1) / (m.value + 1);
    float zz = z * z;
    return n * 0.693147181f + 2 * z * (1 + zz * (1 / 3.f + zz * (1 / 5.f + zz * (1 / 7.f))));
}

// In the three functions below, n is a multiple of LANES.

INLINE float dot(const float *a, const float *b, int n) {
    Vector sums = {0};
    for (int i = 0; i < n; i += LANES) sums += load(a + i) * load(b + i);
    return sum_of_lanes(sums);
}

INLINE void copy(float *to, const float *from, int n) {
    for (int i = 0; i < n; i += LANES) store(to + i, load(from + i));
}

INLINE void fill(float *to, float value, int n) {
    for (int i = 0; i < n; i += LANES) store(to + i, broadcast(value));
}
