/* A separate environment for each side of a benchmark. */
#ifndef HUGEPAGECTL_BENCH_VARIABLES_H
#define HUGEPAGECTL_BENCH_VARIABLES_H

/*
 * A new array of @envp's strings, with @assignment, if any, in place of its variable. The caller
 * frees the array, which only borrows the strings.
 */
char **variables_copy(char *const *envp, char *assignment);

#endif
