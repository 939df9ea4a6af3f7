/* unflip runs a Hugging Face transformer so that bit flips do not ruin its answers.
 *
 *     unflip_error err;
 *     unflip_model *model = unflip_model_open("all-MiniLM-L6-v2", NULL, &err); // protected by "repair"
 *     unflip_session *session = model ? unflip_session_new(model, NULL, &err) : NULL;
 *     unflip_input input = {.text = "Bits flip."};
 *     unflip_result result;
 *     if (session && unflip_run(session, UNFLIP_EMBED, &input, 1, &result, &err))
 *         printf("%zu values, the first %g\n", result.width, result.vector[0]);
 *     else
 *         fprintf(stderr, "%s\n", err.message);
 *     unflip_session_free(session);
 *     unflip_model_close(model);
 *
 * A call that fails returns false or NULL. Options may be NULL, and a field left zero takes its default.
 * Strings passed in are not kept. Threads may share a model; a session serves one thread at a time.
 * unflip_study.h has downloads and fault campaigns. */
#ifndef UNFLIP_H
#define UNFLIP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UNFLIP_VERSION "0.1.0"
#define UNFLIP_API __attribute__((visibility("default")))

typedef enum {
    UNFLIP_OK,
    UNFLIP_ERROR_MEMORY,
    UNFLIP_ERROR_IO,          /* a file or the network */
    UNFLIP_ERROR_FORMAT,      /* a damaged or malformed file or input */
    UNFLIP_ERROR_UNSUPPORTED, /* well formed, but not implemented */
    UNFLIP_ERROR_LIMIT,       /* past a limit, which the message states */
    UNFLIP_ERROR_USAGE,       /* a wrong argument */
    UNFLIP_ERROR_FAULT,       /* a fault was found and could not be repaired */
    UNFLIP_ERROR_CANCELLED
} unflip_status;

/* Filled in by a call that fails: one line naming the file, the place and the cause. May be NULL. */
typedef struct {
    unflip_status code;
    char message[1024];
} unflip_error;

/* Called now and then during long work. Return false to cancel it. */
typedef struct {
    bool (*report)(void *context, const char *what, uint64_t done, uint64_t total);
    void *context;
} unflip_progress;

/* What to ask of a model. */
typedef enum {
    UNFLIP_EMBED,    /* a vector: a sentence embedding, or an image's features */
    UNFLIP_CLASSIFY, /* logits, and what they mean: see unflip_head */
    UNFLIP_WRITE,    /* text: a translation, or a prompt's continuation */
    UNFLIP_SCORE     /* the text's negative log-likelihood */
} unflip_mode;

/* What a checkpoint's head gives in UNFLIP_CLASSIFY. */
typedef enum {
    UNFLIP_HEAD_NONE,
    UNFLIP_HEAD_CLASS,  /* one of several classes: `label` */
    UNFLIP_HEAD_LABELS, /* any number of labels: a prediction for each whose probability is over 0.5 */
    UNFLIP_HEAD_VALUES, /* a reranker's score or a regression's values: `vector` */
    UNFLIP_HEAD_TOKENS, /* a prediction for each of the text's tokens */
    UNFLIP_HEAD_ANSWER, /* the part of `second_text` that answers the question: `text`, and one prediction */
    UNFLIP_HEAD_BOXES,  /* a detector's objects: a prediction for each whose probability is over 0.5 */
    UNFLIP_HEAD_ARRAYS  /* an imported graph without a task: only `outputs` and `vector` */
} unflip_head;

/* Axes in PyTorch's order. A site's are one input's, without a batch axis: [token, channel],
 * [head, query, key] or [channel, y, x]. An array's are all of those that the model declares. */
typedef struct {
    size_t rank;
    size_t sizes[6];
} unflip_shape;

typedef enum { UNFLIP_FLOAT32, UNFLIP_INT64 } unflip_array_type;

