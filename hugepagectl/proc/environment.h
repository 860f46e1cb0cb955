/* The environment that a process was started with. */
#ifndef HUGEPAGECTL_PROC_ENVIRONMENT_H
#define HUGEPAGECTL_PROC_ENVIRONMENT_H

/*
 * A NULL-terminated copy of @path, a file such as /proc/self/environ; NULL, with errno, on failure.
 * Unlike environ, it still has the variables that a preloaded runtime removes before main().
 */
char **hp_environment_read(const char *path);

/* The value of @name in @envp, or NULL. */
const char *hp_environment_get(char *const *envp, const char *name);

/*
 * A new array of @envp's strings, with @assignment, if any, in place of its variable. The caller
 * frees the array, which only borrows the strings.
 */
char **hp_environment_with(char *const *envp, char *assignment);

#endif
