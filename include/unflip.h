#ifndef UNFLIP_H
#define UNFLIP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNFLIP_VERSION "0.1.0"
#define UNFLIP_API __attribute__((visibility("default")))

typedef enum {
    UNFLIP_OK,
    UNFLIP_ERROR_MEMORY,
    UNFLIP_ERROR_IO,          /* a file or the network */
    UNFLIP_ERROR_FORMAT,      /* a damaged or malformed file or input */
    UNFLIP_ERROR_UNSUPPORTED, /* well formed, but not implemented */
    UNFLIP_ERROR_LIMIT,       /* past a limit in docs/limits.md */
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
    UNFLIP_CLASSIFY, /* logits and a label */
    UNFLIP_WRITE,    /* text: a translation, or a prompt's continuation */
    UNFLIP_SCORE     /* the text's negative log-likelihood */
} unflip_mode;

/* A text, an image file or an image in memory. Leave the other fields zero. */
typedef struct {
    const char *text;        /* UTF-8 */
    const char *second_text; /* for classifiers of text pairs */
    const char *prompt;      /* put before the text; NULL means the model's default prompt */
    const char *image_path;  /* JPEG or PNG */
    const uint8_t *pixels;   /* [height, width, 3], RGB */
    int width, height;
} unflip_input;

typedef struct {
    float *vector; /* EMBED: the embedding; CLASSIFY: the logits */
    size_t width;
    int label;      /* CLASSIFY: the first greatest logit, a NaN counting as greatest */
    char *text;     /* WRITE */
    double loss;    /* SCORE: in nats, summed over `tokens` */
    size_t tokens;  /* WRITE: tokens written; SCORE: tokens predicted */
    float margin;   /* CLASSIFY, WRITE: the least lead of a choice over its runner-up */
    bool finite;    /* no NaN or infinity in the output */
    bool truncated; /* the text was cut to the model's limit */
    bool alarm;     /* a check failed, or a value was suppressed */
    bool bad;       /* known to be wrong: do not use it */
} unflip_result;

#endif
