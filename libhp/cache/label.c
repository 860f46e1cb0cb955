#include "libhp/cache/label.h"

#include <string.h>

#include "libhp/base/listing.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define SLASH '|'

void hp_label_write(int dir, const char *image, const char *path)
{
	char label[NAME_MAX + 1];
	struct hp_strbuf text = HP_STRBUF(label);
	size_t len = strlen(path);

	hp_strbuf_printf(&text, "%s@", image);
	if (text.len + len > NAME_MAX) {
		hp_strbuf_printf(&text, "...");
		path += text.len + len - NAME_MAX;
	}
	for (; *path; path++)
		hp_strbuf_char(&text, *path == '/' ? SLASH : *path);
	hp_sys_close(hp_sys_open(dir, label, O_RDONLY | O_CREAT | O_EXCL));
}

char *hp_label_split(char *label)
{
	char *path = strchrnul(label, '@');

	if (!*path)
		return NULL;
	*path++ = '\0';
	for (char *slash = path; *(slash = strchrnul(slash, SLASH));)
		*slash = '/';
	return path;
}

bool hp_label_find(int dir, const char *image, char label[NAME_MAX + 1])
{
	struct hp_listing listing;
	const char *name;

	hp_listing_open(&listing, dir, ".");
	while ((name = hp_listing_next(&listing)))
		if (hp_string_starts(name, image) && name[strlen(image)] == '@')
			break;
	if (name)
		hp_strbuf_add(&(struct hp_strbuf){ label, NAME_MAX + 1, 0 }, name);
	hp_sys_close(listing.fd);
	return name;
}

void hp_label_remove(int dir, const char *image)
{
	char label[NAME_MAX + 1];

	if (hp_label_find(dir, image, label))
		hp_sys(unlinkat, dir, label, 0);
}
