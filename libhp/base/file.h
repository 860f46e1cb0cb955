/* Telling files apart, and opening a library without the program noticing. */
#ifndef HP_BASE_FILE_H
#define HP_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* Never 0. The first tells inodes apart; the second also notices a file that was rewritten. */
uint64_t hp_inode_id(const struct stat *st);
uint64_t hp_file_id(const struct stat *st);

struct hp_file {
	int fd;		  /* or a negative errno */
	bool is_borrowed; /* it is the program's own descriptor */
};

/*
 * Opens @path for reading. Closing any descriptor of a file drops all the POSIX locks that the
 * process has on it, and only a process with the file open can have any. So if the program has the
 * file open, this borrows its descriptor instead.
 */
struct hp_file hp_file_open(const char *path);
void hp_file_close(struct hp_file file);

/* Reads @len bytes, or up to the end of the file. Returns how many, or a negative errno. */
long hp_file_read(int fd, void *buffer, size_t len, uint64_t offset);

/* Whether a file may grow to @len bytes. Growing one past the limit raises SIGXFSZ. */
bool hp_file_may_grow_to(size_t len);

#endif