/* A named input or output of a model. Integers and booleans go in as UNFLIP_INT64. */
typedef struct {
    const char *name; /* an input without one is matched by its place in the list */
    unflip_array_type type;
    unflip_shape shape;
    const void *data; /* in C order */
} unflip_array;

/* A text, an image file, an image in memory, or arrays. Leave the other fields zero. */
typedef struct {
    const char *text;        /* UTF-8 */
    const char *second_text; /* a pair's second text: a document to score, or a question's passage */
    const char *prompt;      /* put before the text; NULL means the model's default prompt */
    const char *image_path;  /* JPEG or PNG */
    const uint8_t *pixels;   /* [height, width, 3], RGB */
    int width, height;
    bool bare;     /* the text holds its own special tokens, as a rendered chat does, so none are added */
    bool one_line; /* WRITE with one beam: writing ends with the first line that is not blank */
    const unflip_array *arrays; /* one for each of the model's `inputs`; a batch axis has size 1 */
    size_t array_count;
    /* SCORE: up to 256 continuations of `text`, as " Paris". They share its computation, and may allocate. */
    const char *const *choices;
    size_t choice_count;
} unflip_input;

/* A label, an answer or an object. In UNFLIP_HEAD_LABELS only the first two fields are set. */
typedef struct {
    int label;
    double probability;
    size_t token;        /* its row of logits; for an answer, the first */
    size_t start, end;   /* in bytes of the input's text, without the spaces around it */
    bool in_second_text; /* which text that is */
    float box[4];        /* an object's left, top, right and bottom, in pixels of the input's image */
} unflip_prediction;

typedef struct {
    float *vector; /* EMBED: the embedding; CLASSIFY: the logits, [tokens, labels] if each token has some */
    size_t width;
    int label;          /* CLASSIFY: the first greatest logit, a NaN counting as greatest */
    bool reached_limit; /* WRITE: the length limit ended the text, and not the model */
    bool rejected;      /* it is `bad` because its input could not be read, and not because of a fault */
    char *text;         /* WRITE; CLASSIFY: an answer */
    double loss;        /* SCORE: in nats, summed over `tokens` */
    size_t tokens;      /* WRITE: tokens written; SCORE: tokens predicted; CLASSIFY: see `vector` */
    float margin;       /* CLASSIFY, WRITE: the least lead of a choice over its runner-up */
    bool finite;        /* no NaN or infinity in the output */
    bool truncated;     /* the text was cut to the model's limit */
    bool alarm;         /* a check failed, or a value was suppressed */
    bool bad;           /* known to be wrong: do not use it */
    double probability; /* CLASSIFY: of the label, as transformers' pipeline scores it, or of the answer */
    unflip_prediction *predictions; /* CLASSIFY: see unflip_head. None if the result is bad or not finite */
    size_t prediction_count;
    /* EMBED, CLASSIFY: `vector` as the model's named outputs, which lie end to end in it. All are
     * UNFLIP_FLOAT32. An input with `choices` has two, each with a value for every choice: "log_likelihoods",
     * and "greedy", which is 1 if greedy search would write it. `label` is then the likeliest choice, and
     * `loss` and `tokens` are sums over all of them. */
    const unflip_array *outputs;
    size_t output_count;
} unflip_result;

/* Models */

typedef struct unflip_model unflip_model;

typedef struct {
    const char *protect;     /* "repair" (the default), "none", "finite", "twice", or a plan's path */
    const char *guard_sites; /* narrows the method to these sites */
    const char *dtype;  /* "f32" (the default), "bf16", "bf16-pure", "f16", "f16-pure", "int8" or "int4" */
    const char *isa;    /* an instruction set of docs/types.md, such as "avx2"; the default is the fastest */
    int threads;        /* for loading; the default is every processor */
    const char *device; /* "cpu" (the default) or "cuda" */

    const struct unflip_guard *guards; /* your own, from unflip_guard.h, which `protect` may name */
    size_t guard_count;

    const char *sha256; /* in hex: the model must be the pack that has this SHA-256, once it is mended */
    bool in_place;      /* see unflip_model_open_memory */
} unflip_model_options;

