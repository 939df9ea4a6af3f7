/* One result of embed, classify, translate, generate or forward as a line of text or of JSON. */
#include "cli/results.h"

#include <string.h>

#include "formats/array.h"
#include "formats/json.h"
#include "formats/vectors.h"
#include "report/terminal.h"

static bool is_usable(const unflip_result *result) {
    return result->finite && !result->bad;
}

static const char *text_of(const uf_answered *a, const unflip_prediction *prediction) {
    if (!a->input->text) /* it was given as token ids */
        return NULL;
    return prediction->in_second_text ? a->input->second_text : a->input->text;
}

/* The characters of the input that a prediction is about. The caller frees them. */
static char *copy_span(const uf_answered *a, const unflip_prediction *prediction, unflip_error *err) {
    if (!text_of(a, prediction))
        return uf_format(err, "%zu", prediction->token);
    const size_t size = prediction->end - prediction->start;
    char *copy = UF_NEW(char, size + 1, err);
    if (copy)
        memcpy(copy, text_of(a, prediction) + prediction->start, size);
    return copy;
}

static size_t count_characters(const char *utf8, size_t bytes) {
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += !utf8 || ((unsigned char)utf8[i] & 0xC0) != 0x80;
    return count;
}

/* `text` may be NULL, which is written as null. */
static bool put_json_text(FILE *out, const char *before, const char *text, unflip_error *err) {
    json_t *json = uf_json_string(text);
    char *quoted = uf_json_dump(json, err);
    const bool ok = quoted != NULL;
    if (ok)
        fprintf(out, "%s%s", before, quoted);
    free(quoted);
    json_decref(json);
    return ok;
}

static bool put_json_label(FILE *out, const char *before, const uf_answered *a, int label, double probability,
                           unflip_error *err) {
    if (!put_json_text(out, before, a->info->labels[label], err))
        return false;
    fprintf(out, ", \"index\": %d, \"probability\": %.6g", label, probability);
    return true;
}

static void put_json_offsets(FILE *out, const uf_answered *a, const unflip_prediction *prediction) {
    const char *text = text_of(a, prediction);
    fprintf(out, ", \"start\": %zu, \"end\": %zu", count_characters(text, prediction->start),
            count_characters(text, prediction->end));
}

static bool put_json_token(FILE *out, const uf_answered *a, const unflip_prediction *token,
                           unflip_error *err) {
    char *text = copy_span(a, token, err);
    const bool ok = text && put_json_text(out, ", \"text\": ", text, err);
    free(text);
    put_json_offsets(out, a, token);
    if (token->in_second_text)
        fputs(", \"in_second_text\": true", out);
    return ok;
}

static bool put_json_predictions(FILE *out, const uf_answered *a, unflip_error *err) {
    const bool tokens = a->info->head == UNFLIP_HEAD_TOKENS, boxes = a->info->head == UNFLIP_HEAD_BOXES;
    fprintf(out, ", \"%s\": %s",
            tokens  ? "tokens"
            : boxes ? "boxes"
                    : "labels",
            is_usable(a->result) ? "[" : "null");
    if (!is_usable(a->result))
        return true;
    for (size_t i = 0; i < a->result->prediction_count; i++) {
        const unflip_prediction *p = &a->result->predictions[i];
        if (!put_json_label(out, i ? ", {\"label\": " : "{\"label\": ", a, p->label, p->probability, err) ||
            (tokens && !put_json_token(out, a, p, err)))
            return false;
        if (boxes) {
            fputs(", \"box\": ", out);
            uf_write_json_vector(out, p->box, 4);
        }
        fputc('}', out);
    }
    fputc(']', out);
    return true;
}

static bool put_json_answer(FILE *out, const uf_answered *a, unflip_error *err) {
    const unflip_result *result = a->result;
    if (!put_json_text(out, ", \"answer\": ", is_usable(result) ? result->text : NULL, err))
        return false;
    if (is_usable(result) && result->prediction_count) {
        put_json_offsets(out, a, result->predictions);
        fprintf(out, ", \"probability\": %.6g", result->probability);
    }
    return true;
}

static void put_json_rows(FILE *out, const unflip_result *result, size_t columns) {
    fputc('[', out);
    for (size_t first = 0; first < result->width; first += columns) {
        fputs(first ? ", " : "", out);
        uf_write_json_vector(out, result->vector + first, columns);
    }
    fputc(']', out);
}

static bool put_json_class(FILE *out, const uf_answered *a, unflip_error *err) {
    const unflip_result *result = a->result;
    const unflip_head head = a->info->head;
    const bool by_token = head == UNFLIP_HEAD_TOKENS || head == UNFLIP_HEAD_ANSWER;
    if (head == UNFLIP_HEAD_BOXES)
        return put_json_predictions(out, a, err);
    if (!by_token &&
        !(is_usable(result) ? put_json_label(out, ", \"label\": ", a, result->label, result->probability, err)
                            : put_json_text(out, ", \"label\": ", NULL, err)))
        return false;
    if ((head == UNFLIP_HEAD_LABELS || head == UNFLIP_HEAD_TOKENS) && !put_json_predictions(out, a, err))
        return false;
    if (head == UNFLIP_HEAD_ANSWER && !put_json_answer(out, a, err))
        return false;
    if (result->bad)
        return true;
    fputs(", \"logits\": ", out);
    if (by_token)
        put_json_rows(out, result, a->info->label_count);
    else
        uf_write_json_vector(out, result->vector, result->width);
    return true;
}

