/* unflip pack */
#include <inttypes.h>

#include "base/file.h"
#include "cli/cli.h"
#include "report/words.h"
#include "unflip_pack.h"

static bool print_json(const char *path, const unflip_pack_info *info, bool mended, unflip_error *err) {
    return uf_print_json(json_pack("{so ss sI sI sI sb}", "file", uf_json_string(path), "sha256",
                                   info->sha256, "bytes", (json_int_t)info->bytes, "weight_bytes",
                                   (json_int_t)info->weight_bytes, "damaged_bits",
                                   (json_int_t)info->damaged_bits, "mended", mended),
                         err);
}

static bool print_info(const uf_args *args, const char *path, const char *state, const unflip_pack_info *info,
                       unflip_error *err) {
    if (args->options.json)
        return print_json(path, info, args->options.mend && info->damaged_bits, err);
    printf("%s: %s; %" PRIu64 " bytes, %" PRIu64 " of them weights\nsha256 %s\n", uf_shown(path).text, state,
           info->bytes, info->weight_bytes, info->sha256);
    return true;
}

static bool look_after(const uf_args *args, unflip_error *err) {
    const unflip_options *o = &args->options;
    const char *path = args->operands[0];
    unflip_pack_info info;
    if (o->model.dtype || o->campaign.protect || o->campaign.guard_sites || o->campaign.calibrate ||
        (o->output && !o->mend))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "--verify and --mend change nothing in a pack's model; only --mend takes -o");
    if (!(o->mend ? unflip_pack_mend(path, o->output, o->model.sha256, &info, err)
                  : unflip_pack_verify(path, o->model.sha256, &info, err)))
        return false;
    char state[96] = "intact";
    if (info.damaged_bits)
        snprintf(state, sizeof state, "%" PRIu64 " wrong bit%s, %s", info.damaged_bits,
                 info.damaged_bits > 1 ? "s" : "", o->mend ? "mended" : "which can be mended");
    return print_info(args, o->output ? o->output : path, state, &info, err) &&
           (o->mend || !info.damaged_bits ||
            uf_fail(err, UNFLIP_ERROR_FORMAT, "%s is damaged; --mend repairs it", path));
}

bool uf_run_pack(uf_args *args, unflip_error *err) {
    const char *path = args->options.output;
    if (args->options.verify || args->options.mend)
        return look_after(args, err);
    if (!path)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "-o is needed: the pack to write, as model.unflip");
    const bool calibrated = args->options.campaign.calibrate != NULL;
    unflip_model *model = uf_open_model(args, calibrated ? "none" : args->options.campaign.protect, err);
    unflip_pack_info info;
    char state[256];
    const bool ok = model &&
                    (!calibrated || unflip_calibrate(model, unflip_model_describe(model).usual_mode,
                                                     &args->options.campaign, err)) &&
                    unflip_pack(model, path, &info, err);
    uf_progress_clear();
    if (ok) {
        const unflip_model_info packed = unflip_model_describe(model);
        snprintf(state, sizeof state, "%.40s in %s, protected by %.160s", uf_shown(packed.architecture).text,
                 packed.dtype, uf_shown(packed.protect).text);
    }
    unflip_model_close(model);
    return ok && print_info(args, path, state, &info, err);
}
