/* How the library checks a product, for a guard that does the same in another engine. */
#include "kernels/checksum.h"
#include "runtime/engine.h"
#include "unflip_study.h"

unflip_block_check unflip_model_block_check(const unflip_model *model) {
    static const float multipliers[UF_MAX_BLOCK] = {UF_CHECKSUM_MULTIPLIERS};
    return (unflip_block_check){
        .columns = model->loaded->graph.block, .multipliers = multipliers, .floor = UF_CHECKSUM_UNDERFLOW};
}

float unflip_block_tolerance(size_t depth, float squares) {
    return uf_checksum_tolerance(depth, squares);
}
