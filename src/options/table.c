/* Every option, once: its name, the commands that take it, the field that it sets and its help. */
#include "options/options.h"

#define RUNS "embed classify translate generate forward "
#define STUDIES "eval scan harden "
#define STRIKES RUNS STUDIES
#define DRAWS STRIKES "trace "
#define MODELS STRIKES "sites bench stress "
#define WRITES STUDIES "translate generate trace bench stress"
#define ALL MODELS "trace pack report"

/* The headings of the help. Python knows an option's purpose by them too. */
#define DATA "data"
#define DECODING "decoding"
#define FAULTS "faults"
#define PROTECTION "protection"
#define CAMPAIGN "campaign"
#define STRESS "stress test"
#define REPORT "report"
#define MISSION "failure rate over a mission"
#define MACHINE "machine"
#define OUTPUT "output"

static const char *const NON_FINITE_RULES[] = {"wrong", "argmax", NULL};

// clang-format off
#define FLAG(group_, name_, value_, commands_) \
    .about.group = (group_), .about.name = (name_), .about.value = (value_), .about.commands = (commands_)
#define FIELD(path, option_type, stored_as) \
    .about.field = #path, .about.type = (option_type), .field_type = (stored_as), \
    .offset = offsetof(unflip_options, path)

#define SWITCH(path) FIELD(path, UNFLIP_OPTION_SWITCH, UF_FIELD_BOOL)
#define EITHER(path, words) FIELD(path, UNFLIP_OPTION_TEXT, UF_FIELD_BOOL), .choices = (words)
#define TEXT(path) FIELD(path, UNFLIP_OPTION_TEXT, UF_FIELD_TEXT)
#define LIST(path) FIELD(path, UNFLIP_OPTION_LIST, UF_FIELD_TEXT)
#define INT(path) FIELD(path, UNFLIP_OPTION_WHOLE, UF_FIELD_INT)
#define SIZE(path) FIELD(path, UNFLIP_OPTION_WHOLE, UF_FIELD_SIZE)
#define SEED(path) FIELD(path, UNFLIP_OPTION_WHOLE, UF_FIELD_UINT64)
#define NUMBER(path, greatest) FIELD(path, UNFLIP_OPTION_NUMBER, UF_FIELD_DOUBLE), .most = (greatest)

