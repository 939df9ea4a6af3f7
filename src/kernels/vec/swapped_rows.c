/* The row kernels once more, on other lanes. */
#define UF_SWAPS_LANES
#include "kernels/vec/outliers.c" // NOLINT(bugprone-suspicious-include)
#include "kernels/vec/rows.c"     // NOLINT(bugprone-suspicious-include)
