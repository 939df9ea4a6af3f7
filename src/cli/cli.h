/* The command: its arguments, and what its subcommands share. */
#ifndef UF_CLI_CLI_H
#define UF_CLI_CLI_H

#include <stdio.h>

#include "base/memory.h"
#include "formats/json.h"
#include "options/options.h"
#include "report/terminal.h"

/* One bit each, so that a set of commands is a mask. */
typedef enum {
    UF_EMBED = 1 << 0,
    UF_CLASSIFY = 1 << 1,
    UF_TRANSLATE = 1 << 2,
    UF_GENERATE = 1 << 3,
    UF_SITES = 1 << 4,
    UF_EVAL = 1 << 5,
    UF_SCAN = 1 << 6,
    UF_HARDEN = 1 << 7,
    UF_REPORT = 1 << 8,
    UF_BENCH = 1 << 9,
    UF_FORWARD = 1 << 10,
    UF_STRESS = 1 << 11,
    UF_TRACE = 1 << 12,
    UF_PACK = 1 << 13
} uf_command_id;

typedef struct uf_command uf_command;

typedef struct {
    const uf_command *command;
    char **operands;
    size_t operand_count;
    unflip_options options;
    int gpu; /* the one that a plain `--device cuda` means */
} uf_args;

struct uf_command {
    const char *name;
    uf_command_id id;
    const char *operands, *summary, *details; /* for the help */
    size_t least_operands, most_operands;
    bool (*run)(uf_args *args, unflip_error *err);
};

/* cli.c. `cluster` is NULL outside MPI; `threads` is the default of --threads, and `gpu` is the one that a
 * plain `--device cuda` means. */
bool uf_main(int argc, char **argv, const unflip_cluster *cluster, int threads, int gpu, unflip_error *err);
int uf_print_error(const unflip_error *err); /* returns the exit status */

/* The folder of the first operand; release it with unflip_free. */
char *uf_download_model(const uf_args *args, unflip_error *err);

/* Downloads and opens the first operand, and turns --prompt into a prefix. */
unflip_model *uf_open_model(uf_args *args, const char *protect, unflip_error *err);

/* A head's logits, a language model's, or else the embedding. */
unflip_mode uf_forward_mode(const unflip_model *model);

/* Opens the model under --protect, calibrated if that needs bounds. */
unflip_model *uf_open_protected(uf_args *args, unflip_mode mode, unflip_error *err);

/* Takes the document, which is NULL if memory ran out. */
bool uf_print_json(json_t *json, unflip_error *err);

/* commands.c. The list ends with a command that has no name. */
extern const uf_command UF_COMMANDS[];
void uf_print_help(FILE *file, const uf_command *command); /* NULL for the list of commands */

/* flags.c */
bool uf_parse_flags(int argc, char **argv, uf_args *args, unflip_error *err);
void uf_print_flags(FILE *file, const uf_command *command);

/* Rewrites `max_length` in a library message as --max-length. Text in double quotes, and copies of the
 * arguments, are the user's and stay as they are. */
void uf_name_flags(const uf_command *command, int argc, char **argv, unflip_error *err);

/* progress.c: a bar on a terminal, a line now and then elsewhere; it cancels on Ctrl-C. */
unflip_progress uf_progress_start(bool quiet);
unflip_progress uf_progress_hidden(void); /* shows nothing, and still cancels */
void uf_progress_clear(void);
void uf_catch_interrupts(void);

/* The subcommands. */
bool uf_run_inputs(uf_args *args, unflip_error *err);
bool uf_run_sites(uf_args *args, unflip_error *err);
bool uf_run_scan(uf_args *args, unflip_error *err);
bool uf_run_harden(uf_args *args, unflip_error *err);
bool uf_run_pack(uf_args *args, unflip_error *err);
bool uf_run_stress(uf_args *args, unflip_error *err);
bool uf_run_trace(uf_args *args, unflip_error *err);
bool uf_run_report(uf_args *args, unflip_error *err);
bool uf_run_bench(uf_args *args, unflip_error *err);

#endif
