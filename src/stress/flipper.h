/* A timer that interrupts this thread once, and flips one bit. It takes over a signal and the signal stack,
 * so it is only for a process that was forked to be struck. */
#ifndef UF_STRESS_FLIPPER_H
#define UF_STRESS_FLIPPER_H

#include <stdbool.h>
#include <time.h>

#include "stress/registers.h"

typedef enum { UF_IN_VECTOR_REGISTER, UF_IN_GENERAL_REGISTER, UF_IN_MEMORY } uf_bit_home;

typedef struct {
    uf_bit_home home;
    int bit;
    uintptr_t byte; /* an address, or a place among the registers' bytes */
    double seconds; /* of the thread's processor time, from when the timer is set */
} uf_flip;

/* What became of it. This lies in memory that the struck process shares with the one that counts. */
typedef struct {
    volatile bool armed;  /* only the first worker of a run is struck */
    volatile bool made;   /* the bit was written */
    volatile bool landed; /* and it was read back changed, before the inference went on */
    uintptr_t instruction;
} uf_flip_record;

enum { UF_SIGNAL_STACK_BYTES = 256 << 10 };

typedef struct {
    uf_flip flip;
    uf_vector_registers vectors;
    uf_flip_record *record;
    void *signal_stack; /* of UF_SIGNAL_STACK_BYTES, since the flip may be in the stack pointer */
    /* Unless NULL, called in the signal's handler before the flip. It may change `flip` and `record`. */
    void (*at_instant)(void *context);
    void *context;

    timer_t timer;
    double started;
    volatile bool may_flip;
    uint8_t flipped_byte;
} uf_flipper;

/* Arming takes this long, and a flip that is due sooner is not made. A timer is always a little late, and
 * would otherwise never strike the first microseconds of what follows. */
#define UF_FLIPPER_LEAD_SECONDS 1e-4

/* False if the system has no timer to give. The flipper must stay where it is until it is disarmed. */
bool uf_flipper_arm(uf_flipper *flipper);
void uf_flipper_disarm(uf_flipper *flipper);

double uf_thread_seconds(void); /* processor time */
struct itimerspec uf_timer_setting(double seconds);

#endif
