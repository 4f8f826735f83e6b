/* One instruction set's table of kernels, such as cw_table_avx2: its name, and then the address of each function that
 * KERNELS lists. dispatch.c chooses among these tables. */
#include "kernels.h"

/* QUOTE(ISA) is "avx2", for example. It has two levels so that ISA is expanded before it is quoted. */
#define QUOTE_(text) #text
#define QUOTE(text) QUOTE_(text)
#define KERNEL_ENTRY(result, name, arguments) PER_ISA(name),

const Kernels PER_ISA(table) = {QUOTE(ISA), KERNELS(KERNEL_ENTRY)};
