/* Loads plugins, and adds what they hold to the options. */
#include "unflip_plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/words.h"
#include "guard/custom.h"
#include "options/options.h"

static const unflip_plugin *contents_of(void *library, const char *path, unflip_error *err) {
    const unflip_plugin *plugin = dlsym(library, "unflip_plugin_contents");
    if (!plugin)
        uf_set_error(err, UNFLIP_ERROR_FORMAT, "%s: not a plugin, since its source lacks UNFLIP_PLUGIN(...)",
                     path);
    else if (plugin->abi != UNFLIP_PLUGIN_ABI)
        uf_set_error(
            err, UNFLIP_ERROR_UNSUPPORTED,
            "%s: the plugin has ABI %d and this unflip has %d; compile it with this unflip's headers", path,
            plugin->abi, UNFLIP_PLUGIN_ABI);
    else if (!plugin->guard_count && !plugin->fault_model)
        uf_set_error(err, UNFLIP_ERROR_FORMAT, "%s: the plugin has a guard_count of 0, and no fault_model",
                     path);
    else
        return plugin;
    return NULL;
}

static void *open_library(const char *path, int flags) {
    /* Given a bare name, dlopen would search the system's folders and not this one. */
    char here[sizeof "./" + PATH_MAX];
    snprintf(here, sizeof here, "./%s", path);
    return dlopen(strchr(path, '/') ? path : here, RTLD_NOW | RTLD_LOCAL | flags);
}

bool uf_is_loaded_library(const char *path) {
    void *library = open_library(path, RTLD_NOLOAD);
    return library && !dlclose(library);
}

const unflip_plugin *unflip_plugin_open(const char *path, unflip_error *err) {
    void *library = open_library(path, RTLD_NODELETE);
    if (!library) {
        uf_set_error(err, UNFLIP_ERROR_IO, "`plugin`: %s", dlerror()); /* which names the file */
        return NULL;
    }
    const unflip_plugin *plugin = contents_of(library, path, err);
    dlclose(library);
    return plugin;
}

static bool add_guard(unflip_options *options, const unflip_guard *guard, unflip_error *err) {
    unflip_campaign *c = &options->campaign;
    unflip_guard *all = uf_arena_alloc(&options->texts, (c->guard_count + 1) * sizeof *all, err);
    if (!all)
        return false;
    for (size_t i = 0; i <= c->guard_count; i++)
        all[i] = i < c->guard_count ? c->guards[i] : *guard;
    if (!uf_check_guards(all, c->guard_count + 1, err))
        return false;
    c->guards = options->model.guards = all;
    options->model.guard_count = ++c->guard_count;
    if (c->protect != options->guard_names) /* it was given */
        return true;
    char *names = uf_format(err, "%s%s%s", c->protect ? c->protect : "", c->protect ? "," : "", guard->name);
    c->protect = options->guard_names =
        names ? uf_arena_text(&options->texts, names, strlen(names), err) : NULL;
    free(names);
    return c->protect != NULL;
}

bool unflip_options_add_plugin(unflip_options *options, const unflip_plugin *plugin, unflip_error *err) {
    if (plugin->guard_count && !plugin->guards)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the plugin has a guard_count, but no guards");
    for (size_t i = 0; i < plugin->guard_count; i++)
        if (!add_guard(options, &plugin->guards[i], err))
            return false;
    if (!plugin->fault_model)
        return true;
    if (options->fault_model && options->fault_model != plugin->fault_model)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "this is a second fault model, and a run takes only one");
    options->fault_model = plugin->fault_model;
    options->inject = true;
    uf_options_settle(options);
    return true;
}

bool uf_load_plugins(unflip_options *options, const char *paths, unflip_error *err) {
    for (uf_words words = {.rest = paths}; uf_next_word(&words);) {
        const unflip_plugin *plugin = unflip_plugin_open(words.word, err);
        if (!plugin)
            return false;
        if (!unflip_options_add_plugin(options, plugin, err))
            return uf_fail_at(err, "%s", words.word);
    }
    return true;
}
