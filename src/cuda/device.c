#include "cuda/device.h"

#include <dlfcn.h>

bool uf_device_open(uf_device *device, int number, unflip_error *err) {
    /* Never unloaded: the CUDA runtime leaves threads and exit handlers behind. */
    void *module = dlopen(UF_DEVICE_MODULE, RTLD_NOW | RTLD_NODELETE);
    if (!module || !(device->calls = dlsym(module, UF_DEVICE_CALLS)))
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "`device` cuda: %s. That module is built only where nvcc is on the PATH", dlerror());
    if (strcmp(device->calls->version, UNFLIP_VERSION) != 0 ||
        device->calls->launch_size != sizeof(uf_attention_launch))
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "`device` cuda: " UF_DEVICE_MODULE " is from another build of unflip");
    device->number = number;
    const char *trouble = device->calls->find(&device->number, device->name);
    return !trouble ||
           uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "`device` cuda: no usable NVIDIA GPU: %s", trouble);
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
