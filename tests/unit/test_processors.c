#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/processors.h"
#include "support/scratch.h"

static void put(const char *root, const char *name, const char *text) {
    for (const char *slash = name; (slash = strchr(slash + 1, '/')) != NULL;) {
        char *folder = uf_format(NULL, "%s/%.*s", root, (int)(slash - name), name);
        mkdir(folder, 0700);
        free(folder);
    }
    free(scratch_write(root, name, text, strlen(text)));
}

static void the_tightest_ancestor_counts_in_v2(void **state) {
    const char *root = *state;
    assert_true(isinf(uf_cpu_quota(root)));
    put(root, "proc/self/cgroup", "0::/pods/one/app\n");
    put(root, "proc/self/mountinfo",
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 20 0:26 / /v2 rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    put(root, "v2/pods/one/app/cpu.max", "max 100000\n");
    put(root, "v2/pods/other/cpu.max", "10000 100000\n");
    assert_true(isinf(uf_cpu_quota(root)));
    put(root, "v2/pods/one/cpu.max", "400000 100000\n");
    put(root, "v2/pods/cpu.max", "125000 50000\n");
    assert_true(uf_cpu_quota(root) == 2.5);
    put(root, "proc/self/cgroup", "0::/\n"); /* as a cgroup namespace shows it */
    put(root, "v2/cpu.max", "300000 100000\n");
    assert_true(uf_cpu_quota(root) == 3);
}

static void a_container_sees_only_its_part_of_v1(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc/job\n0::/\n");
    put(root, "proc/self/mountinfo",
        "31 20 0:27 / /sets ro - cgroup cgroup rw,cpuset\n"
        "32 20 0:28 /docker/abc /v1 ro master:9 - cgroup cgroup rw,cpu,cpuacct\n");
    put(root, "v1/cpu.cfs_quota_us", "-1\n");
    put(root, "v1/cpu.cfs_period_us", "100000\n");
    assert_true(isinf(uf_cpu_quota(root)));
    put(root, "v1/cpu.cfs_quota_us", "200000\n");
    assert_true(uf_cpu_quota(root) == 2);
    put(root, "v1/job/cpu.cfs_quota_us", "50000\n");
    put(root, "v1/job/cpu.cfs_period_us", "100000\n");
    assert_true(uf_cpu_quota(root) == 0.5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_ancestor_counts_in_v2),
        cmocka_unit_test(a_container_sees_only_its_part_of_v1),
    };
    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
