#include <stdlib.h>
#include <string.h>

#include "kernels.h"

extern const Kernels cw_table_baseline;

#ifdef __x86_64__
#include <cpuid.h>

extern const Kernels cw_table_avx2;

/* Asked directly, because __builtin_cpu_supports needs a run-time library that clang-cl does not link. */
static int has_avx2_and_fma(void) {
    const unsigned needed = bit_FMA | bit_AVX | bit_OSXSAVE, sse_and_avx_state = 6;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & sse_and_avx_state) != sse_and_avx_state) return 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}
#endif

/* Call with the GIL, which guards both the cache and the environment. */
const Kernels *cw_kernels(void) {
    const char *forced = getenv("CUEWISE_SIMD");
    if (forced && strcmp(forced, "baseline") == 0) return &cw_table_baseline;
#ifdef __x86_64__
    static int avx2 = -1;
    if (avx2 < 0) avx2 = has_avx2_and_fma();
    if (avx2) return &cw_table_avx2;
#endif
    return &cw_table_baseline;
}
