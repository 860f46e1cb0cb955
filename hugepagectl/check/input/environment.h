/* The environment that this process was started with. */
#ifndef HUGEPAGECTL_CHECK_INPUT_ENVIRONMENT_H
#define HUGEPAGECTL_CHECK_INPUT_ENVIRONMENT_H

/*
 * A NULL-terminated copy; NULL, with errno, on failure. Unlike environ, it still has the variables
 * that a preloaded runtime removes before main().
 */
char **hp_environment_read(void);
void hp_environment_free(char **envp);

/* The value of @name in @envp, or NULL. */
const char *hp_environment_get(char *const *envp, const char *name);

#endif
