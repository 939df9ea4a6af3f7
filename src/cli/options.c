/* Every option, once: its name, who takes it, where it goes and its help. */
#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "base/words.h"
#include "cli/cli.h"

enum {
    RUNS = UF_EMBED | UF_CLASSIFY | UF_TRANSLATE | UF_GENERATE,
    STUDIES = UF_EVAL | UF_SCAN | UF_HARDEN,
    STRIKES = RUNS | STUDIES,
    MODELS = STRIKES | UF_SITES | UF_BENCH,
    WRITES = UF_TRANSLATE | UF_GENERATE | STUDIES | UF_BENCH,
    ALL = MODELS | UF_REPORT
};

/* ONCE is a text that a second one must not silently replace. */
typedef enum { SWITCH, TEXT, ONCE, INT, SIZE, SEED, REAL } value_type;

typedef struct {
    const char *name, *value;
    unsigned commands;
    value_type type;
    size_t offset;
    const char *help;
    double most; /* of a real */
} option;

#define AT(field) offsetof(uf_args, field)

// clang-format off
static const option OPTIONS[] = {
    {"task", "TASK", STUDIES, TEXT, AT(campaign.task), "fidelity (the default; needs no labels), sts, pairs, classification,\nretrieval, images, translation or perplexity"},
    {"data", "PATH", STUDIES | UF_SITES | UF_BENCH, TEXT, AT(campaign.data), "a data set's file or folder"},
    {"columns", "A,B,...", MODELS, TEXT, AT(campaign.columns), "a table's columns, in the task's order"},
    {"limit", "N", MODELS, SIZE, AT(campaign.limit), "only the first N rows"},
    {"sample", "N", MODELS, SIZE, AT(campaign.sample), "only N rows, at random"},
    {"shots", "N", STUDIES, INT, AT(campaign.shots), "classification: training rows a label (8)"},
    {"strike-train", NULL, STUDIES, SWITCH, AT(campaign.strike_train), "classification: strike the training inputs too"},
    {"non-finite", "RULE", STUDIES, TEXT, AT(non_finite), "score non-finite logits as wrong (the default), or by argmax"},
    {"prefix", "TEXT", MODELS, TEXT, AT(campaign.prefix), "put before every text, as \"translate English to French: \""},
    {"query-prefix", "TEXT", STUDIES, TEXT, AT(campaign.query_prefix), "retrieval and reranking: put before every query"},
    {"document-prefix", "TEXT", STUDIES, TEXT, AT(campaign.document_prefix), "retrieval and reranking: put before every document"},
    {"quoting", "RULE", MODELS, TEXT, AT(campaign.quoting), "whether a table's quotation marks enclose fields"},
    {"judge", "WHAT", STUDIES, TEXT, AT(campaign.judge), "what counts as harm (set by the model's head)"},
    {"prompt", "NAME", UF_EMBED | STUDIES, TEXT, AT(prompt_name), "put the model's prompt of this name before every text"},
    {"beams", "N", WRITES, INT, AT(campaign.session.beams), "beams in the search; 1 is greedy (the checkpoint's)"},
    {"max-length", "N", WRITES, SIZE, AT(campaign.session.max_length), "tokens at most, counting the prompt or the start token"},
    {"max-new-tokens", "N", WRITES, SIZE, AT(campaign.session.max_new_tokens), "tokens at most, not counting them"},

    {"sites", "LIST", STRIKES, TEXT, AT(faults.sites), "roles (attn.v), groups (linear, attention, all), names or globs (all)"},
    {"target", "WHAT", STRIKES, TEXT, AT(faults.target), "activations (the default) or weights"},
    {"layers", "LIST", STRIKES, TEXT, AT(faults.layers), "only these layers, as 0,3-5"},
    {"heads", "LIST", STRIKES, TEXT, AT(faults.heads), "only these heads"},
    {"bits", "LIST", STRIKES, TEXT, AT(faults.bits), "only these bits, 0 being the lowest; or sign, exponent, mantissa"},
    {"count", "N", STRIKES, SIZE, AT(faults.count), "faults an input, or a trial of weights (1)"},
    {"rate", "P", STRIKES, TEXT, AT(faults.rate), "strike each value (not each bit) with probability P"},
    {"flips", "N", STRIKES, TEXT, AT(faults.flips), "distinct bits flipped in a struck value (1)"},
    {"shape", "SHAPE", STRIKES, TEXT, AT(faults.shape), "value (the default), row, or burst:N adjacent bits"},
    {"kind", "KIND", STRIKES, TEXT, AT(faults.kind), "flip (the default), stuck0 or stuck1"},
    {"strike", "WHEN", STRIKES, TEXT, AT(faults.strike), "compute (the default), or memory: at rest, after the check"},
    {"trials", "N", STRIKES, SIZE, AT(faults.trials), "repeats with new draws (1; weights 100)"},
    {"seed", "N", MODELS, SEED, AT(faults.seed), "of the draws and of --sample (0)"},
    {"faults", "FILE", STRIKES, TEXT, AT(faults.list), "replay a list of faults"},
    {"log-faults", "FILE", RUNS | UF_EVAL | UF_SCAN, TEXT, AT(faults.log), "write the faults that landed, with their old and new bits"},

    {"protect", "P", RUNS | UF_EVAL | UF_SCAN | UF_BENCH, TEXT, AT(campaign.protect), "none, finite, twice, clamp, drop, range, repair, or a plan file\n(none in eval and scan, which take a list; repair elsewhere)"},
    {"method", "M", UF_HARDEN, TEXT, AT(campaign.protect), "what to place: clamp, drop (the default), range or repair"},
    {"budget", "PCT", UF_HARDEN, REAL, AT(budget), "stop at this many percent more operations", 1000},
    {"guard-sites", "LIST", STRIKES | UF_BENCH, TEXT, AT(campaign.guard_sites), "guard only these sites"},
    {"calibrate", "DATA", STRIKES | UF_BENCH, TEXT, AT(campaign.calibrate), "inputs to take bounds from, for clamp, drop and range"},
    {"calibrate-columns", "A,B", STRIKES | UF_BENCH, TEXT, AT(campaign.calibrate_columns), "their columns, if it is a table with unusual ones"},
    {"calibrate-limit", "N", STRIKES | UF_BENCH, SIZE, AT(campaign.calibrate_limit), "how many of them, at random (1000 texts, 200 images)"},

    {"by", "AXES", UF_SCAN, TEXT, AT(campaign.by), "none, or any of stack,role,layer,head,bit (role,layer)"},
    {"margin", "X", UF_EVAL | UF_SCAN, REAL, AT(campaign.margin), "sample, until each cell's 95% interval is within X points", 100},
    {"tolerance", "COS", STUDIES | UF_REPORT, REAL, AT(campaign.tolerance), "an embedding is harmed below this cosine to the clean one (0.999)", 1},
    {"no-skip", NULL, STUDIES, SWITCH, AT(campaign.no_skip), "rerun every input in full; the results are the same"},
    {"dry-run", NULL, UF_EVAL | UF_SCAN, SWITCH, AT(campaign.dry_run), "count the runs and estimate their time"},
    {"replay", "C,T,I", UF_EVAL | UF_SCAN, TEXT, AT(replay), "make only the run of this cell, trial and input, show it, and write no file"},
    {"batch", "N", UF_BENCH, SIZE, AT(batch), "inputs a call"},

    {"format", "FORMAT", UF_REPORT, TEXT, AT(report.format), "html, csv, json, svg, text, or summary for what scan and harden print\n(by the name of -o, else text)"},
    {"table", "NAME", UF_REPORT, TEXT, AT(report.table), "cells (the default of CSV), runs, coverage, mission or placement"},
    {"where", "AXIS=V,...", UF_REPORT, ONCE, AT(report.where), "only these cells, as role=attn.v,attn.k,bit=23-29"},
    {"over", "AXES", UF_REPORT, ONCE, AT(report.over), "give the mean, least and greatest score over these axes"},
    {"figure", "KIND:AXES", UF_REPORT, TEXT, AT(report.figure), "heat:ROWS,COLUMNS, curve:X,COLOUR,MARKER, bars:X,COLOUR,\noutcomes or placement"},
    {"value", "NAME", UF_REPORT, TEXT, AT(report.value), "what it shows: score (the default), least, greatest, drop,\ndrop_percent or silent_percent"},
    {"whiskers", "WHAT", UF_REPORT, TEXT, AT(report.whiskers), "interval (the default), range or none"},
    {"title", "TEXT", UF_REPORT, TEXT, AT(report.title), "of the page or the figure"},
    {"fit-per-mbit", "X", UF_REPORT, TEXT, AT(report.fit_per_mbit), "the upset rate, for a mission's failure rate"},
    {"upsets-per-bit-day", "X", UF_REPORT, TEXT, AT(report.upsets_per_bit_day), "the same, in other units"},
    {"inference-rate", "N", UF_REPORT, TEXT, AT(report.inference_rate), "inferences a second"},
    {"mission", "TIME", UF_REPORT, TEXT, AT(report.mission), "its length, as 8000h, 30d or 5y"},
    {"scrub", "TIME", UF_REPORT, TEXT, AT(report.scrub), "between scrubs or reloads of the weights, as 10s (never)"},
    {"latency", "TIME", UF_REPORT, TEXT, AT(report.latency), "of one inference, as 20ms (the time between two)"},
    {"require", "BOUNDS", UF_REPORT, ONCE, AT(report.require), "exit 3 unless they hold, as 'coverage>=99,fit<=10'; also silent,\nfailure, score, drop, overhead and false_alarms"},

    {"output", "FILE", STRIKES | UF_REPORT, TEXT, AT(output), "or -o: the file to write"},
    {"json", NULL, ALL, SWITCH, AT(json), "print JSON"},
    {"quiet", NULL, ALL, SWITCH, AT(quiet), "show no progress"},
    {"threads", "N", ALL, INT, AT(campaign.session.threads), "(one for each processor)"},
    {"dtype", "TYPE", MODELS, TEXT, AT(dtype), "f32 (the default), bf16 or int8"},
    {"device", "DEVICE", MODELS, TEXT, AT(device), "cpu (the default), cuda, or cuda:N for GPU N"},
    {"help", NULL, ALL, SWITCH, AT(help), "show this"},
};
// clang-format on