/* Opens a checkpoint's folder, an ONNX file or a pack. Its weight files stay open, as the last resort of a
 * repair. A pack has its own `dtype`, and its own default for `protect`. */
UNFLIP_API unflip_model *unflip_model_open(const char *folder, const unflip_model_options *options,
                                           unflip_error *err);

/* Opens a pack (see unflip_pack.h) that lies in memory. The bytes must outlast the model, as the last resort
 * of a repair, and are only read. With `in_place` the model has no copy of the weights, but uses them where
 * they lie: the bytes must then be writable, be aligned to 64, and serve no other model. */
UNFLIP_API unflip_model *unflip_model_open_memory(const void *bytes, size_t size,
                                                  const unflip_model_options *options, unflip_error *err);
UNFLIP_API void unflip_model_close(unflip_model *model); /* after its sessions; NULL is allowed */

/* An input or an output, as the model declares it. */
typedef struct {
    const char *name;
    const char *dtype;  /* as NumPy names it: "float32", "int64", "bool" and so on */
    unflip_shape shape; /* a size of 0 is free */
    bool optional;      /* an input that may be left out */
    bool probabilities; /* an output that has been through a sigmoid or a softmax */
} unflip_port;

/* Strings and arrays belong to the model. */
typedef struct {
    const char *architecture, *isa, *dtype, *protect;
    bool takes_images;
    bool can[UNFLIP_SCORE + 1];
    unflip_mode usual_mode;
    size_t embedding_width, max_tokens, weight_count, site_count;
    size_t weight_bytes, guard_bytes;
    const char *const *labels;
    size_t label_count;
    unflip_head head;       /* a model with a head reads `text` and `second_text` as one pair */
    const char *similarity; /* how its embeddings are compared: "cosine", "dot", "euclidean" or "manhattan" */
    bool takes_texts;       /* a model that takes neither texts nor images takes only arrays */
    const unflip_port *inputs; /* the arrays that it takes, in place of a text or an image */
    size_t input_count;
    const unflip_port *outputs; /* of an imported graph; a checkpoint's follow from the mode */
    size_t output_count;
} unflip_model_info;

UNFLIP_API unflip_model_info unflip_model_describe(const unflip_model *model);

/* The text of a prompt in config_sentence_transformers.json, or NULL. */
UNFLIP_API const char *unflip_model_prompt(const unflip_model *model, const char *name);

typedef struct {
    const char *name, *role, *stack, *type;
    int layer, heads;                   /* -1 and 0 where it has none */
    size_t width;                       /* 0 for scores and softmax, which are [heads, queries, keys] */
    bool single;                        /* one row an input, and not one a token */
    size_t weight_rows, weight_columns; /* 0 where it has no weights */
    const char *weight_type;
    size_t bias;                      /* its length */
    bool tied;                        /* an earlier site has the same weights */
    double values, operations;        /* for an input and an output of `tokens` tokens */
    const char *op;                   /* what computes it, as "linear" or "convolution" */
    unflip_shape shape, weight_shape; /* a size of 0 counts tokens */
    size_t statistics;                /* values in a BatchNorm's mean and variance */
    size_t copy_bytes;                /* of operands that one thread packs or converts for it, at most */
} unflip_site;

/* Sites count from 0 to site_count, in the order in which a layer computes them. */
UNFLIP_API unflip_site unflip_model_site(const unflip_model *model, size_t index, double tokens);

/* Sessions */

typedef struct unflip_session unflip_session;

