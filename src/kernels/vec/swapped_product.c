/* The f32 product once more, on other lanes. */
#define UF_SWAPS_LANES
#include "kernels/vec/product.c" // NOLINT(bugprone-suspicious-include)