enum { FIRST_CODE = 256 };

void uf_print_options(FILE *file, uf_command_bit command) {
    for (const option *o = OPTIONS; o < OPTIONS + UF_COUNT(OPTIONS); o++) {
        if (!(o->commands & command))
            continue;
        int used = fprintf(file, "  --%s %s", o->name, o->value ? o->value : "");
        for (const char *line = o->help; *line; used = 0) {
            const int length = (int)strcspn(line, "\n");
            fprintf(file, "%*s%.*s\n", 26 - used, "", length, line);
            line += length + (line[length] != '\0');
        }
    }
}

static bool set_option(const option *o, const char *word, uf_args *args, unflip_error *err) {
    void *field = (char *)args + o->offset;
    char flag[32];
    uint64_t number = 0;
    snprintf(flag, sizeof flag, "--%s", o->name);
    args->inject |= o->offset - AT(faults) < sizeof args->faults && o->type != SEED;
    switch (o->type) {
    case SWITCH: *(bool *)field = true; return true;
    case ONCE:
        if (*(const char **)field)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "%s is given twice; join the two with a comma", flag);
        /* fall through */
    case TEXT: *(const char **)field = word; return true;
    case REAL: return uf_number(flag, word, 1e-9, o->most, field, err);
    case SEED: return uf_whole_number(flag, word, 0, INT64_MAX, field, err);
    default:
        if (!uf_whole_number(flag, word, 1, INT_MAX, &number, err))
            return false;
        if (o->type == INT)
            *(int *)field = (int)number;
        else
            *(size_t *)field = number;
        return true;
    }
}

