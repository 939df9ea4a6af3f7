#include "tasks/array_split.h"

#include <math.h>
#include <string.h>

#include "tasks/examples.h"

typedef struct {
    const unflip_port *ports;
    size_t port_count;
    bool labelled;
    uf_split *split;
} cutting;

/* An array as so many parts of one shape, end to end. */
typedef struct {
    unflip_array first;
    size_t count;
    bool shared; /* every input gets all of it */
} parts;

static bool is_label(const cutting *c, const char *name) {
    return name && (!strcmp(name, "label") || !strcmp(name, "labels")) &&
           uf_find_port(c->ports, c->port_count, name, 0) < 0;
}

/* np.savez names the arrays that it is given without names arr_0, arr_1 and so on. A lone array needs no
 * name. */
static int port_for(const cutting *c, const char *name, size_t place, bool alone) {
    const int named = uf_find_port(c->ports, c->port_count, name, place);
    size_t needed = 0;
    for (size_t i = 0; i < c->port_count; i++)
        needed += !c->ports[i].optional;
    if (named >= 0 || !name)
        return named;
    if (!strncmp(name, "arr_", 4) && name[4] && !name[4 + strspn(name + 4, "0123456789")])
        return uf_find_port(c->ports, c->port_count, NULL, strtoul(name + 4, NULL, 10));
    return alone && needed == 1 && !c->ports->optional ? 0 : -1;
}

static unflip_shape without_first_axis(const unflip_shape *shape) {
    unflip_shape rest = {.rank = shape->rank - 1};
    memcpy(rest.sizes, shape->sizes + 1, rest.rank * sizeof *rest.sizes);
    return rest;
}

/* A shape that fits in no way is left whole, for uf_match_arrays to refuse. */
static parts cut_array(const unflip_port *port, const unflip_array *array, bool *stacked) {
    const unflip_shape *given = &array->shape;
    const bool has_batch_axis = port->shape.rank && port->shape.sizes[0] <= 1;
    parts cut = {.first = *array, .count = 1};
    cut.first.name = port->name;
    if (given->rank == port->shape.rank && has_batch_axis) {
        cut.count = given->sizes[0];
        cut.first.shape.sizes[0] = 1;
    } else if (given->rank == port->shape.rank + 1) {
        cut.count = given->sizes[0];
        cut.first.shape = without_first_axis(given);
    } else if (given->rank + 1 == port->shape.rank && has_batch_axis) {
        cut.first.shape = (unflip_shape){.rank = port->shape.rank, .sizes = {1}};
        memcpy(cut.first.shape.sizes + 1, given->sizes, given->rank * sizeof *given->sizes);
    } else {
        cut.shared = true;
    }
    if (!uf_fits_port(port, &cut.first.shape))
        cut.first.shape = *given;
    *stacked |= given->rank > port->shape.rank;
    return cut;
}

static bool add_labels(const cutting *c, const unflip_array *labels, size_t count, unflip_error *err) {
    char shape[UF_SHAPE_TEXT_SIZE];
    if (!labels)
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "the task needs an array named \"label\", with each input's class");
    if (uf_element_count(&labels->shape) != count)
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "\"%s\" has the shape %s, and must hold one class for each of %zu inputs",
                       labels->name, uf_shape_text(&labels->shape, "0", shape), count);
    for (size_t i = 0; i < count; i++) {
        const double label = labels->type == UNFLIP_INT64 ? (double)((const int64_t *)labels->data)[i]
                                                          : ((const float *)labels->data)[i];
        if (!(label >= 0 && label <= INT32_MAX && label == floor(label)))
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "\"%s\"[%zu] is %g, and a class is a whole number from 0", labels->name, i, label);
        if (!UF_PUSH(&c->split->labels, (int64_t)label, err))
            return false;
    }
    return true;
}

static bool count_inputs(const parts *cuts, size_t cut_count, size_t *count, unflip_error *err) {
    const parts *counted = NULL;
    for (const parts *cut = cuts; cut < cuts + cut_count; cut++) {
        if (counted && !cut->shared && cut->count != counted->count)
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "\"%s\" holds %zu inputs along its first axis, and \"%s\" holds %zu",
                           counted->first.name, counted->count, cut->first.name, cut->count);
        counted = cut->shared ? counted : cut;
    }
    *count = counted ? counted->count : 1;
    return true;
}

static bool add_inputs(const cutting *c, const parts *cuts, size_t cut_count, size_t count,
                       unflip_error *err) {
    uf_split *split = c->split;
    if (count > UF_MAX_ROWS - split->inputs.count)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "more inputs than the limit of %d", UF_MAX_ROWS);
    for (size_t i = 0; i < count; i++) {
        unflip_array *arrays = uf_arena_alloc(&split->arena, cut_count * sizeof *arrays, err);
        if (!arrays ||
            !UF_PUSH(&split->inputs, ((unflip_input){.arrays = arrays, .array_count = cut_count}), err))
            return false;
        for (size_t k = 0; k < cut_count; k++) {
            arrays[k] = cuts[k].first;
            if (i && !cuts[k].shared && arrays[k].data)
                arrays[k].data = (const char *)arrays[k].data + i * uf_array_bytes(&arrays[k]);
        }
    }
    return true;
}

