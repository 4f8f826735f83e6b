#include "kernels.h"

#define QUOTE_(text) #text
#define QUOTE(text) QUOTE_(text)
#define KERNEL_ENTRY(result, name, arguments) PER_ISA(name),

const Kernels PER_ISA(table) = {QUOTE(ISA), KERNELS(KERNEL_ENTRY)};