typedef struct {
    int threads;              /* the default is every processor */
    int beams;                /* the default is the checkpoint's */
    size_t max_length;        /* tokens written, counting the prompt or the start token */
    size_t max_new_tokens;    /* the same, not counting them */
    unflip_progress progress; /* of unflip_run: ten times a second at most, from one thread at a time */

    /* These replace the checkpoint's settings of the same names; 0 keeps the checkpoint's. */
    size_t min_new_tokens, no_repeat_ngram_size;
    double repetition_penalty;
    /* Tokens are drawn if any of these is set, or if the checkpoint asks for it and `beams` is 0. */
    bool do_sample;
    double temperature, top_p, min_p;
    size_t top_k;
    uint64_t sampling_seed; /* with the input's tokens, it decides every draw */

    /* Seconds from the start of unflip_run after which no input is run again, but refused. Until then an
     * input is run again for as long as each failure is explained by damage that was then mended. */
    double deadline;
    /* unflip_run computes in a forked worker that shares the weights. One that crashes, or that finishes
     * nothing for `deadline`, is replaced, and its inputs are run again. docs/stress.md has the details. */
    bool isolate;
    bool logits; /* UNFLIP_SCORE also gives every token's logits, as the output "logits". This allocates */
} unflip_session_options;

UNFLIP_API unflip_session *unflip_session_new(unflip_model *model, const unflip_session_options *options,
                                              unflip_error *err);
UNFLIP_API void unflip_session_free(unflip_session *session); /* NULL is allowed */

/* Fills in results[count], whose vectors, texts and predictions belong to the session until its next call. A
 * result does not depend on the other inputs, the threads or, in f32 and int8, the instruction set. Fails
 * if any result is `bad`, and the others are then still good. The error is that of the first input that was
 * `rejected`, or else UNFLIP_ERROR_FAULT. Any other failure marks every result `bad`, and sets nothing else.
 */
UNFLIP_API bool unflip_run(unflip_session *session, unflip_mode mode, const unflip_input *inputs,
                           size_t count, unflip_result *results, unflip_error *err);

/* The most that one call of unflip_run will be given. */
typedef struct {
    size_t inputs;     /* the default is 1 */
    size_t text_bytes; /* of an input's prompt and texts together; the default is 4096 */
    size_t tokens;     /* of an input; the default is max_tokens, to which texts are cut */
    int width, height; /* of `pixels`; the default is the size that the model reads */
} unflip_limits;

/* Sets the session up for a mode. From then on, while calls keep within the limits, unflip_run in that mode
 * and unflip_model_scrub allocate nothing, nor do the libraries under them, even to repair a fault. Beyond
 * the limits, or without this call, memory grows as it is needed. Three things are not covered: decoding an
 * `image_path` (give `pixels`), unflip_inject's faults, and the fresh pages to which weights move when their
 * damage outlasts a repair, as a stuck bit's does. */
UNFLIP_API bool unflip_reserve(unflip_session *session, unflip_mode mode, const unflip_limits *limits,
                               unflip_error *err);

/* `rows` and `columns` are the last two axes of its shape, and `heads` counts the others together. A
 * decoder's rows are the tokens that were fed to it, along beam 0. Masked keys read as 0. */
typedef struct {
    size_t heads, rows, columns;
    const float *values; /* the session's, until its next call */
    unflip_shape shape;
} unflip_tensor;

/* A site's values for one input, without faults. */
UNFLIP_API bool unflip_read_site(unflip_session *session, unflip_mode mode, const unflip_input *input,
                                 const char *site, unflip_tensor *tensor, unflip_error *err);

/* A site's weights as they are in memory, with the axes that a fault list indexes. `name` is a site's, or
 * ends in
 * ".bias" or another such suffix. Narrow weights are widened, and scaled. */
UNFLIP_API bool unflip_read_weights(unflip_session *session, const char *name, unflip_tensor *tensor,
                                    unflip_error *err);

/* Protection */

/* Totals since the model was opened, over all its sessions. */
typedef struct {
    uint64_t alarms;        /* failed checks, and rows in which a value was suppressed */
    uint64_t repairs;       /* blocks that were computed again and then passed */
    uint64_t reruns;        /* inputs that were run again */
    uint64_t restores;      /* times that damaged weights came back from the code in memory */
    uint64_t reloads;       /* times that they had to be read from the checkpoint */
    uint64_t failures;      /* results known to be bad */
    uint64_t core_failures; /* inputs that kept failing on one core, and passed on another */
    int failed_core;        /* the last such core, as the system numbers them; -1 if there is none */
} unflip_counts;

