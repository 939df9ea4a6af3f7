/* An image file, a folder of them with a subfolder for each class, or CIFAR-10 binaries. */
#ifndef UF_TASKS_IMAGE_SET_H
#define UF_TASKS_IMAGE_SET_H

#include "tasks/examples.h"

typedef struct uf_image_set uf_image_set;

bool uf_names_images(const char *path);

/* `path` is the part of the source to read, and must outlast the set. */
uf_image_set *uf_image_set_open(const char *path, const uf_data_source *source, unflip_error *err);
void uf_image_set_close(uf_image_set *set); /* NULL is allowed */
bool uf_image_set_next(uf_image_set *set, uf_arena *arena, uf_example *example, bool *found,
                       unflip_error *err);

#endif
