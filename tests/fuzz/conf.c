/* The parser of libhp.conf, and the editing of ld.so.preload. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/hash.h"
#include "libhp/settings/glob.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool is_true)
{
	if (!is_true)
		abort();
}

static void add_entry(const struct hp_conf_entry *entry, void *hash)
{
	struct hp_settings settings = { 0 };

	require(hp_settings_set(&settings, entry->variable, entry->value));
	hp_hash_add(hash, entry->variable);
	hp_hash_bytes(hash, (const unsigned char *)entry->value, strlen(entry->value));
	if (entry->section)
		hp_hash_add(hash, hp_glob_any(entry->section, "/usr/bin/postgres"));
}

/* A digest of the entries and of the mistake's line. */
static uint64_t parse(const uint8_t *data, size_t size, const char *line_end)
{
	struct hp_conf *conf = malloc(sizeof(*conf));
	struct hp_text_error error;
	struct hp_hash hash = { 0 };

	require(conf);
	conf->len = 0;
	for (size_t i = 0; i < size; i++) {
		if (data[i] != '\n')
			conf->text[conf->len++] = (char)data[i];
		for (const char *c = line_end; data[i] == '\n' && *c; c++)
			conf->text[conf->len++] = *c;
	}
	hp_conf_parse(conf, add_entry, &hash, &error);
	free(conf);
	return hash.low + error.line;
}

/*
 * Whatever the list holds, our entry goes in and comes out again. That gives the old bytes, unless
 * there are several comments: which of those glibc sees depends on the length of the file.
 */
static void edit_list(const char *text)
{
	const char *clean = hostwide_list_without(text), *with = hostwide_list_with(clean);
	const char *without = hostwide_list_without(with), *again = hostwide_list_without(without);

	require(strcmp(with, clean) != 0 && strcmp(without, with) != 0);
	require(strcmp(again, without) == 0);
	require(strchr(clean, '#') != strrchr(clean, '#') || strcmp(without, clean) == 0);
	cli_forget();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint64_t digest;
	char *text;

	if (size > HP_CONF_MAX_SIZE / 4)
		return 0;
	digest = parse(data, size, "\n");
	require(memchr(data, '\r', size) || parse(data, size, " \t\r\n") == digest);
	text = strndup((const char *)data, size);
	require(text);
	edit_list(text);
	free(text);
	return 0;
}
