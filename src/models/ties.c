/* Word tables that a translator's encoder, decoder and head share. */
#include "models/blocks.h"

const char *uf_shared_table(uf_scope s) {
    static const char *const NAMES[] = {"shared.weight", "encoder.embed_tokens.weight",
                                        "decoder.embed_tokens.weight", "lm_head.weight"};
    for (size_t i = 0; i < UF_COUNT(NAMES); i++)
        if (uf_has_tensor(s, NAMES[i]))
            return NAMES[i];
    return NAMES[0];
}

/* transformers leaves a table untied, whatever the config says, if it has values of its own. */
const char *uf_stack_table(uf_scope s) {
    const char *own = s.stack == UF_ENCODER ? "encoder.embed_tokens.weight" : "decoder.embed_tokens.weight";
    return uf_tensors_differ(s, uf_shared_table(s), own) ? own : uf_shared_table(s);
}
