/*
 * A memo is two numbers that one process leaves for later ones. hugetlbfs has no small files, so it
 * is an empty file "m-NAME", with the numbers as its access and modification times.
 *
 * A memo is only a hint. It can be lost, or overwritten by one about something else: there are only
 * a few thousand names for each topic, so that memos cannot pile up.
 */
#ifndef HP_CACHE_MEMO_H
#define HP_CACHE_MEMO_H

#include <stdbool.h>
#include <stdint.h>

#define HP_MEMO_PREFIX "m-"

struct hp_memo {
	int dir;
	char name[16];
	uint64_t numbers[2];
};

/* The memo about @subject in @dir. Its numbers are 0 when there is none yet. */
struct hp_memo hp_memo_read(int dir, char topic, uint64_t subject);
/* May leave the directory locked, like hp_total_read(). */
void hp_memo_write(const struct hp_memo *memo);

#endif
