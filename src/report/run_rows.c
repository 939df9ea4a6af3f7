/* A run's fault, output and score, from the details in a campaign's file. */
#include "report/run_rows.h"

#include <inttypes.h>

static const double HALF_MARKS = 50;

/* The piece's bytes are copied, since the details' texts point into them. */
static bool take_piece(void *context, const uf_run_piece *piece, unflip_error *err) {
    uf_trial_details *details = context;
    if (!piece->header.detail_bytes)
        return true;
    char *copy = uf_arena_alloc(&details->texts, piece->header.detail_bytes, err);
    if (!copy)
        return false;
    const char *at = memcpy(copy, piece->details, piece->header.detail_bytes),
               *end = at + piece->header.detail_bytes;
    uf_details_history history;
    uf_begin_details(&history);
    for (const uf_run *run = piece->runs; run < piece->runs + piece->header.runs; run++) {
        if (run->input >= details->runs.count ||
            !uf_read_details(&at, end, &history, &details->runs.items[run->input]))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "the runs of cell %u are damaged", piece->header.cell);
        details->known.items[run->input] = true;
    }
    return true;
}

bool uf_read_trial_details(uf_trial_details *details, const uf_report_source *source, size_t cell,
                           size_t trial, unflip_error *err) {
    uf_arena_free(&details->texts);
    details->known.count = details->runs.count = 0;
    return UF_EXTEND(&details->runs, source->inputs, err) &&
           UF_EXTEND(&details->known, source->inputs, err) &&
           uf_store_visit(source->store, cell, trial, trial + 1, take_piece, details, err);
}

void uf_trial_details_free(uf_trial_details *details) {
    free(details->runs.items);
    free(details->known.items);
    uf_arena_free(&details->texts);
}

static const char *index_text(uf_phrase *text, const uf_stored_fault *fault) {
    size_t used = 0;
    for (int i = 0; i < fault->rank; i++)
        used += (size_t)snprintf(text->text + used, sizeof text->text - used, "%s%zu", i ? ", " : "[",
                                 fault->index[i]);
    snprintf(text->text + used, sizeof text->text - used, "%s", fault->rank ? "]" : "[]");
    return text->text;
}

static const char *bits_text(uf_phrase *text, uint32_t bits) {
    snprintf(text->text, sizeof text->text, "0x%08" PRIx32, bits);
    return text->text;
}

static void add_fault(uf_run_row *row, uf_run_texts *texts, const uf_stored_fault *fault) {
    row->site = fault->site, row->index = index_text(&texts->index, fault);
    row->old_bits = bits_text(&texts->old_bits, fault->before);
    row->new_bits = bits_text(&texts->new_bits, fault->after);
    row->old_value = (uf_datum){.kind = UF_DATUM_REAL, .number = uf_stored_value(fault->type, fault->before)};
    row->new_value = (uf_datum){.kind = UF_DATUM_REAL, .number = uf_stored_value(fault->type, fault->after)};
}

static const char *output_text(uf_phrase *text, const uf_run_details *details) {
    if (!details->own_output || (isnan(details->output.number) && !*details->output.text))
        return NULL;
    if (isnan(details->output.number))
        return details->output.text;
    *text = uf_say("%.9g", details->output.number);
    return text->text;
}

void uf_add_run_details(uf_run_row *row, uf_run_texts *texts, const uf_trial_details *all_own,
                        const uf_trial_details *all_clean, size_t input) {
    const uf_run_details *own = &all_own->runs.items[input], *clean = &all_clean->runs.items[input];
    row->old_value = row->new_value = row->became_wrong = (uf_datum){.kind = UF_DATUM_NULL};
    row->score = row->clean_score = NAN;
    if (!all_own->known.items[input])
        return;
    if (own->fault.site)
        add_fault(row, texts, &own->fault);
    row->clean_output = output_text(&texts->clean_output, clean);
    row->output = own->own_output ? output_text(&texts->output, own) : row->clean_output;
    row->clean_score = clean->own_score ? clean->score : NAN;
    row->score = own->own_score ? own->score : row->clean_score;
    if (clean->graded)
        row->became_wrong = (uf_datum){.kind = UF_DATUM_FLAG,
                                       .number = row->clean_score > HALF_MARKS && row->score <= HALF_MARKS};
}
