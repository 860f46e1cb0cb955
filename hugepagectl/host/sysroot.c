#include "hugepagectl/host/sysroot.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static FILE *open_formatted(const char *root,
								  const char *format, va_list args)
{
	char path[PATH_MAX];
	size_t len = snprintf(path, sizeof(path), "%s", root);

	if (len < sizeof(path))
		len += vsnprintf(path + len, sizeof(path) - len, format, args);
	if (len >= sizeof(path)) {
		errno = ENAMETOOLONG;
		return NULL;
	}
	return fopen(path, "re");
}

FILE *hp_sysroot_open(const char *root, const char *path, ...)
{
	va_list args;
	FILE *file;

	va_start(args, path);
	file = open_formatted(root, path, args);
	va_end(args);
	return file;
}

long hp_sysroot_number(const char *root, const char *path, ...)
{
	long number = -1;
	char text[32];
	va_list args;
	FILE *file;

	va_start(args, path);
	file = open_formatted(root, path, args);
	va_end(args);
	if (!file)
		return -1;
	if (fgets(text, sizeof(text), file) && isdigit((unsigned char)text[0]))
		number = strtol(text, NULL, 10);
	fclose(file);
	return number;
}

static void copy_trimmed(char *to, size_t size, const char *from)
{
	size_t len;

	from += strspn(from, " \t");
	len = strlen(from);
	while (len && isspace((unsigned char)from[len - 1]))
		len--;
	snprintf(to, size, "%.*s", (int)len, from);
}

bool hp_sysroot_field(const char *root, const char *path, const char *key, char *value, size_t size)
{
	FILE *file = hp_sysroot_open(root, "%s", path);
	size_t capacity = 0;
	char *line = NULL;
	bool found = false;

	*value = '\0';
	if (!file)
		return false;
	while (!found && getline(&line, &capacity, file) > 0)
		found = strncmp(line, key, strlen(key)) == 0;
	if (found)
		copy_trimmed(value, size, line + strlen(key));
	free(line);
	fclose(file);
	return found;
}

static int compare_numbers(const void *a, const void *b)
{
	long left = *(const long *)a, right = *(const long *)b;

	return (left > right) - (left < right);
}

void hp_numbers_sort(long *numbers, size_t count)
{
	qsort(numbers, count, sizeof(*numbers), compare_numbers);
}

size_t hp_sysroot_list(const char *root, const char *directory, const char *prefix, long *numbers,
		       size_t max)
{
	size_t count = 0, len = strlen(prefix);
	const struct dirent *entry;
	char path[PATH_MAX];
	DIR *entries;

	snprintf(path, sizeof(path), "%s%s", root, directory);
	entries = opendir(path);
	if (!entries)
		return 0;
	while (count < max && (entry = readdir(entries)))
		if (!strncmp(entry->d_name, prefix, len) &&
		    isdigit((unsigned char)entry->d_name[len]))
			numbers[count++] = strtol(entry->d_name + len, NULL, 10);
	closedir(entries);
	hp_numbers_sort(numbers, count);
	return count;
}
