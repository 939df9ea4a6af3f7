/* Exact match and F1 of short answers, as SQuAD's evaluation defines them (Rajpurkar et al. 2016). */
#ifndef UF_TASKS_ANSWER_MATCH_H
#define UF_TASKS_ANSWER_MATCH_H

#include "text/unicode.h"

/* Lowercase words with one space between them, without ASCII punctuation or English articles. */
bool uf_normalize_answer(uf_span answer, uf_bytes *words, unflip_error *err);

/* Of two normalized answers, by the words that they share. */
bool uf_answer_f1(const char *given, const char *wanted, double *f1, unflip_error *err);

#endif
