#include "tasks/logistic.h"

#include <float.h>
#include <lbfgs.h>
#include <limits.h>
#include <math.h>

#include "base/memory.h"
#include "tasks/multiply.h"

enum { PREDICTED_AT_ONCE = 64 };

/* Two classes share one weight vector, which is not the same as a softmax of two under the penalty. */
static size_t outputs_of(const uf_logistic *model) {
    return model->classes == 2 ? 1 : model->classes;
}

/* The weights are [width + 1, padded], with the intercepts last. */
static size_t padded(const uf_logistic *model) {
    return UF_ROUND_UP(outputs_of(model), UF_MULTIPLY_STEP);
}

size_t uf_logistic_size(const uf_logistic *model) {
    return (model->width + 1) * padded(model);
}

static void find_logits(const uf_logistic *model, const float *features, size_t stride, size_t rows,
                        float *logits) {
    size_t columns = padded(model);
    uf_multiply(
        &(uf_strided_matrix){
            .values = features, .rows = rows, .columns = model->width, .row_step = stride, .column_step = 1},
        model->weights, columns, logits);
    const float *intercepts = model->weights + model->width * columns;
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            logits[i * columns + j] += intercepts[j];
}

static int32_t choose(const float *logits, size_t outputs) {
    if (outputs == 1)
        return logits[0] > 0;
    size_t best = 0;
    for (size_t j = 1; j < outputs && !isnan(logits[best]); j++)
        if (!(logits[j] <= logits[best]))
            best = j;
    return (int32_t)best;
}

bool uf_logistic_predict(const uf_logistic *model, const float *features, size_t stride, size_t rows,
                         int32_t *classes, unflip_error *err) {
    float *logits = UF_NEW(float, UF_MIN(rows, PREDICTED_AT_ONCE) * padded(model), err);
    if (!logits)
        return false;
    for (size_t first = 0; first < rows; first += PREDICTED_AT_ONCE) {
        size_t count = UF_MIN(rows - first, PREDICTED_AT_ONCE);
        find_logits(model, features + first * stride, stride, count, logits);
        for (size_t i = 0; i < count; i++)
            classes[first + i] = choose(logits + i * padded(model), outputs_of(model));
    }
    free(logits);
    return true;
}

typedef struct {
    const uf_logistic *model;
    const float *features;
    const int32_t *classes;
    size_t rows;
    float *logits;   /* [rows, padded] */
    float *gradient; /* [width, padded] */
    double last_loss;
} problem;

/* Each returns a row's log loss, and turns its logits into the loss's derivatives. */
static double sigmoid_loss(float *logit, int32_t class) {
    double z = *logit;
    *logit = (float)(1 / (1 + exp(-z)) - class);
    return fmax(z, 0) + log1p(exp(-fabs(z))) - class * z;
}

static double softmax_loss(float *logits, size_t outputs, int32_t class) {
    double top = logits[choose(logits, outputs)], right = logits[class], sum = 0;
    for (size_t j = 0; j < outputs; j++)
        sum += logits[j] = (float)exp(logits[j] - top);
    for (size_t j = 0; j < outputs; j++)
        logits[j] = (float)(logits[j] / sum - (j == (size_t) class));
    return log(sum) + top - right;
}

static void set_weights(const uf_logistic *model, const double *x) {
    for (size_t i = 0, size = uf_logistic_size(model); i < size; i++)
        model->weights[i] = (float)x[i];
}

/* The summed loss plus half the weights' squared norm, over the number of rows. Padding stays 0 throughout.
 */
static double evaluate(void *context, const double *x, double *gradient, const int count, const double step) {
    (void)step;
    const problem *fit = context;
    const uf_logistic *model = fit->model;
    size_t columns = padded(model), outputs = outputs_of(model), penalised = model->width * columns;
    double loss = 0, scale = 1 / (double)fit->rows;
    set_weights(model, x);
    find_logits(model, fit->features, model->width, fit->rows, fit->logits);
    for (size_t i = penalised; i < (size_t)count; i++)
        gradient[i] = 0;
    for (size_t i = 0; i < fit->rows; i++) {
        float *logits = fit->logits + i * columns;
        loss += outputs == 1 ? sigmoid_loss(logits, fit->classes[i])
                             : softmax_loss(logits, outputs, fit->classes[i]);
        for (size_t j = 0; j < outputs; j++)
            gradient[penalised + j] += logits[j] * scale;
    }
    uf_multiply(&(uf_strided_matrix){.values = fit->features,
                                     .rows = model->width,
                                     .columns = fit->rows,
                                     .row_step = 1,
                                     .column_step = model->width},
                fit->logits, columns, fit->gradient);
    for (size_t i = 0; i < penalised; i++) {
        loss += x[i] * x[i] / 2;
        gradient[i] = (fit->gradient[i] + x[i]) * scale;
    }
    return loss * scale;
}

/* SciPy's two tests, with scikit-learn's tolerances. They often end a fit well short of the optimum, so
 * scores depend on them. */
static int has_converged(void *context, const double *x, const double *gradient, const double loss,
                         const double x_norm, const double gradient_norm, const double step, int count,
                         int iteration, int evaluations) {
    (void)x, (void)x_norm, (void)gradient_norm, (void)step, (void)iteration, (void)evaluations;
    problem *fit = context;
    bool stalled = fit->last_loss - loss <= 64 * DBL_EPSILON * fmax(fabs(loss), 1), flat = true;
    fit->last_loss = loss;
    for (int i = 0; i < count && flat; i++)
        flat = fabs(gradient[i]) <= 1e-4;
    return stalled || flat;
}

static bool minimise(problem *fit, double *x, int count, unflip_error *err) {
    /* With these, liblbfgs takes the steps of SciPy's L-BFGS-B on a problem without bounds. */
    lbfgs_parameter_t parameters;
    lbfgs_parameter_init(&parameters);
    parameters.m = 10;
    parameters.epsilon = 0;
    parameters.max_iterations = 100;
    parameters.max_linesearch = 50;
    parameters.ftol = 1e-3;
    parameters.gtol = 0.9;
    parameters.xtol = 0.1;
    if (lbfgs(count, x, NULL, evaluate, has_converged, fit, &parameters) == LBFGSERR_OUTOFMEMORY)
        return uf_fail_memory(err);
    set_weights(fit->model, x);
    return true;
}

bool uf_logistic_fit(const uf_logistic *model, const float *features, const int32_t *classes, size_t rows,
                     unflip_error *err) {
    size_t size = uf_logistic_size(model);
    if (size > INT_MAX)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "a classifier of %zu weights is too large", size);
    problem fit = {
        .model = model, .features = features, .classes = classes, .rows = rows, .last_loss = INFINITY};
    double *x = uf_alloc_aligned(size, sizeof *x, err);
    for (size_t i = 0; x && i < size; i++)
        x[i] = 0;
    bool ok = x && (fit.logits = UF_NEW(float, rows *padded(model), err)) &&
              (fit.gradient = UF_NEW(float, size, err)) && minimise(&fit, x, (int)size, err);
    free(fit.logits);
    free(fit.gradient);
    free(x);
    return ok;
}