UNFLIP_API unflip_counts unflip_model_counts(const unflip_model *model);

/* In the order of unflip_counts. */
typedef enum {
    UNFLIP_EVENT_ALARM,
    UNFLIP_EVENT_REPAIR,
    UNFLIP_EVENT_RERUN,
    UNFLIP_EVENT_RESTORE,
    UNFLIP_EVENT_RELOAD,
    UNFLIP_EVENT_FAILURE,
    UNFLIP_EVENT_CORE_FAILURE
} unflip_event_kind;

typedef struct {
    unflip_event_kind kind;
    uint64_t
        count; /* what it adds to its total. One input's alarms come as one event, and so do its repairs */
    int site;  /* for unflip_model_site: where a check kept failing; -1 if unknown */
    int core;  /* on which that happened; -1 if unknown */
} unflip_event;

/* `report` is called on the thread that runs or scrubs the model, so several may call it at once. It should
 * be quick, and of this library it may call only unflip_model_counts and unflip_model_site. */
typedef struct {
    void (*report)(void *context, const unflip_event *event);
    void *context;
} unflip_listener;

/* Replaces the model's listener. Call it while no other thread uses or scrubs the model. */
UNFLIP_API void unflip_model_listen(unflip_model *model, unflip_listener listener);

/* Verifies about `bytes` more of the weights and the guard's data, and a like share of the graph and the
 * tokenizer's tables. It goes round and round, and restores any damage that it finds. SIZE_MAX verifies
 * everything. Call it when idle, or from a thread of its own: a flip that no input has met yet raises no
 * alarm. */
UNFLIP_API bool unflip_model_scrub(unflip_model *model, size_t bytes, unflip_error *err);

/* Starts such a thread, unless the model has one or is not protected by "repair". The default pace is 64 MB a
 * second, or less where that would go round more than once a second. Stop it before a fork(), and while the
 * model's protection is replaced; closing the model stops it too. One thread at a time may call these two. */
UNFLIP_API bool unflip_model_start_scrubbing(unflip_model *model, size_t bytes_per_second, unflip_error *err);
UNFLIP_API void unflip_model_stop_scrubbing(unflip_model *model);

/* Faults */

/* Each string is written as its flag is in docs/faults.md. */
typedef struct {
    const char *sites, *target, *layers, *heads, *bits, *rate, *flips, *shape, *kind, *strike;
    size_t count, trials;
    uint64_t seed;
    const char *list; /* a fault list to replay */
    const char *log;  /* where to write the faults that land */
    const char *ber, *phase, *steps;
    const char *counts; /* in place of `count`: a list, as "1,2,4" */
    bool permanent;
    const struct unflip_fault_model *model; /* your own, from unflip_fault_model.h; or NULL */
} unflip_faults;

/* Strikes the sites of this mode in the session's later runs, numbering their inputs from 0. Weight faults
 * are in the model's memory for the length of each call, where other sessions meet them too. */
UNFLIP_API bool unflip_inject(unflip_session *session, unflip_mode mode, const unflip_faults *faults,
                              unflip_error *err);

/* As unflip_read_site, in a run with the faults that unflip_inject gives input 0. Where the session's
 * protection has the input run again, values are those of the first pass that reached them. */
UNFLIP_API bool unflip_read_faulty_site(unflip_session *session, unflip_mode mode, const unflip_input *input,
                                        const unflip_faults *faults, const char *site, unflip_tensor *tensor,
                                        unflip_error *err);

typedef struct {
    uint64_t landed, missed;
} unflip_injected;

/* Ends the injection, and completes the log. */
UNFLIP_API bool unflip_inject_end(unflip_session *session, unflip_injected *injected, unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
