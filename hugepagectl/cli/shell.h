/* Words for a POSIX shell. */
#ifndef HP_SHELL_H
#define HP_SHELL_H

/* @text as one word that expands to nothing else. The caller frees it. NULL without memory. */
char *hp_shell_quote(const char *text);

#endif
