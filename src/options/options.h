/* The table of options, and the structure that its rows fill in. To add an option, add its field to one of
 * the structures below and its row to table.c. The command, its help and Python then have it. */
#ifndef UF_OPTIONS_OPTIONS_H
#define UF_OPTIONS_OPTIONS_H

#include "base/memory.h"
#include "unflip_options.h"

struct unflip_options {
    unflip_model_options model;
    unflip_campaign campaign; /* holds the data, protection and session options of every command */
    unflip_faults faults;
    unflip_report_options report;
    bool inject; /* a fault option other than the seed was set */
    const char *output, *prompt;
    double budget;

    /* From plugins. */
    const char *plugin;      /* the last files given */
    const char *guard_names; /* the default of `protect` */
    const struct unflip_fault_model *fault_model;

    /* The command's own. */
    const char *replay, *input;
    size_t batch;
    bool json, quiet, help, verify, mend;

    uf_arena texts;
};

/* The C type of an option's field. */
typedef enum {
    UF_FIELD_BOOL,
    UF_FIELD_TEXT,
    UF_FIELD_INT,
    UF_FIELD_SIZE,
    UF_FIELD_UINT64,
    UF_FIELD_DOUBLE
} uf_field_type;

typedef struct {
    unflip_option about;
    size_t offset;              /* in unflip_options */
    double most;                /* of a number */
    const char *const *choices; /* of a text that is stored as a bool: the words for false and for true */
    uf_field_type field_type;
    bool injects; /* setting it asks for faults */
    bool once;    /* a second value is refused, since it would silently replace the first */
} uf_option;

extern const uf_option UF_OPTIONS[];
extern const size_t UF_OPTION_COUNT;

bool uf_option_set(unflip_options *options, const uf_option *option, const char *value, unflip_error *err);

/* Sets the fields that follow from others. */
void uf_options_settle(unflip_options *options);

/* plugins.c */
bool uf_load_plugins(unflip_options *options, const char *paths, unflip_error *err);
bool uf_is_loaded_library(const char *path);

#endif
