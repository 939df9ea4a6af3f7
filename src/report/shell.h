/* Command lines that are safe to paste into a shell, whatever their words hold. */
#ifndef UF_REPORT_SHELL_H
#define UF_REPORT_SHELL_H

#include "base/memory.h"
#include "formats/json.h"

/* Appends a word, after a space unless it is the first. */
bool uf_append_word(uf_bytes *line, const char *word, unflip_error *err);

/* A stored line may be anyone's, so it is split and quoted anew. These give JSON's null if it is not a
 * command of ours, and NULL when memory runs out. */
json_t *uf_safe_command(const char *line);
/* `tolerance` and `dtype` replace the line's own, unless they are 0 and NULL. */
json_t *uf_replay_command(const char *line, double cell, double trial, double input, double tolerance,
                          const char *dtype);

#endif
