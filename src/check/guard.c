#include "check/guard.h"

#include "base/system.h"

void uf_suspect_weights(uf_findings *findings, int op, size_t first, size_t count) {
    if (atomic_exchange(&findings->verdict, UF_RESTORE) != UF_RESTORE)
        findings->suspect =
            (uf_suspect){.known = true, .op = op, .first = first, .count = count, .core = uf_current_core()};
}