/* The arrays that stand together: a whole file, or those of one number. */
static bool cut_group(const cutting *c, const unflip_array *arrays, size_t count, unflip_error *err) {
    char text[UF_PORTS_TEXT_SIZE];
    const unflip_array *labels = NULL;
    parts cuts[UF_MAX_PORTS];
    unflip_array firsts[UF_MAX_PORTS], ordered[UF_MAX_PORTS];
    size_t cut_count = 0, inputs;
    for (size_t i = 0; i < count; i++)
        labels = !labels && is_label(c, arrays[i].name) ? &arrays[i] : labels;
    for (const unflip_array *array = arrays; array < arrays + count; array++) {
        if (!uf_check_array(array, err))
            return uf_fail_at(err, "the array \"%s\"", array->name ? array->name : "");
        if (array == labels)
            continue;
        const int port = port_for(c, array->name, cut_count, count == 1 + (labels != NULL));
        if (port < 0 || cut_count == c->port_count)
            return uf_fail(err, UNFLIP_ERROR_USAGE,
                           "the model has no input for the array \"%s\"; it takes %s",
                           array->name ? array->name : "", uf_ports_text(c->ports, c->port_count, text));
        cuts[cut_count] = cut_array(&c->ports[port], array, &c->split->stacked);
        firsts[cut_count] = cuts[cut_count].first;
        if (!cuts[cut_count++].count)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" holds no inputs", c->ports[port].name);
    }
    return uf_match_arrays(c->ports, c->port_count,
                           &(unflip_input){.arrays = firsts, .array_count = cut_count}, ordered, err) &&
           count_inputs(cuts, cut_count, &inputs, err) &&
           (!c->labelled || add_labels(c, labels, inputs, err)) &&
           add_inputs(c, cuts, cut_count, inputs, err);
}

/* Arrays of different shapes stand in groups, by the numbers in their names. */

typedef struct {
    size_t number, place;
    unflip_array array; /* without the number in its name */
} numbered;

/* "3/pixels", or "arr_3" for a model with one input. */
static bool read_number(const cutting *c, const unflip_array *array, numbered *found) {
    const char *name = array->name;
    if (!name || uf_find_port(c->ports, c->port_count, name, 0) >= 0)
        return false;
    const bool unnamed = !strncmp(name, "arr_", 4) && c->port_count == 1;
    name += unnamed ? 4 : 0;
    const size_t digits = strspn(name, "0123456789");
    *found = (numbered){.number = strtoul(name, NULL, 10), .array = *array};
    found->array.name = unnamed || !name[digits] ? NULL : name + digits + 1;
    return digits && name[digits] == (unnamed ? '\0' : '/');
}

static int by_number(const void *a, const void *b) {
    const numbered *x = a, *y = b;
    return x->number != y->number ? (x->number > y->number) - (x->number < y->number)
                                  : (x->place > y->place) - (x->place < y->place);
}

/* One array "label" may serve all the groups. */
static bool cut_groups(cutting c, numbered *found, size_t count, const unflip_array *labels,
                       unflip_error *err) {
    unflip_array group[UF_MAX_PORTS + 1];
    const bool shared_labels = c.labelled && labels;
    c.labelled &= !shared_labels;
    qsort(found, count, sizeof *found, by_number);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && found[end].number == found[first].number; end++)
            if (end - first < UF_COUNT(group))
                group[end - first] = found[end].array;
            else
                return uf_fail(err, UNFLIP_ERROR_LIMIT, "group %zu has more arrays than the limit of %d",
                               found[first].number, UF_MAX_PORTS);
        if (!cut_group(&c, group, end - first, err))
            return uf_fail_at(err, "group %zu", found[first].number);
    }
    return !shared_labels || add_labels(&c, labels, c.split->inputs.count, err);
}

bool uf_split_arrays(const unflip_port *ports, size_t port_count, const unflip_array *arrays, size_t count,
                     bool labelled, uf_split *split, unflip_error *err) {
    const cutting c = {.ports = ports, .port_count = port_count, .labelled = labelled, .split = split};
    *split = (uf_split){0};
    if (!port_count || port_count > UF_MAX_PORTS)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "arrays are read for a model, with 1 to %d inputs",
                       UF_MAX_PORTS);
    numbered *found = UF_NEW(numbered, count, err);
    const unflip_array *labels = NULL;
    size_t numbers = 0;
    for (size_t i = 0; found && i < count; i++) {
        if (read_number(&c, &arrays[i], &found[numbers]))
            found[numbers++].place = i;
        else if (is_label(&c, arrays[i].name) && uf_check_array(&arrays[i], NULL))
            labels = &arrays[i];
    }
    const bool grouped = numbers && numbers + (labels != NULL) == count;
    const bool ok =
        found && (grouped ? cut_groups(c, found, numbers, labels, err) : cut_group(&c, arrays, count, err));
    free(found);
    return ok;
}

void uf_split_free(uf_split *split) {
    free(split->inputs.items);
    free(split->labels.items);
    uf_arena_free(&split->arena);
    *split = (uf_split){0};
}
