/* Matches a caller's arrays with the inputs that a model declares. */
#ifndef UF_MODELS_PORTS_H
#define UF_MODELS_PORTS_H

#include "formats/array.h"

enum { UF_MAX_PORTS = 64 };

/* The port that an array of this name feeds, or -1. An array without a name goes by its place. */
int uf_find_port(const unflip_port *ports, size_t count, const char *name, size_t place);

/* Whether the shape has the port's rank and each of its fixed sizes. */
bool uf_fits_port(const unflip_port *port, const unflip_shape *shape);

/* Puts the input's arrays in the ports' order, after checking their names, types and shapes. An optional
 * input that was left out has no data. Integers may feed a port of floats; floats never feed one of integers.
 */
bool uf_match_arrays(const unflip_port *ports, size_t count, const unflip_input *input, unflip_array *ordered,
                     unflip_error *err);

/* "pixel_values float32 [1, 3, ?, ?], ...", for messages. */
enum { UF_PORTS_TEXT_SIZE = 512 };
const char *uf_ports_text(const unflip_port *ports, size_t count, char text[UF_PORTS_TEXT_SIZE]);

#endif
