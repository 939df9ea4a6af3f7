#include "hub/hub.h"
#include "unflip_study.h"

char *unflip_download(const char *model, const unflip_progress *progress, unflip_error *err) {
    return uf_hub_resolve(model, progress, err);
}
