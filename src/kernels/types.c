#include "kernels/types.h"

const char *const UF_TYPE_NAMES[UF_TYPES + 1] = {"f32", "bf16", "int8", NULL};
const char *const UF_FIELD_NAMES[UF_FIELDS + 1] = {"sign", "exponent", "mantissa", NULL};
