/* The input is a charsmap. */
#include "text/charsmap.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uf_span text = uf_span_of(" a\x01\x02  b\r\ne\u0301 \uFB01\U0001F600 ");
    uf_charsmap map = {0};
    uf_bytes out = {0};
    unflip_error err;
    if (uf_charsmap_read(&map, (uf_span){(const char *)data, size}, &err) &&
        uf_charsmap_apply(&map, text, &out, &err) && uf_charsmap_apply_spm(&map, text, &out, &err) &&
        uf_valid_prefix(uf_span_in(&out)) < out.count)
        abort();
    free(out.items);
    uf_charsmap_free(&map);
    return 0;
}
