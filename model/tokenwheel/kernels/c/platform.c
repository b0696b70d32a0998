// Detects the processor's features, and supplies a self-test and two C library functions.
#include "layers.h"

EXPORT int vector_lanes(void) { return LANES; }

// Computes probabilities = softmax(x · weight), which Python compares with NumPy's result when it
// loads the library. All three are PADDING × PADDING.
EXPORT void self_check(float *probabilities, float *x, float *weight) {
    Matrix result = matrix(probabilities, PADDING);
    matmul(result, SET, matrix(x, PADDING), matrix(weight, PADDING), PADDING, PADDING, PADDING);
    for (int i = 0; i < PADDING; i++) softmax(row(result, i), PADDING);
}

#ifdef __x86_64__
#include <cpuid.h>

// Returns the best x86 variant that can run here: 0 for sse2, 1 for avx2, 2 for avx512 and 3 for
// avx512bf16. Call it in the sse2 library, which runs on every x86-64 processor.
EXPORT int best_variant(void) {
    unsigned a, b, c, d;
    const unsigned avx = bit_OSXSAVE | bit_AVX | bit_FMA;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & avx) != avx) return 0;

    unsigned saved; // the registers that the system keeps when it switches between threads
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2) || (saved & 0x6) != 0x6)
        return 0;

    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    if ((b & avx512) != avx512 || (saved & 0xe0) != 0xe0) return 1;

    __get_cpuid_count(7, 1, &a, &b, &c, &d);
    return a & bit_AVX512BF16 ? 3 : 2;
}

EXPORT int made_by_amd(void) {
    unsigned a, b, c, d;
    return __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx;
}
#endif

#if !__STDC_HOSTED__
// Compilers call these two to copy and clear structs.
void *memcpy(void *to, const void *from, size_t n) {
    for (size_t i = 0; i < n; i++) ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int value, size_t n) {
    for (size_t i = 0; i < n; i++) ((volatile char *)to)[i] = (char)value;
    return to;
}

#ifdef _WIN32
int DllMainCRTStartup(void) { return true; }
#endif
#endif
