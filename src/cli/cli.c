/* Finds the subcommand, runs it, and turns its error into a message and an exit status. */
#include "cli/cli.h"

#include <signal.h>
#include <string.h>

#include "base/words.h"
#include "cli/json_memory.h"
#include "report/shell.h"

#define MINILM "sentence-transformers/all-MiniLM-L6-v2"

static const uf_command COMMANDS[] = {
    {"embed", UF_EMBED, "MODEL [FILE]", "embed texts or images",
     "FILE holds a text a line, or is a table; without it, standard input is read. Prints a JSON array a "
     "line,\n"
     "or writes a NumPy array with -o OUT.npy.\n\n"
     "  echo 'Bits flip.' | unflip embed " MINILM "\n"
     "  unflip embed " MINILM " texts.txt --sites attn.v --bits 30 --protect none -o struck.npy\n",
     1, 2, uf_run_inputs},
    {"classify", UF_CLASSIFY, "MODEL IMAGE... | FILE", "classify images or texts",
     "Prints a label and its probability for each input.\n\n"
     "  unflip classify google/vit-base-patch16-224 cat.jpg photos/\n"
     "  echo 'A fine film.' | unflip classify distilbert/distilbert-base-uncased-finetuned-sst-2-english\n",
     1, SIZE_MAX, uf_run_inputs},
    {"translate", UF_TRANSLATE, "MODEL [FILE]", "translate texts",
     "Prints a line for each text.\n\n"
     "  echo 'Good morning.' | unflip translate google-t5/t5-small --prefix 'translate English to French: ' "
     "--beams 4\n",
     1, 2, uf_run_inputs},
    {"generate", UF_GENERATE, "MODEL [FILE]", "continue texts with a language model",
     "Prints each text's continuation on one line, with line breaks as \\n; --json gives it exactly.\n\n"
     "  echo 'Cosmic rays are' | unflip generate HuggingFaceTB/SmolLM2-135M-Instruct --max-new-tokens 20\n",
     1, 2, uf_run_inputs},
    {"sites", UF_SITES, "MODEL", "list the tensors that faults can strike",
     "Shows each site's shape, its weights, and its shares of memory and compute, for inputs as long as "
     "those of\n"
     "--data, or of 32 tokens.\n\n"
     "  unflip sites " MINILM "\n",
     1, 1, uf_run_sites},
    {"eval", UF_EVAL, "MODEL --data PATH", "score a model on a task, with faults or without",
     "Injects nothing unless a fault option other than --seed is given.\n\n"
     "  unflip eval " MINILM " --task sts --data pairs.jsonl\n"
     "  unflip eval " MINILM " --data texts.txt --rate 1e-5 --protect repair\n",
     1, 1, uf_run_scan},
    {"scan", UF_SCAN, "MODEL --data PATH", "find which sites and bits hurt most",
     "Runs eval over a grid of cells. Lists given to --target, --rate, --flips and --protect are axes too.\n"
     "With -o RUN.db it keeps every run, and the same command resumes.\n\n"
     "  unflip scan " MINILM " --data texts.txt --by role,bit --protect none,repair\n"
     "  unflip scan " MINILM " --task sts --data pairs.jsonl \\\n"
     "      --sites attention --bits 23-29 --by role,layer,head,bit --margin 1 -o run.db\n",
     1, 1, uf_run_scan},
    {"harden", UF_HARDEN, "MODEL --data PATH -o PLAN.json", "choose where to put a protection",
     "Adds the role that recovers most, round by round, and writes a plan for --protect.\n\n"
     "  unflip harden " MINILM " --task sts --data pairs.jsonl --calibrate texts.txt \\\n"
     "      --sites linear --rate 1e-4 --method drop -o plan.json\n",
     1, 1, uf_run_harden},
    {"report", UF_REPORT, "RUN.db... [PLAN.json...]", "turn campaigns into a page, a table or a figure",
     "Prints the findings; -o writes an .html, .csv, .json or .svg file too. It needs no model or data.\n\n"
     "  unflip report run.db plan.json -o report.html\n"
     "  unflip report run.db --over layer,head -o table.csv\n"
     "  unflip report run.db --figure curve:rate,protect -o rates.svg\n"
     "  unflip report run.db --fit-per-mbit 20 --inference-rate 30 --mission 8000h --scrub 10s \\\n"
     "      --require 'coverage>=99,fit<=10'\n",
     1, SIZE_MAX, uf_run_report},
    {"bench", UF_BENCH, "MODEL", "time a model, unprotected and protected",
     "Times the first 64 inputs of --data, or short and long ones of its own, singly and in batches. A time "
     "is\n"
     "the fastest of at least three passes, tokenizing included. A model that writes stops at 32 tokens.\n\n"
     "  unflip bench " MINILM "\n"
     "  unflip bench " MINILM " --data texts.txt --batch 8 --protect twice --threads 1\n",
     1, 1, uf_run_bench},
};

static void print_help(FILE *file, const uf_command *command) {
    if (command) {
        fprintf(file, "usage: unflip %s %s [options]\n\n%s\noptions:\n", command->name, command->operands,
                command->details);
        uf_print_options(file, command->bit);
        return;
    }
    fputs("unflip measures which bit flips hurt a transformer, and runs it protected.\n\n"
          "usage: unflip COMMAND MODEL [options]\n\n",
          file);
    for (size_t i = 0; i < UF_COUNT(COMMANDS); i++)
        fprintf(file, "  %-10s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs("\nMODEL is a Hugging Face name or a folder. `unflip COMMAND --help` has options and examples.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage, 3 an unrepaired fault or a missed --require.\n",
          file);
}

