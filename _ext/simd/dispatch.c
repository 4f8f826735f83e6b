/* Chooses the table of kernels for this processor, so that one wheel is fast on new machines and runs on old ones.
 * Every Cython module gets its kernels from `cw_kernels`. Only x86-64 has more than the baseline. */
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

extern const Kernels cw_table_baseline;

#ifdef __x86_64__
#include <cpuid.h>

extern const Kernels cw_table_avx2, cw_table_avx512;

/* An instruction set is usable if the processor has it (cpuid says so) and the operating system saves its registers
 * between threads (xgetbv says so). They are asked directly, because __builtin_cpu_supports needs a run-time library
 * that clang-cl does not link. */
static const Kernels *best_table(void) {
    const unsigned needed = bit_FMA | bit_AVX | bit_OSXSAVE;
    const unsigned wide = bit_AVX512F | bit_AVX512DQ | bit_AVX512VL;
    const unsigned avx_state = 0x6, avx512_state = 0xe6; /* the bits of xgetbv for each set's registers */
    unsigned a, b, c, d, state;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed) return &cw_table_baseline;
    __asm__ volatile("xgetbv" : "=a"(state), "=d"(d) : "c"(0));
    if ((state & avx_state) != avx_state || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return &cw_table_baseline;
    return (b & wide) == wide && (state & avx512_state) == avx512_state ? &cw_table_avx512 : &cw_table_avx2;
}
#endif

/* Call with the GIL, which guards both the cache and the environment. */
const Kernels *cw_kernels(void) {
    const char *forced = getenv("CUEWISE_SIMD");
    if (forced && strcmp(forced, "baseline") == 0) return &cw_table_baseline;
#ifdef __x86_64__
    static const Kernels *best;
    if (!best) best = best_table();
    return best == &cw_table_avx512 && forced && strcmp(forced, "avx2") == 0 ? &cw_table_avx2 : best;
#else
    return &cw_table_baseline;
#endif
}