const uf_option UF_OPTIONS[] = {
    {FLAG(DATA, "task", "TASK", STUDIES "stress"), TEXT(campaign.task),
     .about.help = "what to score: fidelity (the default; it compares with the fault-free outputs and needs "
                   "no labels), sts, pairs, classification, retrieval, reranking, images, detection, "
                   "translation, perplexity, choice or qa"},
    {FLAG(DATA, "data", "PATH", STUDIES "trace sites bench stress"), TEXT(campaign.data),
     .about.help = "a data set's file or folder"},
    {FLAG(DATA, "columns", "A,B,...", MODELS "trace"), LIST(campaign.columns),
     .about.help = "which columns of a table to read, in the order that the task needs"},
    {FLAG(DATA, "quoting", "RULE", MODELS "trace pack"), TEXT(campaign.quoting),
     .about.help = "whether quotation marks in a CSV or TSV file enclose cells (csv) or are text (none); by "
                   "default the file shows which (auto)"},
    {FLAG(DATA, "limit", "N", MODELS), SIZE(campaign.limit),
     .about.help = "use only the first N rows"},
    {FLAG(DATA, "sample", "N", MODELS), SIZE(campaign.sample),
     .about.help = "use only N rows, chosen at random"},
    {FLAG(DATA, "input", "N", "trace"), TEXT(input), .about.command_only = true,
     .about.help = "which input to trace, counting from 0 (default: the first that a fault list strikes, or 0)"},
    {FLAG(DATA, "prefix", "TEXT", MODELS "trace pack"), TEXT(campaign.prefix),
     .about.help = "put this before every text, as \"translate English to French: \""},
    {FLAG(DATA, "query_prefix", "TEXT", STUDIES "stress"), TEXT(campaign.query_prefix),
     .about.help = "in retrieval and reranking, put this before every query"},
    {FLAG(DATA, "document_prefix", "TEXT", STUDIES "stress"), TEXT(campaign.document_prefix),
     .about.help = "in retrieval and reranking, put this before every document"},
    {FLAG(DATA, "prompt_template", "TEXT", STUDIES "stress"), TEXT(campaign.prompt_template),
     .about.help = "in choice and qa, build each prompt from a row's columns, as \"Q: {question}\\nA:\""},
    {FLAG(DATA, "prompt", "NAME", STUDIES "trace embed stress"), TEXT(prompt),
     .about.help = "put the model's own prompt of this name before every text"},
    {FLAG(DATA, "shots", "N", STUDIES), INT(campaign.shots),
     .about.help = "in classification, training rows for each label (default 8)"},
    {FLAG(DATA, "strike_train", NULL, STUDIES), SWITCH(campaign.strike_train),
     .about.help = "in classification, inject faults into the training inputs too"},

    {FLAG(DECODING, "beams", "N", WRITES), INT(campaign.session.beams),
     .about.help = "beams in the search; 1 is greedy (default: the checkpoint's)"},
    {FLAG(DECODING, "max_length", "N", WRITES), SIZE(campaign.session.max_length),
     .about.help = "stop at N tokens, counting the prompt or the start token"},
    {FLAG(DECODING, "max_new_tokens", "N", WRITES), SIZE(campaign.session.max_new_tokens),
     .about.help = "stop after writing N tokens"},
    {FLAG(DECODING, "min_new_tokens", "N", WRITES), SIZE(campaign.session.min_new_tokens),
     .about.help = "allow no end token until N tokens are written"},
    {FLAG(DECODING, "repetition_penalty", "X", WRITES), NUMBER(campaign.session.repetition_penalty, 1000),
     .about.help = "make tokens that are already in the text less likely, by this factor; 1 changes nothing"},
    {FLAG(DECODING, "no_repeat_ngram_size", "N", WRITES), SIZE(campaign.session.no_repeat_ngram_size),
     .about.help = "never repeat a sequence of N tokens"},
    {FLAG(DECODING, "do_sample", NULL, WRITES), SWITCH(campaign.session.do_sample),
     .about.help = "draw each token at random; the next four options imply this (default: as the checkpoint "
                   "says, unless beams are given)"},
    {FLAG(DECODING, "temperature", "X", WRITES), NUMBER(campaign.session.temperature, 1000),
     .about.help = "divide the logits by this before a draw"},
    {FLAG(DECODING, "top_k", "N", WRITES), SIZE(campaign.session.top_k),
     .about.help = "draw among the N likeliest tokens (default: the checkpoint's, or 50)"},
    {FLAG(DECODING, "top_p", "P", WRITES), NUMBER(campaign.session.top_p, 1),
     .about.help = "draw among the likeliest tokens whose probabilities add up to P"},
    {FLAG(DECODING, "min_p", "P", WRITES), NUMBER(campaign.session.min_p, 1),
     .about.help = "draw among the tokens that are at least P times as likely as the likeliest"},
    {FLAG(DECODING, "sampling_seed", "N", WRITES), SEED(campaign.session.sampling_seed),
     .about.help = "the seed of the draws, which clean and faulty runs share (default 0)"},

    {FLAG(FAULTS, "sites", "LIST", DRAWS), LIST(faults.sites), .injects = true,
     .about.help = "the tensors to strike: roles (attn.v), groups (linear, attention, all), names or globs "
                   "(default all); `unflip sites` lists them"},
    {FLAG(FAULTS, "target", "WHAT", DRAWS), LIST(faults.target), .injects = true,
     .about.help = "strike activations (the default), weights, or the cache of keys and values that a "
                   "decoder computed at earlier steps"},
    {FLAG(FAULTS, "layers", "LIST", DRAWS), LIST(faults.layers), .injects = true,
     .about.help = "strike only these layers, as 0,3-5"},
    {FLAG(FAULTS, "heads", "LIST", DRAWS), LIST(faults.heads), .injects = true,
     .about.help = "strike only these attention heads"},
    {FLAG(FAULTS, "bits", "LIST", DRAWS "stress"), LIST(faults.bits), .injects = true,
     .about.help = "strike only these bits, as 23-30, where 0 is the lowest; or sign, exponent or mantissa"},
    {FLAG(FAULTS, "count", "N", DRAWS), LIST(faults.counts), .injects = true,
     .about.help = "faults for each input, or for each trial of weight faults (default 1)"},
    {FLAG(FAULTS, "rate", "P", DRAWS), LIST(faults.rate), .injects = true,
     .about.help = "strike each value (not each bit) with probability P, in place of a count"},
    {FLAG(FAULTS, "ber", "P", DRAWS), LIST(faults.ber), .injects = true,
     .about.help = "the bit error rate: flip each stored bit with probability P, in place of a count"},
    {FLAG(FAULTS, "flips", "N", DRAWS), LIST(faults.flips), .injects = true,
     .about.help = "how many bits flip in a struck value (default 1)"},
    {FLAG(FAULTS, "shape", "SHAPE", DRAWS), LIST(faults.shape), .injects = true,
     .about.help = "what one fault covers: a value (the default), a row, a column, tile:RxC for a block of R "
                   "rows and C channels, lane:N for every Nth channel, or burst:N for N adjacent bits"},
    {FLAG(FAULTS, "kind", "KIND", DRAWS), LIST(faults.kind), .injects = true,
     .about.help = "what happens to a bit: flip (the default), stuck0 or stuck1; or to the whole value: zero "
                   "or random"},
    {FLAG(FAULTS, "strike", "WHEN", DRAWS), TEXT(faults.strike), .injects = true,
     .about.help = "strike a value as it is computed (compute, the default), or after its check, while it "
                   "waits in memory (memory)"},
    {FLAG(FAULTS, "permanent", NULL, DRAWS), SWITCH(faults.permanent), .injects = true,
     .about.help = "make each fault come back whenever the protection computes its value again"},
    {FLAG(FAULTS, "phase", "PHASE", DRAWS), TEXT(faults.phase), .injects = true,
     .about.help = "strike a decoder only while it reads its input (prefill), or only afterwards (decode)"},
    {FLAG(FAULTS, "steps", "LIST", DRAWS), LIST(faults.steps), .injects = true,
     .about.help = "strike a decoder only at these steps, as 0,3-5; step 0 is the prefill"},
    {FLAG(FAULTS, "trials", "N", STRIKES), SIZE(faults.trials), .injects = true,
     .about.help = "repeat N times with new faults (default 1; for weights 100)"},
    {FLAG(FAULTS, "seed", "N", MODELS "trace"), SEED(faults.seed),
     .about.help = "seed for the faults and for sampling rows (default 0)"},
    {FLAG(FAULTS, "faults", "FILE", DRAWS), TEXT(faults.list), .injects = true,
     .about.help = "inject the faults listed in this file (JSON Lines, or a .csv of weight faults), and draw "
                   "none"},
    {FLAG(FAULTS, "log_faults", "FILE", RUNS "trace eval scan"), TEXT(faults.log), .injects = true,
     .about.help = "write the faults that landed, with their old and new bits; a .csv takes weight faults"},

    {FLAG(PROTECTION, "protect", "METHOD", RUNS "eval scan trace bench stress pack"), LIST(campaign.protect),
     .about.help = "how to protect the model: repair (check everything, and correct it), range (zero values "
                   "that are out of bounds), none, a plan's file or a plugin's guard; or a baseline: finite, "
                   "twice, ranger, clamp or drop. The default is repair, or a pack's own protection, which "
                   "is called packed; but eval, scan and trace default to none, and stress to none,repair. "
                   "eval, scan and stress take a list"},
    {FLAG(PROTECTION, "method", "METHOD", "harden"), TEXT(campaign.protect),
     .about.help = "the protection to place, from those named above (default drop)"},
    {FLAG(PROTECTION, "budget", "PERCENT", "harden"), NUMBER(budget, 1000),
     .about.help = "stop when the protection adds this share of operations"},
    {FLAG(PROTECTION, "guard_sites", "LIST", DRAWS "bench stress pack"), LIST(campaign.guard_sites),
     .about.help = "protect only these sites"},
    {FLAG(PROTECTION, "plugin", "FILE.so", DRAWS "bench stress pack"), LIST(plugin),
     .about.help = "load your own guards, which become the default protection, or your own fault model, which "
                   "then draws the faults"},
    {FLAG(PROTECTION, "deadline", "SECONDS", RUNS "stress"), NUMBER(campaign.session.deadline, 1e9),
     .about.help = "once a batch has taken this long, refuse a faulty input instead of running it again"},
    {FLAG(PROTECTION, "calibrate", "PATH", DRAWS "bench stress pack"), TEXT(campaign.calibrate),
     .about.help = "inputs from which ranger, clamp, drop and range learn each site's bounds"},
    {FLAG(PROTECTION, "calibrate_columns", "A,B", DRAWS "bench stress pack"), LIST(campaign.calibrate_columns),
     .about.help = "which columns of that table to read"},
    {FLAG(PROTECTION, "calibrate_limit", "N", DRAWS "bench stress pack"), SIZE(campaign.calibrate_limit),
     .about.help = "how many of those inputs to use, chosen at random (default 1000 texts or 200 images "
                   "or arrays)"},
    {FLAG(PROTECTION, "isolate", NULL, RUNS "bench stress"), SWITCH(campaign.session.isolate),
     .about.help = "compute in a supervised worker process, which is replaced if it crashes or hangs"},

    {FLAG(STRESS, "into", "PLACES", "stress"), LIST(campaign.into),
     .about.help = "where a bit flips: vectors (the vector registers), data (memory that depends on the "
                   "input), integers (the general registers) or heap (other memory that an inference uses, "
                   "except the weights); the default is all four"},

    {FLAG(CAMPAIGN, "judge", "WHAT", STUDIES "trace stress"), TEXT(campaign.judge),
     .about.help = "which change of the output counts as harm: class, labels, tokens, embedding, text, "
                   "values, pixels or boxes (default: what suits the model's head; values for a graph without "
                   "a task)"},
    {FLAG(CAMPAIGN, "tolerance", "X", STUDIES "trace report stress"), NUMBER(campaign.tolerance, 1),
     .about.help = "how far an output may move without harm. For an embedding it is the least cosine to the "
                   "fault-free one (default 0.999). For values it is the relative change, and for pixels the "
                   "share that may change (default 0.01). In types narrower than f32 the default allows for "
                   "rounding"},
    {FLAG(CAMPAIGN, "non_finite", "RULE", STUDIES), EITHER(campaign.argmax_non_finite, NON_FINITE_RULES),
     .about.help = "score logits that hold a NaN or an infinity as wrong (the default), or by their argmax"},
    {FLAG(CAMPAIGN, "by", "AXES", "scan"), LIST(campaign.by),
     .about.help = "split the results by any of stack, role, layer, head, step and bit, or by none "
                   "(default role,layer); each combination is a cell"},
    {FLAG(CAMPAIGN, "margin", "X", "eval scan"), NUMBER(campaign.margin, 100),
     .about.help = "sample runs until each cell's 95% interval is within X points"},
    {FLAG(CAMPAIGN, "time", "TIME", "eval scan"), TEXT(campaign.time),
     .about.help = "sample runs for this long, as 90s, 10m or 2h, favouring the cells with the widest "
                   "intervals; a longer time extends a stored scan"},
    {FLAG(CAMPAIGN, "runs", "N", "eval scan stress"), SIZE(campaign.runs),
     .about.help = "make N runs in each cell; in stress, for each place and protection (default 1000)"},
    {FLAG(CAMPAIGN, "error", "E", "eval scan"), NUMBER(campaign.error, 50),
     .about.help = "make enough runs to know each cell's rate of silent harm to within E, by Leveugle's "
                   "formula; give 0.01, or 1 in percent"},
    {FLAG(CAMPAIGN, "confidence", "C", "eval scan"), NUMBER(campaign.confidence, 100),
     .about.help = "the confidence of that error: 0.99, or 99 in percent (default 0.95)"},
    {FLAG(CAMPAIGN, "no_skip", NULL, STUDIES), SWITCH(campaign.no_skip),
     .about.help = "compute each faulty run in full, without reusing the fault-free run; this is slower, and "
                   "gives the same results"},
    {FLAG(CAMPAIGN, "dry_run", NULL, "eval scan"), SWITCH(campaign.dry_run),
     .about.help = "only count the runs and estimate their time"},
    {FLAG(CAMPAIGN, "replay", "CELL,TRIAL,INPUT", "eval scan"), LIST(replay), .about.command_only = true,
     .about.help = "make only this one run, show it, and write no file"},

    {FLAG(REPORT, "format", "FORMAT", "report"), TEXT(report.format),
     .about.help = "html, csv, json, svg, pdf, text, or summary for what scan and harden print (default: by the "
                   "output file's suffix, else text)"},
    {FLAG(REPORT, "table", "NAME", "report"), TEXT(report.table),
     .about.help = "which table to write: cells (the default in CSV), runs, coverage, mission, placement, "
                   "stress or trace"},
    {FLAG(REPORT, "where", "AXIS=V,...", "report"), LIST(report.where), .once = true,
     .about.help = "use only these cells, as role=attn.v,attn.k,bit=23-29"},
    {FLAG(REPORT, "over", "AXES", "report"), LIST(report.over), .once = true,
     .about.help = "give the mean, least and greatest score over these axes"},
    {FLAG(REPORT, "figure", "KIND:AXES", "report"), TEXT(report.figure),
     .about.help = "which figure to draw: heat:ROWS,COLUMNS, curve:X,COLOUR,MARKER, bars:X,COLOUR, outcomes, "
                   "placement, or trace:N for the Nth of the worst faults"},
    {FLAG(REPORT, "value", "NAME", "report"), TEXT(report.value),
     .about.help = "what the figure shows: score (the default), least, greatest, drop, drop_percent, "
                   "silent_percent, silent_finite_percent or silent_non_finite_percent"},
    {FLAG(REPORT, "whiskers", "WHAT", "report"), TEXT(report.whiskers),
     .about.help = "what its error bars show: interval (the default), range or none"},
    {FLAG(REPORT, "title", "TEXT", "trace report"), TEXT(report.title),
     .about.help = "the title of the page or the figure"},
    {FLAG(REPORT, "names", "OLD=NEW,...", "trace report"), LIST(report.names), .once = true,
     .about.help = "rename axes, values or other labels in figures, as attn.v=Value,none=Baseline; x and y "
                   "stand for the titles of the axes"},
    {FLAG(REPORT, "small_plots", "WHEN", "report"), TEXT(report.small_plots),
     .about.help = "give each colour a plot of its own: auto (the default; where curves would hide each other), "
                   "always or never"},
    {FLAG(REPORT, "plot_size", "WxH", "trace report"), TEXT(report.plot_size),
     .about.help = "the size of one plot in pixels, 96 to the inch, without its labels"},
    {FLAG(REPORT, "font", "FILE", "trace report"), TEXT(report.font),
     .about.help = "a TrueType font to embed in a PDF figure (default: PDF's own Helvetica)"},
    {FLAG(REPORT, "require", "BOUNDS", "report"), LIST(report.require), .once = true,
     .about.help = "exit with status 3 unless these bounds hold, as 'coverage>=99,fit<=10'; the other names "
                   "are silent, failure, score, drop, overhead and false_alarms"},

    {FLAG(MISSION, "fit_per_mbit", "X", "report"), TEXT(report.fit_per_mbit),
     .about.help = "the memory's upset rate, in upsets for each megabit in a billion hours"},
    {FLAG(MISSION, "upsets_per_bit_day", "X", "report"), TEXT(report.upsets_per_bit_day),
     .about.help = "the same rate, in upsets for each bit in a day"},
    {FLAG(MISSION, "inference_rate", "N", "report"), TEXT(report.inference_rate),
     .about.help = "inferences a second"},
    {FLAG(MISSION, "mission", "TIME", "report"), TEXT(report.mission),
     .about.help = "how long the system runs, as 8000h, 30d or 5y"},
    {FLAG(MISSION, "scrub", "TIME", "report"), TEXT(report.scrub),
     .about.help = "the time between scrubs or reloads of the weights, as 10s (default never)"},
    {FLAG(MISSION, "latency", "TIME", "report"), TEXT(report.latency),
     .about.help = "how long one inference takes, as 20ms (default: the time between two)"},

    {FLAG(MACHINE, "threads", "N", ALL), INT(campaign.session.threads),
     .about.help = "how many threads to use (default: one for each processor that the affinity and "
                   "a container's CPU quota allow)"},
    {FLAG(MACHINE, "dtype", "TYPE", MODELS "trace pack"), TEXT(model.dtype),
     .about.help = "the number type to compute in: f32 (the default), bf16, bf16-pure, f16, f16-pure, int8 "
                   "or int4; eval and scan take a list"},
    {FLAG(MACHINE, "sha256", "HEX", MODELS "trace pack"), TEXT(model.sha256),
     .about.help = "refuse any model but the pack that has this SHA-256"},
    {FLAG(MACHINE, "device", "DEVICE", MODELS "trace"), TEXT(model.device),
     .about.help = "cpu (the default), cuda, or cuda:N for GPU N"},
    {FLAG(MACHINE, "batch", "N", "bench"), SIZE(batch), .about.command_only = true,
     .about.help = "time calls of N inputs each"},

    {FLAG(OUTPUT, "output", "FILE", RUNS "trace harden report stress pack"), TEXT(output),
     .about.help = "the file to write; -o for short"},
    {FLAG(OUTPUT, "store", "FILE", "eval scan"), TEXT(campaign.store), .about.flag = "output",
     .about.help = "keep every run in this file, for reports and for resuming; -o for short"},
    {FLAG(OUTPUT, "verify", NULL, "pack"), SWITCH(verify), .about.command_only = true,
     .about.help = "check every byte of a stored pack, and write nothing"},
    {FLAG(OUTPUT, "mend", NULL, "pack"), SWITCH(mend), .about.command_only = true,
     .about.help = "repair a stored pack: in its place, or into the file that -o names"},
    {FLAG(OUTPUT, "json", NULL, ALL), SWITCH(json), .about.command_only = true,
     .about.help = "print JSON"},
    {FLAG(OUTPUT, "quiet", NULL, ALL), SWITCH(quiet), .about.command_only = true,
     .about.help = "show no progress"},
    {FLAG(OUTPUT, "help", NULL, ALL), SWITCH(help), .about.command_only = true,
     .about.help = "show this help"},

    /* These have no flag: the command works them out, and a binding sets them. */
    {.about.name = "inject", SWITCH(inject), .about.help = "inject faults though no fault option is set"},
    {.about.name = "logits", SWITCH(campaign.session.logits), .about.help = "keep a scored text's logits"},
    {.about.name = "bare", SWITCH(campaign.bare), .about.help = "the data's texts are rendered chats"},
    {.about.name = "isa", TEXT(model.isa), .about.help = "the instruction set"},
    {.about.name = "model_name", TEXT(campaign.model_name), .about.help = "what results call the model"},
    {.about.name = "data_name", TEXT(campaign.data_name), .about.help = "what results call the data"},
    {.about.name = "command", TEXT(campaign.command), .about.help = "the command line that reports show"},
};
// clang-format on

const size_t UF_OPTION_COUNT = UF_COUNT(UF_OPTIONS);

const unflip_option *unflip_option_at(size_t index) {
    return index < UF_OPTION_COUNT ? &UF_OPTIONS[index].about : NULL;
}
