/*
 * The runtime's own string functions, which it does not export. A call of libc's would reach the
 * program's version, if it has one. Each import also costs every process a symbol lookup.
 */
#include <stddef.h>
#include <stdint.h>

typedef uint64_t __attribute__((may_alias, aligned(1))) word;

/* Keeps the compiler from turning a loop into a call of the function that it is in. */
#define BARRIER() __asm__ volatile("" ::: "memory")

void *memmove(void *to, const void *from, size_t len);
void *memcpy(void *to, const void *from, size_t len);
void *memset(void *to, int byte, size_t len);
int memcmp(const void *a, const void *b, size_t len);
char *strchrnul(const char *string, int c);
size_t strlen(const char *string);
int strncmp(const char *a, const char *b, size_t len);
int strcmp(const char *a, const char *b);

void *memcpy(void *to, const void *from, size_t len)
{
	size_t at = 0;

	for (; at + sizeof(word) <= len; at += sizeof(word)) {
		*(word *)((char *)to + at) = *(const word *)((const char *)from + at);
		BARRIER();
	}
	for (; at < len; at++)
		((volatile char *)to)[at] = ((const char *)from)[at];
	return to;
}

void *memmove(void *to, const void *from, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		size_t at = to < from ? i : len - 1 - i;

		((volatile char *)to)[at] = ((const char *)from)[at];
	}
	return to;
}

void *memset(void *to, int byte, size_t len)
{
	size_t at = 0;

	for (; at + sizeof(word) <= len; at += sizeof(word)) {
		*(word *)((char *)to + at) = (unsigned char)byte * (word)0x0101010101010101;
		BARRIER();
	}
	for (; at < len; at++)
		((volatile char *)to)[at] = (char)byte;
	return to;
}

int memcmp(const void *a, const void *b, size_t len)
{
	const unsigned char *left = a, *right = b;
	size_t at = 0;

	while (at + sizeof(word) <= len &&
	       *(const word *)(left + at) == *(const word *)(right + at))
		at += sizeof(word);
	while (at < len && left[at] == right[at])
		at++;
	return at < len ? left[at] - right[at] : 0;
}

char *strchrnul(const char *string, int c)
{
	for (; *string && *string != (char)c; string++)
		BARRIER();
	return (char *)string;
}

size_t strlen(const char *string)
{
	return strchrnul(string, '\0') - string;
}

int strncmp(const char *a, const char *b, size_t len)
{
	for (; len; len--, a++, b++)
		if (*a != *b || !*a)
			return (unsigned char)*a - (unsigned char)*b;
	return 0;
}

int strcmp(const char *a, const char *b)
{
	return strncmp(a, b, SIZE_MAX);
}
