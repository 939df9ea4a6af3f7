#include "stress/flipper.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

enum { FLIP_SIGNAL = SIGALRM };

double uf_thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

struct itimerspec uf_timer_setting(double seconds) {
    const long long nanoseconds = (long long)(seconds * 1e9) + 1; /* 0 would stop the timer */
    return (struct itimerspec){
        .it_value = {.tv_sec = nanoseconds / 1000000000, .tv_nsec = nanoseconds % 1000000000}};
}

static bool set_timer(const uf_flipper *flipper, double seconds) {
    const struct itimerspec setting = uf_timer_setting(seconds);
    return !timer_settime(flipper->timer, 0, &setting, NULL);
}

static volatile uint8_t *find_byte(const uf_flipper *flipper, ucontext_t *saved) {
    switch (flipper->flip.home) {
    case UF_IN_VECTOR_REGISTER: return uf_saved_vector_byte(saved, &flipper->vectors, flipper->flip.byte);
    case UF_IN_GENERAL_REGISTER: return uf_saved_general_byte(saved, flipper->flip.byte);
    default: return (uint8_t *)flipper->flip.byte; // NOLINT(performance-no-int-to-ptr)
    }
}

/* The signal that it sends itself waits until the handler has returned, and so sees the registers as the
 * system really restored them. */
static void flip(uf_flipper *flipper, ucontext_t *saved) {
    volatile uint8_t *byte = find_byte(flipper, saved);
    if (!byte)
        return;
    flipper->record->instruction = uf_saved_instruction(saved);
    flipper->record->made = true;
    flipper->flipped_byte = (uint8_t)(*byte ^ 1U << flipper->flip.bit);
    *byte = flipper->flipped_byte;
    if (flipper->flip.home == UF_IN_MEMORY) {
        flipper->record->landed = *byte == flipper->flipped_byte;
        return;
    }
    uf_mirror_vector_registers(saved);
    pthread_sigqueue(pthread_self(), FLIP_SIGNAL, (union sigval){.sival_ptr = flipper});
}

/* Timers on processor time are as coarse as the system's tick. So this one follows the wall clock, and is set
 * again for any time that other programs took. */
static void on_signal(int signal, siginfo_t *info, void *saved) {
    static const double NEAR_ENOUGH = 2e-5;
    (void)signal;
    if (info->si_code != SI_TIMER && info->si_code != SI_QUEUE)
        return;
    uf_flipper *flipper = info->si_value.sival_ptr;
    const int interrupted_errno = errno;
    const double left = flipper->started + flipper->flip.seconds - uf_thread_seconds();
    if (info->si_code == SI_QUEUE) {
        const volatile uint8_t *byte = find_byte(flipper, saved);
        flipper->record->landed = byte && *byte == flipper->flipped_byte;
    } else if (left > NEAR_ENOUGH) {
        set_timer(flipper, left);
    } else if (flipper->may_flip) {
        if (flipper->at_instant)
            flipper->at_instant(flipper->context);
        flip(flipper, saved);
    }
    errno = interrupted_errno;
}

static void mask_signal(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, FLIP_SIGNAL);
    pthread_sigmask(how, &set, NULL);
}

bool uf_flipper_arm(uf_flipper *flipper) {
    const stack_t stack = {.ss_sp = flipper->signal_stack, .ss_size = UF_SIGNAL_STACK_BYTES};
    const struct sigaction action = {.sa_sigaction = on_signal,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = FLIP_SIGNAL, .sigev_value.sival_ptr = flipper};
    if (flipper->record->armed)
        return true;
    flipper->record->armed = true;
    if (sigaltstack(&stack, NULL) || sigaction(FLIP_SIGNAL, &action, NULL) ||
        timer_create(CLOCK_MONOTONIC, &event, &flipper->timer))
        return false;
    mask_signal(SIG_UNBLOCK);
    flipper->started = uf_thread_seconds();
    if (!set_timer(flipper, flipper->flip.seconds))
        return false;
    while (uf_thread_seconds() < flipper->started + UF_FLIPPER_LEAD_SECONDS)
        continue;
    return flipper->may_flip = true;
}

void uf_flipper_disarm(uf_flipper *flipper) {
    flipper->may_flip = false; /* at once, since a system call takes long enough to be struck */
    mask_signal(SIG_BLOCK);
}
