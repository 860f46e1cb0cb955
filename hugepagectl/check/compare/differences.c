#include "hugepagectl/check/compare/differences.h"

#include <stdlib.h>
#include <string.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"

/*
 * Hosts can have settings of their own, such as the mounts of their pods. To name all the others
 * for each would take the square of the input. So at most this many are named for each that has it.
 */
#define MAX_LACKING 32

struct setting {
	char *key;
	struct host_value {
		size_t host;
		json_t *value;
	} * values; /* in the order of the hosts */
	size_t count;
};

struct settings {
	struct setting *items;
	size_t count;
	struct map indexes;
};

/* A host name that several dumps have gets the label or the file, and a number if need be. */
static char **name_hosts(const struct hp_dumps *dumps)
{
	char **names = cli_must(calloc(dumps->count + 1, sizeof(*names)));
	struct map nr_dumps = { 0 }, taken = { 0 };

	for (size_t i = 0; i < dumps->count; i++)
		++*map_at(&nr_dumps, "%s", dumps->items[i].host);
	for (size_t i = 0; i < dumps->count; i++) {
		const struct hp_gathered_dump *dump = &dumps->items[i];
		const char *source = *dump->label ? dump->label : dump->file;

		names[i] = *map_at(&nr_dumps, "%s", dump->host) > 1 ?
				   cli_text("%s (%s)", dump->host, source) :
				   cli_text("%s", dump->host);
		for (size_t number = i + 1; (*map_at(&taken, "%s", names[i]))++; number++) {
			free(names[i]);
			names[i] = cli_text("%s (%s #%zu)", dump->host, source, number);
		}
	}
	map_free(&nr_dumps);
	map_free(&taken);
	return names;
}

static void add_value(struct settings *settings, size_t host, const char *key, json_t *value)
{
	size_t index = map_index(&settings->indexes, "%s", key);
	struct setting *setting;

	if (index >= settings->count)
		*cli_append(settings->items, settings->count) =
			(struct setting){ .key = cli_text("%s", key) };
	setting = &settings->items[index];
	/* With dots in its names, a dump can have one key twice. */
	if (!setting->count || setting->values[setting->count - 1].host != host)
		*cli_append(setting->values, setting->count) = (struct host_value){ host, value };
}

/* Adds @value, or each of its members. The key of a member is its path, joined by dots. */
static void add_members(struct settings *settings, size_t host, const char *path, json_t *value)
{
	const char *name;
	json_t *member;

	if (!json_is_object(value) && !json_is_null(value))
		add_value(settings, host, path, value);
	json_object_foreach(value, name, member) {
		char *longer = cli_text("%s%s%s", path, *path ? "." : "", name);

		add_members(settings, host, longer, member);
		free(longer);
	}
}

/* One text for equal values, even when a dump went through a tool that writes 3 as 3.0. */
static char *canonical(const json_t *value)
{
	char *text = json_dumps(value, JSON_ENCODE_ANY);
	json_t *with_reals = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);

	free(text);
	text = json_dumps(with_reals, JSON_ENCODE_ANY | JSON_SORT_KEYS);
	json_decref(with_reals);
	return cli_must(text);
}

static void group_values(const struct hp_comparison *comparison, const struct setting *setting,
			 struct hp_difference *difference)
{
	struct map indexes = { 0 };

	for (const struct host_value *each = setting->values;
	     each < setting->values + setting->count; each++) {
		char *text = canonical(each->value);
		size_t index = map_index(&indexes, "%s", text);
		struct hp_host_group *group;

		if (index >= difference->nr_groups)
			*cli_append(difference->groups, difference->nr_groups) =
				(struct hp_host_group){ .value = each->value };
		group = &difference->groups[index];
		*cli_append(group->hosts, group->nr_named) = comparison->hosts[each->host];
		group->nr_hosts++;
		free(text);
	}
	map_free(&indexes);
}

static struct hp_host_group group_lacking(const struct hp_comparison *comparison,
					  const struct setting *setting)
{
	struct hp_host_group group = { json_null(),
				       .nr_hosts = comparison->nr_hosts - setting->count };
	size_t next = 0;

	for (size_t host = 0;
	     host < comparison->nr_hosts && group.nr_named < MAX_LACKING * setting->count; host++) {
		if (next < setting->count && setting->values[next].host == host)
			next++;
		else
			*cli_append(group.hosts, group.nr_named) = comparison->hosts[host];
	}
	return group;
}

static int by_size(const void *a, const void *b)
{
	const struct hp_host_group *left = a, *right = b;

	if (left->nr_hosts != right->nr_hosts)
		return left->nr_hosts > right->nr_hosts ? -1 : 1;
	return strverscmp(left->hosts[0], right->hosts[0]);
}

static int by_key(const void *a, const void *b)
{
	const struct hp_difference *left = a, *right = b;

	return strverscmp(left->key, right->key);
}

static void free_difference(struct hp_difference *difference)
{
	for (size_t i = 0; i < difference->nr_groups; i++)
		free(difference->groups[i].hosts);
	free(difference->groups);
	free(difference->key);
}

/* Frees what @setting has. */
static void add_if_different(struct hp_comparison *comparison, struct setting *setting)
{
	struct hp_difference difference = { .key = setting->key };

	group_values(comparison, setting, &difference);
	if (setting->count < comparison->nr_hosts)
		*cli_append(difference.groups, difference.nr_groups) =
			group_lacking(comparison, setting);
	free(setting->values);
	if (difference.nr_groups < 2) {
		free_difference(&difference);
		return;
	}
	qsort(difference.groups, difference.nr_groups, sizeof(*difference.groups), by_size);
	comparison->differences[comparison->nr_differences++] = difference;
}

void hp_compare(const struct hp_dumps *dumps, struct hp_comparison *comparison)
{
	struct settings settings = { 0 };

	*comparison =
		(struct hp_comparison){ .hosts = name_hosts(dumps), .nr_hosts = dumps->count };
	for (size_t i = 0; i < dumps->count; i++)
		add_members(&settings, i, "", dumps->items[i].settings);
	comparison->differences =
		cli_must(calloc(settings.count + 1, sizeof(struct hp_difference)));
	for (size_t i = 0; i < settings.count; i++)
		add_if_different(comparison, &settings.items[i]);
	qsort(comparison->differences, comparison->nr_differences, sizeof(struct hp_difference),
	      by_key);
	map_free(&settings.indexes);
	free(settings.items);
}

void hp_comparison_free(struct hp_comparison *comparison)
{
	for (size_t i = 0; i < comparison->nr_differences; i++)
		free_difference(&comparison->differences[i]);
	free(comparison->differences);
	for (size_t i = 0; i < comparison->nr_hosts; i++)
		free(comparison->hosts[i]);
	free(comparison->hosts);
}
