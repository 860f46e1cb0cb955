#include "hugepagectl/check/compare/differences.h"

#include <string.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"

/*
 * Hosts can have settings of their own, such as the mounts of their pods. To name all the others
 * for each would take the square of the input. So at most this many are named for each that has it.
 */
#define MAX_LACKING 32

/* A host name that several dumps have gets the label or the file, and a number if need be. */
static json_t *name_hosts(const json_t *dumps)
{
	struct map nr_dumps = { 0 }, taken = { 0 };
	json_t *names = json_array(), *dump;
	size_t i;

	json_array_foreach(dumps, i, dump)
		++*map_at(&nr_dumps, "%s", cli_json_text(dump, "host"));
	json_array_foreach(dumps, i, dump) {
		const char *host = cli_json_text(dump, "host"),
			   *source = cli_json_text(dump, "source");
		const char *name = *map_at(&nr_dumps, "%s", host) > 1 ?
					   cli_format("%s (%s)", host, source) :
					   host;

		for (size_t number = i + 1; (*map_at(&taken, "%s", name))++; number++)
			name = cli_format("%s (%s #%zu)", host, source, number);
		json_array_append_new(names, json_string(name));
	}
	map_free(&nr_dumps);
	map_free(&taken);
	return names;
}

/*
 * Adds @value, or each of its members, to @settings, which has for each key the values by host. The
 * key of a member is its path, joined by dots.
 */
static void add_members(json_t *settings, const char *host, const char *path, json_t *value)
{
	const char *name;
	json_t *member;

	if (!json_is_object(value) && !json_is_null(value)) {
		if (!json_object_get(settings, path))
			cli_json_set(settings, path, json_object());
		json_object_set(json_object_get(settings, path), host, value);
	}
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

static void add_to_group(json_t *groups, json_t *value, const char *host)
{
	char *text = canonical(value);
	json_t *group = json_object_get(groups, text);

	if (!group)
		cli_json_set(groups, text,
			     group = json_pack("{sO si s[]}", "value", value, "count", 0, "hosts"));
	json_integer_set(json_object_get(group, "count"), cli_json_number(group, "count") + 1);
	json_array_append_new(json_object_get(group, "hosts"), json_string(host));
	free(text);
}

/* The groups of one setting, as an object. */
static json_t *group_hosts(const json_t *hosts, json_t *values)
{
	size_t nr_with = json_object_size(values), nr_named = 0;
	json_t *groups = json_object(), *value;
	const char *host;

	json_object_foreach(values, host, value)
		add_to_group(groups, value, host);
	for (size_t i = 0; i < json_array_size(hosts) && nr_named < MAX_LACKING * nr_with; i++) {
		host = json_string_value(json_array_get(hosts, i));
		if (json_object_get(values, host))
			continue;
		add_to_group(groups, json_null(), host);
		nr_named++;
	}
	json_integer_set(json_object_get(json_object_get(groups, "null"), "count"),
			 (json_int_t)(json_array_size(hosts) - nr_with));
	return groups;
}

static int by_size(const void *a, const void *b)
{
	const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;

	return (int)(cli_json_number(right, "count") - cli_json_number(left, "count")) ?:
											 strverscmp(
												 json_string_value(json_array_get(json_object_get(left, "hosts"), 0)),
												 json_string_value(
													 json_array_get(json_object_get(right, "hosts"), 0)));
}

static int by_key(const void *a, const void *b)
{
	return strverscmp(cli_json_text(*(json_t *const *)a, "key"),
			  cli_json_text(*(json_t *const *)b, "key"));
}

/* An array of the members of @object. */
static json_t *sorted(json_t *object, int (*compare)(const void *, const void *))
{
	json_t **members = cli_must(calloc(json_object_size(object) + 1, sizeof(json_t *)));
	json_t *array = json_array(), *member;
	const char *name;
	size_t count = 0;

	json_object_foreach(object, name, member)
		members[count++] = member;
	qsort(members, count, sizeof(json_t *), compare);
	for (size_t i = 0; i < count; i++)
		json_array_append(array, members[i]);
	free(members);
	return array;
}

json_t *hp_compare(const json_t *dumps, bool is_complete)
{
	json_t *hosts = name_hosts(dumps), *settings = json_object(), *differences = json_object();
	json_t *each, *result;
	const char *key;
	size_t i;

	json_array_foreach(dumps, i, each)
		add_members(settings, json_string_value(json_array_get(hosts, i)), "",
			    json_object_get(each, "settings"));
	json_object_foreach(settings, key, each) {
		json_t *groups = group_hosts(hosts, each);

		if (json_object_size(groups) > 1)
			cli_json_set(differences, key,
				     json_pack("{ss so}", "key", key, "groups",
					       sorted(groups, by_size)));
		json_decref(groups);
	}
	result = json_pack("{so sb so}", "hosts", hosts, "complete", is_complete, "differences",
			   sorted(differences, by_key));
	json_decref(settings);
	json_decref(differences);
	return cli_must(result);
}
