/* dladdr knows only exported functions, so the others are looked up in the file's own table of symbols. */
#include "stress/symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

static bool holds(const uf_bytes *file, size_t offset, size_t size) {
    return offset <= file->count && size <= file->count - offset;
}

static const char *function_at(const uf_bytes *file, uintptr_t address) {
    const ElfW(Ehdr) *header = (const void *)file->items;
    if (!holds(file, 0, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        !holds(file, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr))))
        return NULL;
    const ElfW(Shdr) *sections = (const void *)(file->items + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) ||
            table->sh_link >= header->e_shnum || !holds(file, table->sh_offset, table->sh_size))
            continue;
        const ElfW(Sym) *symbols = (const void *)(file->items + table->sh_offset);
        for (const ElfW(Sym) *symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbols;
             symbol++) {
            const size_t name = sections[table->sh_link].sh_offset + symbol->st_name;
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && address - symbol->st_value < symbol->st_size &&
                holds(file, name, 1))
                return file->items + name;
        }
    }
    return NULL;
}

uf_code_place uf_code_place_of(uintptr_t instruction) {
    enum { MOST_FILE_BYTES = 1 << 28 };
    uf_code_place place = {.function = "", .address = ""};
    Dl_info info;
    struct link_map *object;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (!dladdr1((void *)instruction, &info, (void **)&object, RTLD_DL_LINKMAP))
        return place;
    const uintptr_t address = instruction - object->l_addr;
    const char *slash = strrchr(info.dli_fname, '/'),
               *path = *object->l_name ? object->l_name : "/proc/self/exe";
    snprintf(place.address, sizeof place.address, "%.70s+%#zx", slash ? slash + 1 : info.dli_fname,
             (size_t)address);
    uf_bytes file = {0};
    const char *function =
        uf_read_regular_file(path, MOST_FILE_BYTES, &file, NULL) ? function_at(&file, address) : NULL;
    snprintf(place.function, sizeof place.function, "%s", function ? function : "");
    free(file.items);
    return place;
}
