#include "cli/cli.h"
#include "cli/json_memory.h"

int main(int argc, char **argv) {
    unflip_error err = {0};
    uf_guard_json_memory();
    return uf_main(argc, argv, NULL, 0, 0, &err) ? 0 : uf_complain(&err);
}
