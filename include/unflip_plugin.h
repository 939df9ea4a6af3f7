/* A plugin is a shared library with guards, a fault model or both. It links with nothing of unflip's:
 *
 *     static const unflip_guard ours = {.name = "ours", .version = "1", .check = check};
 *     UNFLIP_PLUGIN(.guards = &ours, .guard_count = 1);
 *
 *     cc -O2 -shared -fPIC ours.c -o ours.so
 *     unflip scan MODEL --data DATA --plugin ours.so --protect none,ours
 *
 * docs/plugins.md has whole examples. */
#ifndef UNFLIP_PLUGIN_H
#define UNFLIP_PLUGIN_H

#include "unflip_fault_model.h"
#include "unflip_guard.h"
#include "unflip_options.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It changes whenever a structure that plugins see does. */
#define UNFLIP_PLUGIN_ABI 1

typedef struct {
    int abi;
    const unflip_guard *guards;
    size_t guard_count;
    const unflip_fault_model *fault_model; /* or NULL */
} unflip_plugin;

/* A plugin defines this, with the macro below. */
extern UNFLIP_API const unflip_plugin unflip_plugin_contents;

#define UNFLIP_PLUGIN(...)                                                                                   \
    const unflip_plugin unflip_plugin_contents = {.abi = UNFLIP_PLUGIN_ABI, __VA_ARGS__}

/* Loads a plugin, which runs its code. It stays loaded until the process ends. */
UNFLIP_API const unflip_plugin *unflip_plugin_open(const char *path, unflip_error *err);

/* What the option "plugin" does once it has opened a file. The guards join those that `protect` may name,
 * and are its default. The fault model draws the faults, unless a list of them is given. What the plugin
 * points at must outlive the options. */
UNFLIP_API bool unflip_options_add_plugin(unflip_options *options, const unflip_plugin *plugin,
                                          unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
