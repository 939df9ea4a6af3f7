/* The files are described in cgroups(7) and proc_pid_mountinfo(5). One that cannot be read sets no quota. */
#include "base/processors.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_SIZE = 2 * PATH_MAX };

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

static bool read_line(FILE *file, char line[LINE_SIZE]) {
    if (!file || !fgets(line, LINE_SIZE, file))
        return false;
    line[strcspn(line, "\n")] = '\0';
    return true;
}

/* The number in a file's first or second word; 0 if there is none, as for "max". */
static double read_number(const char *folder, const char *name, bool second) {
    char line[LINE_SIZE];
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    const bool found = read_line(file, line);
    fclose(file);
    return found ? (double)strtoll(line + (second ? strcspn(line, " ") : 0), NULL, 10) : 0;
}

static double quota_of_group(const char *folder, bool v2) {
    const double quota = read_number(folder, v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    const double period = read_number(folder, v2 ? "cpu.max" : "cpu.cfs_period_us", v2);
    return quota > 0 && period > 0 ? quota / period : INFINITY;
}

static bool lists_cpu(char *names) {
    for (const char *name; (name = strsep(&names, ",")) != NULL;)
        if (!strcmp(name, "cpu"))
            return true;
    return false;
}

/* Lines are "ID:CONTROLLERS:PATH", and v2 lists no controllers. */
static const char *find_group(const char *root, bool v2, char line[LINE_SIZE]) {
    FILE *file = open_in(root, "proc/self/cgroup");
    const char *group = NULL;
    while (!group && read_line(file, line)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (rest && (v2 ? !*controllers : lists_cpu(controllers)))
            group = rest;
    }
    if (file)
        fclose(file);
    return group ? group : "";
}

/* A container mounts only its own part of the tree, `mounted_group`. Walks from our group up to that. */
static double quota_in_mount(const char *root, const char *mount_point, const char *mounted_group, bool v2) {
    char line[LINE_SIZE], folder[PATH_MAX];
    const char *group = find_group(root, v2, line);
    const size_t hidden = strcmp(mounted_group, "/") != 0 ? strlen(mounted_group) : 0;
    const bool inside = !strncmp(group, mounted_group, hidden) && group[hidden] == '/';
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount_point, inside ? group + hidden : "") >=
        PATH_MAX)
        return INFINITY;
    char *below_mount = folder + strlen(root) + strlen(mount_point);
    double least = quota_of_group(folder, v2);
    for (char *slash; (slash = strrchr(below_mount, '/')) != NULL;) {
        *slash = '\0';
        least = fmin(least, quota_of_group(folder, v2));
    }
    return least;
}

/* A line is "ID PARENT DEVICE GROUP MOUNT-POINT ... - TYPE SOURCE OPTIONS". */
static double quota_of_mount_line(const char *root, char *line) {
    char *type = strstr(line, " - "), *fields[5];
    if (!type)
        return INFINITY;
    const bool v2 = !strncmp(type, " - cgroup2 ", strlen(" - cgroup2 "));
    if (!v2 && (strncmp(type, " - cgroup ", strlen(" - cgroup ")) != 0 || !lists_cpu(strrchr(type, ' ') + 1)))
        return INFINITY;
    for (int i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    return line ? quota_in_mount(root, fields[4], fields[3], v2) : INFINITY;
}

double uf_cpu_quota(const char *root) {
    char line[LINE_SIZE];
    double least = INFINITY;
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    while (read_line(mounts, line))
        least = fmin(least, quota_of_mount_line(root, line));
    if (mounts)
        fclose(mounts);
    return least;
}

size_t uf_usable_processors(void) {
    cpu_set_t set;
    const int allowed = sched_getaffinity(0, sizeof set, &set) ? 1 : CPU_COUNT(&set);
    return (size_t)fmin(allowed, ceil(uf_cpu_quota("")));
}
