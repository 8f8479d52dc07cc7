/* The CPU quota of Linux's control groups, versions 1 and 2. */
#pragma once

/* The least quota on this process's group and those above it, in cores and rounded up; INT_MAX if
 * there is none. `root` goes before every path that is read, and is "" except in tests. */
int quota_cores(const char *root);
