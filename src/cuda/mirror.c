#include <dlfcn.h>
#include <string.h>

#include "graph/launch.h"

static bool load(uf_device *device, unflip_error *err) {
    /* Never unloaded: the CUDA runtime leaves threads and exit handlers behind. */
    void *module = dlopen(UF_DEVICE_MODULE, RTLD_NOW | RTLD_NODELETE);
    if (!module || !(device->calls = dlsym(module, UF_DEVICE_CALLS)))
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "--device cuda: %s. That module is built only where nvcc is on the PATH", dlerror());
    if (strcmp(device->calls->version, UNFLIP_VERSION) != 0 ||
        device->calls->launch_size != sizeof(uf_attention_launch))
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "--device cuda: " UF_DEVICE_MODULE " is from another build of unflip");
    const char *trouble = device->calls->find(&device->number, device->name);
    return !trouble ||
           uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "--device cuda: no usable NVIDIA GPU: %s", trouble);
}

uf_device *uf_device_open(int number, const uf_kernels *kernels, unflip_error *err) {
    uf_device *device = UF_NEW(uf_device, 1, err);
    if (!device)
        return NULL;
    device->number = number;
    if (load(device, err) && uf_device_agrees(device, kernels, err))
        return device;
    free(device);
    return NULL;
}

void uf_device_close(uf_device *device) {
    free(device);
}

void *uf_device_alloc(const uf_device *device, size_t bytes, bool pinned, unflip_error *err) {
    device->calls->use(device->number);
    void *memory = device->calls->allocate(UF_MAX(bytes, 1), pinned);
    if (!memory)
        uf_fail(err, UNFLIP_ERROR_MEMORY, "%s: out of %s memory, for %zu more bytes", device->name,
                pinned ? "pinned" : "device", bytes);
    return memory;
}

void uf_device_free(const uf_device *device, void *memory, bool pinned) {
    if (!memory)
        return;
    device->calls->use(device->number);
    device->calls->release(memory, pinned);
}

bool uf_device_wait(const uf_device *device, unflip_error *err) {
    const char *trouble = device->calls->wait();
    return !trouble || uf_fail(err, UNFLIP_ERROR_IO, "%s: %s", device->name, trouble);
}

bool uf_mirror_open(uf_mirror *mirror, const uf_device *device, const void *host, size_t size,
                    unflip_error *err) {
    if (!device)
        return true;
    /* Kernels read whole vectors, from any column. */
    *mirror =
        (uf_mirror){device, host, uf_device_alloc(device, size + UF_LANES * sizeof(float), false, err), size};
    return mirror->copy && uf_mirror_refresh(mirror, host, size, err);
}

void uf_mirror_close(uf_mirror *mirror) {
    uf_device_free(mirror->device, mirror->copy, false);
    *mirror = (uf_mirror){0};
}

bool uf_mirror_refresh(const uf_mirror *mirror, const void *host, size_t size, unflip_error *err) {
    if (!mirror->device || !size)
        return true;
    mirror->device->calls->use(mirror->device->number);
    mirror->device->calls->transfer(uf_mirrored(mirror, host), host, size);
    return uf_device_wait(mirror->device, err);
}
