#include "kernels/types.h"

#include <strings.h>

#include "base/memory.h"
#include "base/words.h"

const char *const UF_TYPE_NAMES[UF_TYPES + 1] = {"f32", "bf16", "int8", "f16", "int4", "bf16", "f16", NULL};
const char *const UF_FIELD_NAMES[UF_FIELDS + 1] = {"sign", "exponent", "mantissa", NULL};

static const char *const DTYPE_NAMES[] = {"f32",      "bf16", "bf16-pure", "f16",
                                          "f16-pure", "int8", "int4",      NULL};
static const uf_dtype DTYPES[] = {{UF_F32},       {UF_BF16}, {UF_BF16, true}, {UF_F16},
                                  {UF_F16, true}, {UF_INT8}, {UF_INT4}};

const char *uf_dtype_name(uf_dtype dtype) {
    for (size_t i = 0; i < UF_COUNT(DTYPES); i++)
        if (DTYPES[i].type == dtype.type && DTYPES[i].pure == dtype.pure)
            return DTYPE_NAMES[i];
    return UF_TYPE_NAMES[dtype.type];
}

bool uf_dtype_named(const char *name, uf_dtype *dtype, unflip_error *err) {
    static const char *const spellings[][2] = {{"fp32", "f32"},
                                               {"float32", "f32"},
                                               {"float", "f32"},
                                               {"bfloat16", "bf16"},
                                               {"bfloat16-pure", "bf16-pure"},
                                               {"fp16", "f16"},
                                               {"float16", "f16"},
                                               {"half", "f16"},
                                               {"fp16-pure", "f16-pure"},
                                               {"float16-pure", "f16-pure"},
                                               {"i8", "int8"},
                                               {"qint8", "int8"},
                                               {"i4", "int4"}};
    const char *bare = strncasecmp(name, "torch.", 6) ? name : name + 6;
    for (size_t i = 0; i < UF_COUNT(spellings); i++)
        if (!strcasecmp(bare, spellings[i][0]))
            bare = spellings[i][1];
    const int choice = uf_choice("`dtype`", bare, DTYPE_NAMES, err);
    if (choice >= 0)
        *dtype = DTYPES[choice];
    return choice >= 0;
}
