/* Finds the subcommand, runs it, and turns its error into a message and an exit status. */
#include "cli/cli.h"

#include <signal.h>
#include <string.h>

#include "base/words.h"
#include "cli/json_memory.h"
#include "formats/hub_cache.h"
#include "report/shell.h"

char *uf_download_model(const uf_args *args, unflip_error *err) {
    const unflip_progress progress = uf_hub_flag("HF_HUB_DISABLE_PROGRESS_BARS", NULL)
                                         ? uf_progress_hidden()
                                         : args->options.campaign.progress;
    return unflip_download(args->operands[0], &progress, err);
}

unflip_model *uf_open_model(uf_args *args, const char *protect, unflip_error *err) {
    char *folder = uf_download_model(args, err);
    char gpu[32];
    snprintf(gpu, sizeof gpu, "cuda:%d", args->gpu);
    unflip_model_options options = *unflip_options_model(&args->options);
    options.protect = protect;
    options.isa = getenv("UNFLIP_ISA");
    if (options.device && !strcasecmp(options.device, "cuda"))
        options.device = gpu;
    unflip_model *model = folder ? unflip_model_open(folder, &options, err) : NULL;
    unflip_free(folder);
    uf_progress_clear();
    if (model && args->options.prompt &&
        !(args->options.campaign.prefix = unflip_model_prompt(model, args->options.prompt))) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "--prompt: config_sentence_transformers.json has no prompt \"%s\"",
                args->options.prompt);
        unflip_model_close(model);
        return NULL;
    }
    return model;
}

unflip_mode uf_forward_mode(const unflip_model *model) {
    const unflip_model_info info = unflip_model_describe(model);
    return info.usual_mode == UNFLIP_WRITE && info.can[UNFLIP_SCORE] ? UNFLIP_SCORE : info.usual_mode;
}

unflip_model *uf_open_protected(uf_args *args, unflip_mode mode, unflip_error *err) {
    const bool calibrated = args->options.campaign.calibrate != NULL;
    unflip_model *model = uf_open_model(args, calibrated ? "none" : args->options.campaign.protect, err);
    if (model && args->command->id == UF_FORWARD)
        mode = uf_forward_mode(model);
    if (model && calibrated && !unflip_calibrate(model, mode, &args->options.campaign, err)) {
        unflip_model_close(model);
        return NULL;
    }
    return model;
}

bool uf_print_json(json_t *json, unflip_error *err) {
    char *text = uf_json_dump(json, err);
    const bool ok = text != NULL;
    if (ok)
        puts(text);
    free(text);
    json_decref(json);
    return ok;
}

static bool check_outputs(const uf_args *args, unflip_error *err) {
    const char *output = args->options.output;
    const unflip_campaign *campaign = &args->options.campaign;
    return unflip_check_outputs(campaign, output, (const char *const *)args->operands, args->operand_count,
                                err) &&
           unflip_check_outputs(campaign, output, (const char *const[]){"/dev/stdin"}, 1, err);
}

static bool quote_command(int argc, char **argv, uf_bytes *line, unflip_error *err) {
    bool ok = uf_append_word(line, "unflip", err);
    for (int i = 1; ok && i < argc; i++)
        ok = uf_append_word(line, argv[i], err);
    return ok;
}

/* Without MPI every rank would run the whole scan on its own. */
static bool check_launch(const uf_command *command, const unflip_cluster *cluster, unflip_error *err) {
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    if (!(command->id & (UF_EVAL | UF_SCAN)))
        return !cluster || uf_fail(err, UNFLIP_ERROR_USAGE, "only eval and scan run under MPI");
    for (size_t i = 0; i < UF_COUNT(sizes); i++) {
        const char *size = getenv(sizes[i]);
        if (!size || strtol(size, NULL, 10) <= 1 || (cluster && cluster->size > 1))
            continue;
        return cluster ? uf_fail(err, UNFLIP_ERROR_USAGE,
                                 "%s is %s, but MPI sees one rank: try srun --mpi=pmix, or this MPI's mpirun",
                                 sizes[i], size)
                       : uf_fail(err, UNFLIP_ERROR_USAGE,
                                 "started as one of %s ranks: use unflip-mpi to share the work, or unset %s "
                                 "if each rank has its own",
                                 size, sizes[i]);
    }
    return true;
}

static bool run(const uf_command *command, uf_args *args, unflip_error *err) {
    const unflip_cluster *cluster = args->options.campaign.cluster;
    const bool is_first_rank = !cluster || !cluster->rank;
    if (args->options.help) {
        if (is_first_rank)
            uf_print_help(stdout, command);
        return true;
    }
    if (args->operand_count < command->least_operands || args->operand_count > command->most_operands)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "usage: unflip %s %s [options]", command->name,
                       command->operands);
    if (command->id == UF_STRESS && !args->options.campaign.into) /* which also tells its output's kind */
        args->options.campaign.into = "vectors,data,integers,heap";
    args->options.campaign.model_name = args->operands[0];
    args->options.campaign.progress = uf_progress_start(args->options.quiet || !is_first_rank);
    const bool ok = check_launch(command, cluster, err) && (!is_first_rank || check_outputs(args, err)) &&
                    command->run(args, err);
    uf_progress_clear();
    return ok;
}

static bool parse_and_run(const uf_command *command, int argc, char **argv, uf_args *args,
                          unflip_error *err) {
    uf_bytes line = {0};
    args->command = command;
    bool ok = quote_command(argc, argv, &line, err); /* before getopt reorders it */
    args->options.campaign.command = line.items;
    ok = ok && uf_parse_flags(argc - 1, argv + 1, args, err) && run(command, args, err);
    if (!ok)
        uf_name_flags(command, argc, argv, err);
    uf_arena_free(&args->options.texts);
    free(line.items);
    return ok;
}

static bool dispatch(int argc, char **argv, uf_args *args, unflip_error *err) {
    const char *word = argc > 1 ? argv[1] : "";
    uf_nearest nearest = {.word = word};
    for (const uf_command *command = UF_COMMANDS; command->name; command++) {
        if (!strcmp(word, command->name))
            return parse_and_run(command, argc, argv, args, err);
        uf_nearest_offer(&nearest, command->name);
    }
    if (args->options.campaign.cluster && args->options.campaign.cluster->rank)
        return true;
    if (argc < 2) {
        uf_print_help(stderr, NULL);
        return uf_fail(err, UNFLIP_ERROR_USAGE, "a command is needed");
    }
    if (!strcmp(word, "--version"))
        puts("unflip " UNFLIP_VERSION);
    else if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"))
        uf_print_help(stdout, NULL);
    else
        return uf_fail(err, UNFLIP_ERROR_USAGE, "there is no command \"%s\"; did you mean %s?", word,
                       nearest.best);
    return true;
}

bool uf_main(int argc, char **argv, const unflip_cluster *cluster, int threads, int gpu, unflip_error *err) {
    uf_args args = {.options.campaign = {.session.threads = threads, .cluster = cluster}, .gpu = gpu};
    uf_guard_json_memory();
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error, as a full disk is */
    return dispatch(argc, argv, &args, err) &&
           ((!fflush(stdout) && !ferror(stdout)) || uf_fail_errno(err, "standard output"));
}

int uf_print_error(const unflip_error *err) {
    fputs("unflip: ", stderr);
    uf_put_text(stderr, err->message);
    fputc('\n', stderr);
    return err->code == UNFLIP_ERROR_USAGE ? 2 : err->code == UNFLIP_ERROR_FAULT ? 3 : 1;
}
