/* unflip-mpi: the same command, with MPI to carry a scan's messages. MPI's blocking calls spin, and rank 0
 * waits on the cores that it computes on, so every wait here polls and sleeps. A failed MPI call ends the
 * job, as it does by default. */
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "base/processors.h"
#include "cli/cli.h"

/* However its command ends, each rank sends rank 0 a last message with its error, and rank 0 sends one to
 * each of the others. So no rank is left waiting for one that has gone. */
enum { MESSAGE, FINISHED };

typedef struct {
    int finished;
    unflip_error cause; /* the error of the first rank that finished early */
} peers;

static void back_off(long *nanoseconds) {
    enum { SHORTEST = 20000, LONGEST = 2000000 };
    *nanoseconds = UF_MIN(*nanoseconds + *nanoseconds / 8 + SHORTEST, LONGEST);
    nanosleep(&(struct timespec){.tv_nsec = *nanoseconds}, NULL);
}

static void sleep_until_done(MPI_Request request) {
    int done = 0;
    for (long pause = 0; !MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE) && !done;)
        back_off(&pause);
}

static bool send_message(void *context, int to, const void *bytes, size_t size) {
    (void)context;
    if (size > INT_MAX)
        return false;
    MPI_Request request;
    MPI_Isend(bytes, (int)size, MPI_BYTE, to, MESSAGE, MPI_COMM_WORLD, &request);
    sleep_until_done(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return true;
}

static void *receive_any(MPI_Status *status, int *size) {
    int found = 0;
    for (long pause = 0; !MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, status) && !found;)
        back_off(&pause);
    MPI_Get_count(status, MPI_BYTE, size);
    unflip_error err;
    void *bytes = uf_alloc((size_t)*size, 1, &err);
    if (!bytes) /* its sender would wait for ever */
        MPI_Abort(MPI_COMM_WORLD, uf_print_error(&err));
    MPI_Request request;
    MPI_Irecv(bytes, *size, MPI_BYTE, status->MPI_SOURCE, status->MPI_TAG, MPI_COMM_WORLD, &request);
    sleep_until_done(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return bytes;
}

static void *receive_message(void *context, int *from, size_t *size) {
    peers *p = context;
    MPI_Status status;
    int count;
    void *bytes = receive_any(&status, &count);
    *from = status.MPI_SOURCE, *size = (size_t)count;
    if (status.MPI_TAG == MESSAGE)
        return bytes;
    if (!p->finished++ && *size == sizeof p->cause) {
        p->cause = *(unflip_error *)bytes;
        uf_fail_at(&p->cause, "rank %d", *from);
    }
    free(bytes);
    return NULL;
}

static void exchange_last_messages(const unflip_cluster *cluster, peers *p, const unflip_error *err) {
    const int partners = cluster->rank ? 1 : cluster->size - 1;
    // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Request_free
    for (int i = 0; i < partners; i++) {
        MPI_Request request;
        MPI_Isend(err, sizeof *err, MPI_BYTE, cluster->rank ? 0 : i + 1, FINISHED, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request); /* the partner takes it before MPI_Finalize */
    }
    while (p->finished < partners) {
        int from;
        size_t size;
        free(receive_message(p, &from, &size));
    }
}

/* mpirun binds each of one or two ranks to a single core unless told otherwise. */
static void warn_of_idle_processors(int used) {
    cpu_set_t offered;
    if (getenv("OMPI_COMM_WORLD_SIZE") && !sched_getaffinity(getppid(), sizeof offered, &offered) &&
        used < CPU_COUNT(&offered))
        fprintf(stderr,
                "unflip: the ranks on this machine are bound to %d of its %d processors; "
                "mpirun --bind-to none would use them all\n",
                used, CPU_COUNT(&offered));
}

/* Each processor is divided among the ranks that may run on it, and so is a container's quota. */
static int share_of_processors(int rank, int *local_rank) {
    int mine[CPU_SETSIZE], users[CPU_SETSIZE], used = 0, local_ranks;
    cpu_set_t set;
    const bool known = !sched_getaffinity(0, sizeof set, &set);
    for (size_t i = 0; i < CPU_SETSIZE; i++)
        mine[i] = known && CPU_ISSET(i, &set);
    MPI_Comm machine;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Allreduce(mine, users, CPU_SETSIZE, MPI_INT, MPI_SUM, machine);
    MPI_Comm_rank(machine, local_rank);
    MPI_Comm_size(machine, &local_ranks);
    MPI_Comm_free(&machine);
    double share = 0;
    for (size_t i = 0; i < CPU_SETSIZE; i++) {
        share += mine[i] ? 1.0 / users[i] : 0;
        used += users[i] > 0;
    }
    if (!rank)
        warn_of_idle_processors(used);
    share = fmin(share, ceil(uf_cpu_quota("")) / local_ranks);
    return (int)fmax(1, floor(share + 1e-6));
}

int main(int argc, char **argv) {
    peers p = {0};
    unflip_cluster cluster = {.send = send_message, .receive = receive_message, .context = &p};
    unflip_error err = {0};
    int threading;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &cluster.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &cluster.size);
    int local_rank;
    const int threads = share_of_processors(cluster.rank, &local_rank);
    const bool ok = (threading >= MPI_THREAD_SERIALIZED ||
                     uf_fail(&err, UNFLIP_ERROR_UNSUPPORTED, "this MPI lacks MPI_THREAD_SERIALIZED")) &&
                    uf_main(argc, argv, &cluster, threads, local_rank, &err);
    /* Only rank 0 prints, so that an error which every rank meets is shown once. */
    const int status = ok || cluster.rank ? 0 : uf_print_error(p.cause.code ? &p.cause : &err);
    exchange_last_messages(&cluster, &p, &err);
    MPI_Finalize();
    return status;
}
