/* scikit-learn's LogisticRegression with its defaults and at most 100 iterations, as MTEB fits it. */
#ifndef UF_TASKS_LOGISTIC_H
#define UF_TASKS_LOGISTIC_H

#include "base/error.h"

typedef struct {
    size_t width, classes;
    float *weights; /* uf_logistic_size floats, which the caller provides */
} uf_logistic;

size_t uf_logistic_size(const uf_logistic *model);

/* `features` is [rows, width]. A fit that has not converged is used as it is. */
bool uf_logistic_fit(const uf_logistic *model, const float *features, const int32_t *classes, size_t rows,
                     unflip_error *err);

/* Row i starts at features[i * stride]. A NaN logit is chosen as NumPy's argmax chooses it. */
bool uf_logistic_predict(const uf_logistic *model, const float *features, size_t stride, size_t rows,
                         int32_t *classes, unflip_error *err);

#endif