static bool put_json_arrays(FILE *out, const unflip_result *result, unflip_error *err) {
    fprintf(out, ", \"outputs\": %s", result->bad ? "null" : "{");
    for (size_t i = 0; !result->bad && i < result->output_count; i++) {
        const unflip_array *output = &result->outputs[i];
        char shape[UF_SHAPE_TEXT_SIZE];
        if (!put_json_text(out, i ? ", " : "", output->name, err))
            return false;
        fprintf(out, ": {\"shape\": %s, \"values\": ", uf_shape_text(&output->shape, "0", shape));
        uf_write_json_vector(out, output->data, uf_element_count(&output->shape));
        fputc('}', out);
    }
    fputs(result->bad ? "" : "}", out);
    return true;
}

static void put_json_flag(FILE *out, const char *name, bool value) {
    fprintf(out, ", \"%s\": %s", name, value ? "true" : "false");
}

static bool put_json(FILE *out, const uf_answered *a, unflip_error *err) {
    const unflip_result *result = a->result;
    const bool written = a->mode == UNFLIP_WRITE;
    fprintf(out, "{\"input\": %zu", a->number);
    if ((a->input->image_path && !put_json_text(out, ", \"path\": ", a->input->image_path, err)) ||
        !(a->as_arrays ? put_json_arrays(out, result, err)
          : written    ? put_json_text(out, ", \"text\": ", is_usable(result) ? result->text : NULL, err)
                       : put_json_class(out, a, err)))
        return false;
    if (a->info->takes_texts)
        put_json_flag(out, "truncated", result->truncated);
    if (written)
        put_json_flag(out, "reached_limit", result->reached_limit);
    put_json_flag(out, "alarm", result->alarm);
    put_json_flag(out, "bad", result->bad);
    fputc('}', out);
    return true;
}

static void put_scored(FILE *out, const char *text, double probability) {
    uf_put_text(out, text);
    fprintf(out, "\t%.4f", probability);
}

static bool put_tokens(FILE *out, const uf_answered *a, unflip_error *err) {
    for (size_t i = 0; i < a->result->prediction_count; i++) {
        const unflip_prediction *token = &a->result->predictions[i];
        char *text = copy_span(a, token, err);
        if (!text)
            return false;
        fputs(i ? " " : "", out);
        uf_put_text(out, text);
        fputc('/', out);
        uf_put_text(out, a->info->labels[token->label]);
        free(text);
    }
    return true;
}

static bool put_class(FILE *out, const uf_answered *a, unflip_error *err) {
    const unflip_result *result = a->result;
    if (a->input->image_path) {
        uf_put_text(out, a->input->image_path);
        fputc('\t', out);
    }
    if (!is_usable(result)) {
        fputs(result->rejected ? "(unreadable)" : result->bad ? "(fault)" : "(not finite)", out);
        return true;
    }
    switch (a->info->head) {
    case UNFLIP_HEAD_TOKENS: return put_tokens(out, a, err);
    case UNFLIP_HEAD_ANSWER: put_scored(out, result->text ? result->text : "", result->probability); break;
    case UNFLIP_HEAD_BOXES:
    case UNFLIP_HEAD_LABELS:
        for (size_t i = 0; i < result->prediction_count; i++) {
            fputs(i ? "\t" : "", out);
            put_scored(out, a->info->labels[result->predictions[i].label],
                       result->predictions[i].probability);
            const float *box = result->predictions[i].box;
            if (a->info->head == UNFLIP_HEAD_BOXES)
                fprintf(out, "\t%.5g,%.5g,%.5g,%.5g", box[0], box[1], box[2], box[3]);
        }
        break;
    default: put_scored(out, a->info->labels[result->label], result->probability);
    }
    return true;
}

bool uf_print_result(FILE *out, const uf_answered *a, bool json, unflip_error *err) {
    const unflip_result *result = a->result;
    bool ok = true;
    if (a->as_arrays || (json && a->mode != UNFLIP_EMBED))
        ok = put_json(out, a, err);
    else if (a->mode == UNFLIP_EMBED && result->bad)
        fputs("null", out);
    else if (a->mode == UNFLIP_EMBED)
        uf_write_json_vector(out, result->vector, result->width);
    else if (a->mode == UNFLIP_CLASSIFY)
        ok = put_class(out, a, err);
    else if (!result->bad)
        uf_put_text(out, result->text);
    fputc('\n', out);
    return ok;
}