unflip_model *uf_open_model(uf_args *args, const char *protect, unflip_error *err) {
    char *folder = unflip_download(args->operands[0], &args->campaign.progress, err);
    char gpu[32];
    snprintf(gpu, sizeof gpu, "cuda:%d", args->gpu);
    const unflip_model_options options = {protect,
                                          args->campaign.guard_sites,
                                          args->dtype,
                                          getenv("UNFLIP_ISA"),
                                          args->campaign.session.threads,
                                          args->device && !strcasecmp(args->device, "cuda") ? gpu
                                                                                            : args->device};
    unflip_model *model = folder ? unflip_model_open(folder, &options, err) : NULL;
    unflip_free(folder);
    uf_progress_clear();
    if (model && args->prompt_name &&
        !(args->campaign.prefix = unflip_model_prompt(model, args->prompt_name))) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "--prompt: config_sentence_transformers.json has no prompt \"%s\"",
                args->prompt_name);
        unflip_model_close(model);
        return NULL;
    }
    return model;
}

unflip_model *uf_open_protected(uf_args *args, unflip_mode mode, unflip_error *err) {
    const bool calibrated = args->campaign.calibrate != NULL;
    args->campaign.faults = args->inject ? &args->faults : NULL;
    unflip_model *model = uf_open_model(args, calibrated ? "none" : args->campaign.protect, err);
    if (model && calibrated && !unflip_calibrate(model, mode, &args->campaign, err)) {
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
    const bool store = args->command & (UF_EVAL | UF_SCAN);
    const char *output = store ? NULL : args->output;
    unflip_campaign campaign = args->campaign;
    campaign.faults = &args->faults;
    campaign.store = store ? args->output : NULL;
    return unflip_check_outputs(&campaign, output, (const char *const *)args->operands, args->operand_count,
                                err) &&
           unflip_check_outputs(&campaign, output, (const char *const[]){"/dev/stdin"}, 1, err);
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
    if (!(command->bit & (UF_EVAL | UF_SCAN)))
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
    const unflip_cluster *cluster = args->campaign.cluster;
    const bool speaks = !cluster || !cluster->rank;
    if (args->help) {
        if (speaks)
            print_help(stdout, command);
        return true;
    }
    if (args->operand_count < command->least_operands || args->operand_count > command->most_operands)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "usage: unflip %s %s [options]", command->name,
                       command->operands);
    args->campaign.model_name = args->operands[0];
    args->campaign.progress = uf_progress_start(args->quiet || !speaks);
    const bool ok = check_launch(command, cluster, err) && (!speaks || check_outputs(args, err)) &&
                    command->run(args, err);
    uf_progress_clear();
    return ok;
}

static bool parse_and_run(const uf_command *command, int argc, char **argv, uf_args *args,
                          unflip_error *err) {
    uf_bytes line = {0};
    bool ok = quote_command(argc, argv, &line, err); /* before getopt reorders it */
    args->campaign.command = line.items;
    ok = ok && uf_parse_args(command, argc - 1, argv + 1, args, err) && run(command, args, err);
    free(line.items);
    return ok;
}

static bool dispatch(int argc, char **argv, uf_args *args, unflip_error *err) {
    const char *word = argc > 1 ? argv[1] : "";
    uf_nearest nearest = {word};
    for (size_t i = 0; i < UF_COUNT(COMMANDS); i++) {
        if (!strcmp(word, COMMANDS[i].name))
            return parse_and_run(&COMMANDS[i], argc, argv, args, err);
        uf_consider(&nearest, COMMANDS[i].name);
    }
    if (args->campaign.cluster && args->campaign.cluster->rank)
        return true;
    if (argc < 2) {
        print_help(stderr, NULL);
        return uf_fail(err, UNFLIP_ERROR_USAGE, "a command is needed");
    }
    if (!strcmp(word, "--version"))
        puts("unflip " UNFLIP_VERSION);
    else if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"))
        print_help(stdout, NULL);
    else
        return uf_fail(err, UNFLIP_ERROR_USAGE, "there is no command \"%s\"; did you mean %s?", word,
                       nearest.best);
    return true;
}

bool uf_main(int argc, char **argv, const unflip_cluster *cluster, int threads, int gpu, unflip_error *err) {
    uf_args args = {.campaign = {.session.threads = threads, .cluster = cluster}, .gpu = gpu};
    uf_guard_json_memory();
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error, as a full disk is */
    if (!dispatch(argc, argv, &args, err)) {
        uf_spell_flags(err);
        return false;
    }
    return (!fflush(stdout) && !ferror(stdout)) || uf_fail_errno(err, "standard output");
}

int uf_complain(const unflip_error *err) {
    fputs("unflip: ", stderr);
    uf_put_text(stderr, err->message);
    fputc('\n', stderr);
    return err->code == UNFLIP_ERROR_USAGE ? 2 : err->code == UNFLIP_ERROR_FAULT ? 3 : 1;
}