static bool unknown_option(const uf_command *command, const char *word, unflip_error *err) {
    char name[64];
    word += strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    uf_nearest nearest = {name};
    for (size_t i = 0; i < UF_COUNT(OPTIONS); i++)
        if (OPTIONS[i].commands & command->bit)
            uf_consider(&nearest, OPTIONS[i].name);
    return uf_fail(err, UNFLIP_ERROR_USAGE, "%s has no option --%s; did you mean --%s?", command->name, name,
                   nearest.best);
}

bool uf_parse_args(const uf_command *command, int argc, char **argv, uf_args *args, unflip_error *err) {
    struct option taken[UF_COUNT(OPTIONS) + 1] = {0};
    for (size_t i = 0, count = 0; i < UF_COUNT(OPTIONS); i++)
        if (OPTIONS[i].commands & command->bit)
            taken[count++] =
                (struct option){OPTIONS[i].name, OPTIONS[i].type != SWITCH, NULL, FIRST_CODE + (int)i};
    args->command = command->bit;
    for (int code; (code = getopt_long(argc, argv, command->bit & (UF_SITES | UF_BENCH) ? ":h" : ":ho:",
                                       taken, NULL)) != -1;) {
        if (code == '?')
            return unknown_option(command, argv[optind - 1], err);
        if (code == ':')
            return uf_fail(err, UNFLIP_ERROR_USAGE, "%s needs a value", argv[optind - 1]);
        if (code == 'h')
            args->help = true;
        else if (code == 'o')
            args->output = optarg;
        else if (!set_option(&OPTIONS[code - FIRST_CODE], optarg, args, err))
            return false;
    }
    args->campaign.sample_seed = args->faults.seed;
    args->operands = argv + optind;
    args->operand_count = (size_t)(argc - optind);
    return true;
}

static const char *flag_of(const char *field, size_t length) {
    static const char *const renamed[][2] = {{"list", "faults"}, {"log", "log-faults"}, {"store", "output"}};
    char name[32];
    if (length >= sizeof name)
        return NULL;
    for (size_t i = 0; i < length; i++)
        name[i] = field[i] == '_' ? '-' : field[i];
    name[length] = '\0';
    for (size_t i = 0; i < UF_COUNT(renamed); i++)
        if (!strcmp(name, renamed[i][0]))
            return renamed[i][1];
    for (size_t i = 0; i < UF_COUNT(OPTIONS); i++)
        if (!strcmp(name, OPTIONS[i].name))
            return OPTIONS[i].name;
    return NULL;
}

void uf_spell_flags(unflip_error *err) {
    const unflip_error given = *err;
    bool quoted = false;
    size_t used = 0;
    for (const char *at = given.message; *at && used + 40 < sizeof err->message; at++) {
        quoted ^= *at == '"';
        const char *end = *at == '`' && !quoted ? strchr(at + 1, '`') : NULL;
        const char *flag = end ? flag_of(at + 1, (size_t)(end - at - 1)) : NULL;
        if (flag) {
            used += (size_t)sprintf(err->message + used, "--%s", flag);
            at = end;
        } else {
            err->message[used++] = *at;
        }
    }
    err->message[used] = '\0';
}
