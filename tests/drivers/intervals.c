/* Prints a score's interval for each line of standard input:
 * SHARED PASS_RATE ROWS LEAST MOST TRIALS SCORE... */
#include <stdio.h>
#include <stdlib.h>

#include "stats/intervals.h"

int main(void) {
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        char *rest = line;
        double head[6];
        for (size_t i = 0; i < 6; i++)
            head[i] = strtod(rest, &rest);
        uf_score_evidence evidence = {.shared_fault = head[0] != 0,
                                      .pass_rate = head[1] != 0,
                                      .rows = (size_t)head[2],
                                      .range = {head[3], head[4]}};
        while (evidence.trials.count < (size_t)head[5])
            uf_moments_add(&evidence.trials, strtod(rest, &rest));
        const uf_interval interval = uf_score_interval(&evidence);
        printf("%.17g %.17g\n", interval.low, interval.high);
    }
    free(line);
    return 0;
}
