/* Progress on standard error, and Ctrl-C. A process has one terminal and one set of signals, so this state is
 * the command's only global. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/threads.h"
#include "cli/cli.h"

static volatile sig_atomic_t interrupted;

static struct {
    bool quiet, terminal, drawn;
    char what[64];
    double started, shown;
    uint64_t first, total;
} bar;

static void note_interrupt(int number) {
    (void)number;
    static const char NOTE[] =
        "\r\033[Kunflip: stopping after the current runs; Ctrl-C again stops at once\n";
    interrupted = 1;
    if (bar.terminal && write(STDERR_FILENO, NOTE, sizeof NOTE - 1) < 0)
        return;
}

void uf_catch_interrupts(void) {
    /* A second signal kills, as usual. */
    const struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void uf_progress_clear(void) {
    if (bar.drawn)
        fputs("\r\033[K", stderr);
    bar.drawn = false;
}

static void draw(uint64_t done, uint64_t total, double elapsed) {
    enum { WIDTH = 20 };
    const double rate = elapsed > 0 ? (double)(done - bar.first) / elapsed : 0;
    uf_progress_clear();
    uf_put_text(stderr, bar.what);
    if (total) {
        const int filled = (int)(WIDTH * UF_MIN(done, total) / total);
        fprintf(stderr, " [%.*s%*s] %3.0f%%", filled, "####################", WIDTH - filled, "",
                100.0 * (double)done / (double)total);
    } else
        fprintf(stderr, "  %" PRIu64, done);
    if (rate >= 1e6)
        fprintf(stderr, "  %.1fM/s", rate / 1e6);
    else if (rate > 0)
        fprintf(stderr, "  %.*f/s", rate < 100, rate);
    if (total >= done && rate > 0) {
        const long left = (long)((double)(total - done) / rate + 0.5);
        fprintf(stderr, "  %ld:%02ld:%02ld left", left / 3600, left / 60 % 60, left % 60);
    }
    if (!bar.terminal)
        fputc('\n', stderr);
    bar.drawn = bar.terminal;
}

/* The library names options in backticks. Those of its notes are single words. */
static void put_note(const char *note) {
    uf_progress_clear();
    fputs("unflip: ", stderr);
    for (bool in_name = false; *note; note++)
        if (*note != '`')
            fputc(*note, stderr);
        else if ((in_name = !in_name))
            fputs("--", stderr);
    fputc('\n', stderr);
}

static bool report(void *context, const char *what, uint64_t done, uint64_t total) {
    (void)context;
    if (!strncmp(what, UNFLIP_NOTE, strlen(UNFLIP_NOTE))) {
        put_note(what + strlen(UNFLIP_NOTE));
        return !interrupted;
    }
    const double now = uf_seconds();
    if (strncmp(what, bar.what, sizeof bar.what - 1) != 0 || total != bar.total || done < bar.first) {
        snprintf(bar.what, sizeof bar.what, "%s", what);
        bar.started = now;
        bar.first = done;
        bar.total = total;
    }
    /* Across stages, so that a scan of many short ones is not silent. */
    if (!bar.quiet && !interrupted && now - bar.shown >= (bar.terminal ? 0.2 : 30)) {
        draw(done, total, now - bar.started);
        bar.shown = now;
    }
    return !interrupted;
}

unflip_progress uf_progress_start(bool quiet) {
    bar.quiet = quiet;
    bar.shown = uf_seconds();
    bar.terminal = isatty(STDERR_FILENO);
    return (unflip_progress){.report = report};
}

static bool keep_going(void *context, const char *what, uint64_t done, uint64_t total) {
    (void)context, (void)what, (void)done, (void)total;
    return !interrupted;
}

unflip_progress uf_progress_hidden(void) {
    return (unflip_progress){.report = keep_going};
}
