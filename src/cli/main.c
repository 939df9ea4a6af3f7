#include "cli/cli.h"

int main(int argc, char **argv) {
    unflip_error err = {0};
    return uf_main(argc, argv, NULL, 0, 0, &err) ? 0 : uf_print_error(&err);
}
