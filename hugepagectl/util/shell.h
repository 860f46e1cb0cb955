/* Words for a POSIX shell. */
#ifndef HUGEPAGECTL_UTIL_SHELL_H
#define HUGEPAGECTL_UTIL_SHELL_H

/*
 * @text as one word that expands to nothing else, and that is safe to show on a terminal. The
 * caller frees it. NULL without memory.
 */
char *hp_shell_quote(const char *text);

#endif
