#include "cli/cli.h"

int main(int argc, char **argv) {
    return uf_main(argc, argv, NULL);
}
