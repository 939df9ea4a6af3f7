#include "cuda/mirrors.h"

static uf_mirror *mirror_of(const uf_mirrors *m, const void *host) {
    for (size_t i = 0; i < m->list.count; i++)
        if ((uintptr_t)host - (uintptr_t)m->list.items[i].host < UF_MAX(m->list.items[i].size, 1))
            return &m->list.items[i];
    return NULL;
}

static bool upload(const uf_device *device, const uf_mirror *mirror, size_t first, size_t size,
                   unflip_error *err) {
    device->calls->use(device->number);
    device->calls->transfer(mirror->copy + first, mirror->host + first, size);
    return uf_device_wait(device, err);
}

static bool add_new(uf_mirrors *m, const void *host, size_t size, unflip_error *err) {
    const size_t margin = UF_LANES * sizeof(float); /* kernels read whole vectors, from any column */
    const uf_mirror mirror = {.host = host,
                              .copy = uf_device_alloc(m->device, size + margin, false, err),
                              .size = size,
                              .users = 1};
    if (mirror.copy && upload(m->device, &mirror, 0, size, err) && UF_PUSH(&m->list, mirror, err))
        return true;
    uf_device_free(m->device, mirror.copy, false);
    return false;
}

bool uf_mirrors_add(uf_mirrors *m, const void *host, size_t size, unflip_error *err) {
    pthread_mutex_lock(&m->lock);
    uf_mirror *known = mirror_of(m, host);
    if (known)
        known->users++;
    const bool ok = known || add_new(m, host, size, err);
    pthread_mutex_unlock(&m->lock);
    return ok;
}

void uf_mirrors_remove(uf_mirrors *m, const void *host) {
    pthread_mutex_lock(&m->lock);
    uf_mirror *mirror = mirror_of(m, host);
    if (mirror && !--mirror->users) {
        uf_device_free(m->device, mirror->copy, false);
        *mirror = m->list.items[--m->list.count];
    }
    pthread_mutex_unlock(&m->lock);
}

void uf_mirrors_free(uf_mirrors *m) {
    for (size_t i = 0; i < m->list.count; i++)
        uf_device_free(m->device, m->list.items[i].copy, false);
    free(m->list.items);
}

void *uf_mirrored(uf_mirrors *m, const void *host) {
    if (!host)
        return NULL;
    pthread_mutex_lock(&m->lock);
    const uf_mirror *mirror = mirror_of(m, host);
    void *copy = mirror ? mirror->copy + ((const char *)host - mirror->host) : NULL;
    pthread_mutex_unlock(&m->lock);
    return copy;
}

bool uf_mirrors_refresh(uf_mirrors *m, size_t bytes, unflip_error *err) {
    pthread_mutex_lock(&m->lock);
    size_t total = 0;
    for (size_t i = 0; i < m->list.count; i++)
        total += m->list.items[i].size;
    bool ok = true;
    for (size_t left = UF_MIN(bytes, total); ok && left;) {
        if (m->next >= m->list.count || m->next_byte >= m->list.items[m->next].size) {
            m->next = m->next + 1 < m->list.count ? m->next + 1 : 0;
            m->next_byte = 0;
            continue;
        }
        const uf_mirror *mirror = &m->list.items[m->next];
        const size_t size = UF_MIN(left, mirror->size - m->next_byte);
        ok = upload(m->device, mirror, m->next_byte, size, err);
        m->next_byte += size, left -= size;
    }
    pthread_mutex_unlock(&m->lock);
    return ok;
}
