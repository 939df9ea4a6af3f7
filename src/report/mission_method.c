/* What a report prints beside a failure rate: its inputs, formula and assumptions. */
#include "report/review.h"

uf_phrase uf_mission_inputs(const uf_mission *m) {
    return uf_say(
        "u = %.4g FIT/Mbit (%.4g upsets per bit and day); r = %g inferences a second; t = %s an inference; "
        "T = %s between scrubs; M = %s. A FIT is one in 10⁹ hours, and a Mbit is 10⁶ bits.",
        m->upsets * UF_FIT_SECONDS * 1e6, m->upsets * 86400, m->inferences, uf_duration_text(m->latency).text,
        uf_duration_text(m->scrub).text, uf_duration_text(m->length).text);
}

const char *const UF_MISSION_FORMULA[] = {
    "A = u · r · t · Σ (bits · lifetime · s)      over the cells of activations",
    "W = u · Σ (bits · mean g)                    over the cells of weights",
    "g = 1 − (1 − exp(−x)) / x,  x = r · T · s    for each fault in the weights",
    "U = u · (untested weight bits + r · t · untested activation bits · lifetime)",
    "C = u · bits of the graph and the tokenizer; 0 under repair",
    "failure rate = A + W",
    "upper bound  = A⁺ + W⁺ + U + C + (y − ln(1 + y)) / T,  y = (u · weight bits − W⁺) · T",
    "chance of a failure = 1 − exp(−rate · M)",
    NULL};

const char *const UF_MISSION_ASSUMPTIONS[] = {
    ("A failure is a silent harmful result, and s is the share of the inputs for which a fault gives one. "
     "Results that are refused are counted apart, and so is harm that a protection does without any fault."),
    ("Upsets come at a steady rate, independently and evenly over the bits, and each is one fault of the "
     "campaign's shape. The memory has no error correction of its own."),
    ("The estimate is about the bits that were tested. The bound counts every upset in the others as a "
     "failure: in targets, sites and bits that were not struck, and in embedding rows that the data never "
     "reads. A report on chosen cells is about those cells alone."),
    ("The bound counts every upset in the graph and the tokenizer's tables as a failure, except under "
     "repair, which verifies "
     "them for each batch, and in a file of version 1, which does not give their size."),
    "Code, working pointers, logic and the protection's own data are not counted.",
    ("Inferences come at random times, with inputs drawn from the campaign's data, each of the mean length. "
     "Other inputs may be harmed by faults that these are not."),
    ("An activation is at risk from the op that makes it to the last that reads it, and an op takes time in "
     "proportion to its arithmetic. Where a campaign did not record this, it is at risk for the whole "
     "inference. Faults in computing stand in for faults at rest, unless those were run. An inference meets "
     "one fault at most."),
    ("A fault in the weights stays until the next scrub, which removes every one; g is the chance that it "
     "meets an input that it harms before then. Without repair, a scrub means loading the weights again."),
    ("The estimate takes faults that build up between scrubs to act independently. The bound does not: its "
     "last term counts every interval that holds two or more as a failure."),
    "A⁺ and W⁺ are one-sided 97.5% bounds, so that their sum holds at 95%. The upset rate is taken as exact.",
    "This is evidence for a safety case. It is no certification, and assigns no integrity level.",
    NULL};
