#define _GNU_SOURCE
#include "runtime/quota.h"

#include <limits.h>

#if defined(__linux__)
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/sizes.h"

enum { PATH_SIZE = 4096 };

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_SIZE];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_SIZE ? fopen(path, "re")
                                                                          : NULL;
}

/* The first or second number of a file, or 0. No quota is written as "max" or -1. */
static long number_in(const char *folder, const char *name, int place) {
    long numbers[2] = {0, 0};
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    int found = fscanf(file, "%ld %ld", &numbers[0], &numbers[1]);
    fclose(file);
    return place < found ? numbers[place] : 0;
}

static ptrdiff_t quota_of_group(const char *folder, bool unified) {
    long quota = number_in(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0)
        return INT_MAX;
    long period = number_in(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ",\n"));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* This process's group, from lines of "id:controllers:group". The caller frees it. */
static char *own_group(const char *root, bool unified) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return NULL;
    char *line = NULL, *group = NULL;
    for (size_t size = 0; !group && getline(&line, &size, file) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (rest && (unified ? !*controllers : lists_cpu(controllers)))
            group = strdup(strsep(&rest, "\n"));
    }
    free(line);
    fclose(file);
    return group;
}

/* The table of mounts writes a space or a backslash as an octal escape. */
static char *unescaped(char *path) {
    char *to = path;
    for (const char *from = path; *from; from++) {
        unsigned code = (unsigned char)*from;
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3 && sscanf(from + 1, "%3o", &code))
            from += 3;
        *to++ = (char)code;
    }
    *to = '\0';
    return path;
}

/* A mount shows the groups from `top` down. In a container that is often the process's own. */
static ptrdiff_t quota_in_mount(const char *root, const char *top, const char *point,
                                bool unified) {
    char *group = own_group(root, unified), folder[PATH_SIZE];
    size_t skip = strcmp(top, "/") == 0 ? 0 : strlen(top);
    bool is_below = group && strncmp(group, top, skip) == 0 && group[skip] == '/';
    int length = snprintf(folder, sizeof folder, "%s%s%s", root, point,
                          is_below && group[skip + 1] ? group + skip : "");
    free(group);
    if (length >= PATH_SIZE)
        return INT_MAX;
    ptrdiff_t cores = quota_of_group(folder, unified);
    for (char *slash; (slash = strrchr(folder + strlen(root) + strlen(point), '/'));) {
        *slash = '\0';
        cores = min_size(cores, quota_of_group(folder, unified));
    }
    return cores;
}

/* A line is "id parent device top point options... - type source controllers". */
static ptrdiff_t quota_in_line(const char *root, char *line) {
    char *tail = strstr(line, " - cgroup"), *fields[5];
    if (!tail)
        return INT_MAX;
    bool unified = strncmp(tail, " - cgroup2 ", strlen(" - cgroup2 ")) == 0;
    if (!unified && !lists_cpu(strrchr(tail, ' ') + 1))
        return INT_MAX;
    for (int i = 0; i < 5; i++)
        if (!(fields[i] = strsep(&line, " ")))
            return INT_MAX;
    return quota_in_mount(root, unescaped(fields[3]), unescaped(fields[4]), unified);
}

int quota_cores(const char *root) {
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return INT_MAX;
    ptrdiff_t cores = INT_MAX;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, mounts) > 0;)
        cores = min_size(cores, quota_in_line(root, line));
    free(line);
    fclose(mounts);
    return (int)cores;
}
#else
int quota_cores(const char *root) {
    (void)root;
    return INT_MAX;
}
#endif
