/* The f32 product once more, on other lanes. Narrow products have checksums, and no second computation. */
#define UF_SWAPS_LANES
#include "kernels/vec/product_f32.c" // NOLINT(bugprone-suspicious-include)
#include "kernels/vec/walk.c"        // NOLINT(bugprone-suspicious-include)
