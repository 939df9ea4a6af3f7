/* The command: its arguments, and what its subcommands share. */
#ifndef UF_CLI_CLI_H
#define UF_CLI_CLI_H

#include <stdio.h>

#include "base/memory.h"
#include "formats/json.h"
#include "report/terminal.h"
#include "unflip_report.h"

/* Each option says which of these take it. */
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
    UF_BENCH = 1 << 9
} uf_command_bit;

typedef struct {
    uf_command_bit command;
    char **operands;
    size_t operand_count;

    unflip_campaign campaign; /* the data, protection and session options of every command */
    unflip_faults faults;
    unflip_report_options report;
    bool inject; /* a fault flag other than --seed was given */
    const char *output, *dtype, *device, *prompt_name, *non_finite, *replay;
    double budget;
    size_t batch;
    int gpu;
    bool json, quiet, help;
} uf_args;

typedef struct {
    const char *name;
    uf_command_bit bit;
    const char *operands, *summary, *details;
    size_t least_operands, most_operands;
    bool (*run)(uf_args *args, unflip_error *err);
} uf_command;

/* cli.c. `cluster` is NULL outside MPI; `threads` is the default of --threads, and `gpu` is the one that a
 * plain `--device cuda` means. */
bool uf_main(int argc, char **argv, const unflip_cluster *cluster, int threads, int gpu, unflip_error *err);
int uf_complain(const unflip_error *err); /* returns the exit status */

/* Downloads and opens the first operand, and turns --prompt into a prefix. */
unflip_model *uf_open_model(uf_args *args, const char *protect, unflip_error *err);

/* The same under --protect, calibrated if that needs bounds. */
unflip_model *uf_open_protected(uf_args *args, unflip_mode mode, unflip_error *err);

/* Takes the document, which is NULL if memory ran out. */
bool uf_print_json(json_t *json, unflip_error *err);

/* options.c */
bool uf_parse_args(const uf_command *command, int argc, char **argv, uf_args *args, unflip_error *err);
void uf_spell_flags(unflip_error *err);
void uf_print_options(FILE *file, uf_command_bit command);

/* progress.c: a bar on a terminal, a line now and then elsewhere; it cancels on Ctrl-C. */
unflip_progress uf_progress_start(bool quiet);
void uf_progress_clear(void);
void uf_catch_interrupts(void);

/* The subcommands. */
bool uf_run_inputs(uf_args *args, unflip_error *err);
bool uf_run_sites(uf_args *args, unflip_error *err);
bool uf_run_scan(uf_args *args, unflip_error *err);
bool uf_run_harden(uf_args *args, unflip_error *err);
bool uf_run_report(uf_args *args, unflip_error *err);
bool uf_run_bench(uf_args *args, unflip_error *err);

#endif
