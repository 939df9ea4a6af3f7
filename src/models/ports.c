#include "models/ports.h"

#include <stdio.h>
#include <string.h>

int uf_find_port(const unflip_port *ports, size_t count, const char *name, size_t place) {
    if (!name)
        return place < count ? (int)place : -1;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(ports[i].name, name))
            return (int)i;
    return -1;
}

bool uf_fits_port(const unflip_port *port, const unflip_shape *shape) {
    bool fits = shape->rank == port->shape.rank;
    for (size_t axis = 0; fits && axis < shape->rank; axis++)
        fits = !port->shape.sizes[axis] || port->shape.sizes[axis] == shape->sizes[axis];
    return fits;
}

const char *uf_ports_text(const unflip_port *ports, size_t count, char text[UF_PORTS_TEXT_SIZE]) {
    char shape[UF_SHAPE_TEXT_SIZE];
    *text = '\0';
    for (size_t i = 0, used = 0; i < count && used < UF_PORTS_TEXT_SIZE; i++)
        used += (size_t)snprintf(text + used, UF_PORTS_TEXT_SIZE - used, "%s%s %s %s%s", i ? ", " : "",
                                 ports[i].name, ports[i].dtype, uf_shape_text(&ports[i].shape, "?", shape),
                                 ports[i].optional ? " (optional)" : "");
    return text;
}

static bool check_array(const unflip_port *port, const unflip_array *array, unflip_error *err) {
    char given[UF_SHAPE_TEXT_SIZE], wanted[UF_SHAPE_TEXT_SIZE];
    if (!uf_check_array(array, err))
        return uf_fail_at(err, "the array for \"%s\"", port->name);
    if (array->type == UNFLIP_FLOAT32 && !strstr(port->dtype, "float"))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "\"%s\" takes %s, and was given floats", port->name,
                       port->dtype);
    return uf_fits_port(port, &array->shape) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "\"%s\" takes the shape %s, and was given %s", port->name,
                   uf_shape_text(&port->shape, "?", wanted), uf_shape_text(&array->shape, "0", given));
}

bool uf_match_arrays(const unflip_port *ports, size_t count, const unflip_input *input, unflip_array *ordered,
                     unflip_error *err) {
    char text[UF_PORTS_TEXT_SIZE];
    memset(ordered, 0, count * sizeof *ordered);
    for (size_t i = 0; i < input->array_count; i++) {
        const unflip_array *array = &input->arrays[i];
        const int port = uf_find_port(ports, count, array->name, i);
        if (port < 0)
            return uf_fail(err, UNFLIP_ERROR_USAGE,
                           "the model has no input for the array \"%s\"; it takes %s",
                           array->name ? array->name : "without a name", uf_ports_text(ports, count, text));
        if (ordered[port].name)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "two arrays were given for \"%s\"", ports[port].name);
        if (!check_array(&ports[port], array, err))
            return false;
        ordered[port] = *array;
        ordered[port].name = ports[port].name;
    }
    for (size_t i = 0; i < count; i++)
        if (!ordered[i].name && !ports[i].optional)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "no array was given for \"%s\"; the model takes %s",
                           ports[i].name, uf_ports_text(ports, count, text));
    return true;
}
