/* The JSON objects that are made here are only hash maps, with keys that come from the dumps. */
#include "hugepagectl/dump/differences.h"

#include <stdlib.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"

/* Takes over @value. */
static void put(json_t *map, const char *key, json_t *value)
{
	cli_must(json_object_set_new(map, key, value) ? NULL : map);
}

/* For a host name that several dumps have: adds the label or the file, and a number if need be. */
static char *distinct_name(const struct hp_gathered_dump *dump, const json_t *taken, size_t index)
{
	const char *source = *dump->label ? dump->label : dump->file;
	char *name;
	int len = asprintf(&name, "%s (%s)", dump->host, source);

	while (len >= 0 && json_object_get(taken, name)) {
		free(name);
		len = asprintf(&name, "%s (%s #%zu)", dump->host, source, ++index);
	}
	return cli_must(len < 0 ? NULL : name);
}

static char **name_hosts(const struct hp_dumps *dumps)
{
	json_t *is_repeated = cli_must(json_object()), *taken = cli_must(json_object());
	char **names = cli_must(calloc(dumps->count + 1, sizeof(*names)));

	for (size_t i = 0; i < dumps->count; i++) {
		const char *host = dumps->items[i].host;

		put(is_repeated, host, json_boolean(json_object_get(is_repeated, host)));
	}
	for (size_t i = 0; i < dumps->count; i++) {
		const char *host = dumps->items[i].host;

		if (json_is_true(json_object_get(is_repeated, host)) ||
		    json_object_get(taken, host))
			names[i] = distinct_name(&dumps->items[i], taken, i);
		else
			names[i] = cli_must(strdup(host));
		put(taken, names[i], json_null());
	}
	json_decref(is_repeated);
	json_decref(taken);
	return names;
}

/* Stores each leaf of @tree as table[key][host], where the key is its path, joined by dots. */
static void tabulate(json_t *table, const char *host, const char *path, json_t *tree)
{
	const char *name;
	json_t *branch;

	if (json_is_null(tree))
		return;
	if (!json_is_object(tree)) {
		if (!json_object_get(table, path))
			put(table, path, json_object());
		put(json_object_get(table, path), host, json_incref(tree));
		return;
	}
	json_object_foreach(tree, name, branch) {
		char *longer;

		if (asprintf(&longer, "%s%s%s", path, *path ? "." : "", name) < 0)
			longer = NULL;
		tabulate(table, host, cli_must(longer), branch);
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
	return text;
}

/* Room for one more in @array. It doubles when @count is a power of two, to copy little in all. */
static void *with_room(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array :
				     cli_must(reallocarray(array, count ? 2 * count : 1, size));
}

/* Finds or adds the group for @value. @indexes maps a canonical value to its group's index. */
static struct hp_host_group *group_for(struct hp_difference *difference, json_t *indexes,
				       json_t *value)
{
	char *text = cli_must(canonical(value));
	const json_t *known = json_object_get(indexes, text);
	size_t index = known ? (size_t)json_integer_value(known) : difference->nr_groups;

	if (index == difference->nr_groups) {
		put(indexes, text, json_integer((json_int_t)index));
		difference->groups =
			with_room(difference->groups, index, sizeof(*difference->groups));
		difference->groups[difference->nr_groups++] =
			(struct hp_host_group){ .value = value };
	}
	free(text);
	return &difference->groups[index];
}

/* @values has one setting's value for each host that has it. */
static void group_hosts(const struct hp_comparison *comparison, const json_t *values,
			struct hp_difference *difference)
{
	json_t *indexes = cli_must(json_object());

	for (size_t i = 0; i < comparison->nr_hosts; i++) {
		json_t *value = json_object_get(values, comparison->hosts[i]);
		struct hp_host_group *group =
			group_for(difference, indexes, value ? value : json_null());

		group->hosts = with_room(group->hosts, group->nr_hosts, sizeof(*group->hosts));
		group->hosts[group->nr_hosts++] = comparison->hosts[i];
	}
	json_decref(indexes);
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

static void list_differences(struct hp_comparison *comparison, json_t *table)
{
	const char *key;
	json_t *values;

	comparison->differences =
		cli_must(calloc(json_object_size(table) + 1, sizeof(struct hp_difference)));
	json_object_foreach(table, key, values) {
		struct hp_difference difference = { .key = cli_must(strdup(key)) };

		group_hosts(comparison, values, &difference);
		if (difference.nr_groups < 2) {
			free_difference(&difference);
			continue;
		}
		qsort(difference.groups, difference.nr_groups, sizeof(*difference.groups), by_size);
		comparison->differences[comparison->nr_differences++] = difference;
	}
	qsort(comparison->differences, comparison->nr_differences, sizeof(struct hp_difference),
	      by_key);
}

void hp_compare(const struct hp_dumps *dumps, struct hp_comparison *comparison)
{
	json_t *table = cli_must(json_object());

	*comparison =
		(struct hp_comparison){ .hosts = name_hosts(dumps), .nr_hosts = dumps->count };
	for (size_t i = 0; i < dumps->count; i++)
		tabulate(table, comparison->hosts[i], "", dumps->items[i].settings);
	list_differences(comparison, table);
	json_decref(table);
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
