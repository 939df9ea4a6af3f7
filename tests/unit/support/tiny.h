/* Small models with seeded random weights, written as real checkpoint folders. */
#ifndef UF_TEST_TINY_H
#define UF_TEST_TINY_H

#include "base/random.h"
#include "support/scratch.h"
#include "unflip_study.h"

typedef enum {
    TINY_BERT,
    TINY_CLASSIFIER,
    TINY_GTE,
    TINY_T5,
    TINY_LLAMA,
    TINY_RESNET, /* this kind and those after it take images */
    TINY_SWIN,
    TINY_RESNEXT,
    TINY_KINDS
} tiny_kind;

enum { TINY_TEXTS = 12 };
enum { TINY_WIDE_SEED = 1000002 }; /* its feed-forward layers are too wide for one task */

typedef struct {
    char *folder, *data; /* data: a file with the texts or the images' paths, one a line */
    unflip_input inputs[TINY_TEXTS];
    char texts[TINY_TEXTS][512];
} tiny;

/* The seed also chooses the widths, some of them awkward. `parent` is a scratch folder. */
void tiny_write(tiny *t, const char *parent, tiny_kind kind, uint64_t seed);
void tiny_free(tiny *t);

unflip_model *tiny_open(const tiny *t, const char *protect, const char *dtype);

/* A hash of the bits of every text's result, from a session of its own. `faults` may be NULL. */
uint64_t tiny_digest(const tiny *t, unflip_model *model, int threads, size_t batch,
                     const unflip_faults *faults);

#define assert_ok(call, err)                                                                                 \
    do {                                                                                                     \
        if (!(call))                                                                                         \
            fail_msg("%s: %s", #call, (err).message);                                                        \
    } while (0)

#endif
