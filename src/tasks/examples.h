/* The rows of a data set of texts, images or arrays, with their labels. */
#ifndef UF_TASKS_EXAMPLES_H
#define UF_TASKS_EXAMPLES_H

#include "tasks/inputs.h"

enum { UF_MAX_ROWS = 1 << 24 };

/* The usual names of columns, as formats/table.h spells them. */
#define UF_TEXT_COLUMN "text|sentence|source|src|input|prompt|query|question|content|review|comment_text"
#define UF_PAIR_COLUMNS                                                                                      \
    "sentence1|sent1|text1|sentence_a|text_a|question1|premise,"                                             \
    "sentence2|sent2|text2|sentence_b|text_b|question2|hypothesis"
#define UF_QUERY_COLUMNS "query|question,document|passage|context|doc"
/* What a model with a head reads as one pair. */
#define UF_HEAD_PAIR_LAYOUTS(more)                                                                           \
    UF_PAIR_COLUMNS more, "text,text_pair" more, UF_QUERY_COLUMNS more, "question,sentence" more
#define UF_RELEVANCE_COLUMN "label|relevance|relevant|score|labels"
#define UF_LABEL_COLUMN "label|labels|label_text|class|category|intent|sentiment|is_duplicate"

typedef struct {
    const char *path;              /* a file or a folder */
    const char *columns, *quoting; /* may be NULL */
    const char *const *usual;      /* layouts of one text or two, and then the label; not read for images */
    const unflip_port *ports;      /* the model's inputs, for arrays */
    size_t port_count;
    bool images, only_arrays, labelled;
    bool train; /* read the training set that goes with the path */
} uf_data_source;

typedef struct {
    unflip_input input;
    const char *label; /* without spaces around it */
    int number;        /* the label as a class number, or -1 */
    bool is_index;     /* a table gave the number, so it may be taken for an output of a model's head */
    size_t line;       /* 0 outside a table */
} uf_example;

typedef struct {
    uf_example *items;
    size_t count, capacity;
    const char *name, *columns; /* for messages */
    uf_arena arena;
} uf_examples;

/* Reads the first `most` rows, or all if that is 0. No rows at all is an error. Free them after a failure
 * too. */
bool uf_examples_load(const uf_data_source *source, size_t most, uf_examples *examples, unflip_error *err);
void uf_examples_free(uf_examples *examples);

/* Puts "FILE:LINE" before the error's message, and is false. */
bool uf_fail_at_example(const uf_examples *examples, const uf_example *example, unflip_error *err);

/* The layouts of a table without labels that suit a model's head, pairs first if it reads pairs. */
const char *const *uf_layouts_for_head(unflip_head head);

/* 0 or 1, false or true, no or yes; false for any other label. */
bool uf_read_yes_or_no(const uf_example *example, bool *yes);

bool uf_set_label(uf_arena *arena, const char *label, uf_example *example, unflip_error *err);

#endif
