#include "hugepagectl/dump/differences.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The member @key of @object; when there is none, @empty becomes it. Takes over @empty. */
static json_t *member(json_t *object, const char *key, json_t *empty)
{
	if (json_object_get(object, key))
		json_decref(empty);
	else
		json_object_set_new(object, key, empty);
	return json_object_get(object, key);
}

/* Files each leaf of @tree as table[key][host], where the key is its path, joined by dots. */
static int tabulate(json_t *table, const char *host, const char *path, json_t *tree)
{
	const char *name;
	json_t *branch;

	if (json_is_null(tree))
		return 0;
	if (!json_is_object(tree))
		return json_object_set(member(table, path, json_object()), host, tree) ? -ENOMEM :
											 0;
	json_object_foreach(tree, name, branch) {
		char *longer;
		int err;

		if (asprintf(&longer, "%s%s%s", path, *path ? "." : "", name) < 0)
			return -ENOMEM;
		err = tabulate(table, host, longer, branch);
		free(longer);
		if (err)
			return err;
	}
	return 0;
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

static int join_group(json_t *groups, const char *host, json_t *value)
{
	char *text = canonical(value);
	json_t *group = member(groups, text, json_pack("{sO s[]}", "value", value, "hosts"));

	free(text);
	return json_array_append_new(json_object_get(group, "hosts"), json_string(host));
}

static int by_size(const void *a, const void *b)
{
	json_t *left = json_object_get(*(json_t *const *)a, "hosts");
	json_t *right = json_object_get(*(json_t *const *)b, "hosts");

	if (json_array_size(left) != json_array_size(right))
		return json_array_size(left) > json_array_size(right) ? -1 : 1;
	return strverscmp(json_string_value(json_array_get(left, 0)),
			  json_string_value(json_array_get(right, 0)));
}

static int by_key(const void *a, const void *b)
{
	return strverscmp(json_string_value(json_object_get(*(json_t *const *)a, "key")),
			  json_string_value(json_object_get(*(json_t *const *)b, "key")));
}

/* The members of @object as a sorted array. Takes over @object. */
static json_t *sorted(json_t *object, int (*order)(const void *, const void *))
{
	json_t **members = calloc(json_object_size(object) + 1, sizeof(json_t *)), *value;
	json_t *array = members && object ? json_array() : NULL;
	size_t count = 0;
	const char *key;

	if (array) {
		json_object_foreach(object, key, value)
			members[count++] = value;
		qsort(members, count, sizeof(json_t *), order);
	}
	for (size_t i = 0; i < count && array; i++) {
		if (json_array_append(array, members[i])) {
			json_decref(array);
			array = NULL;
		}
	}
	free(members);
	json_decref(object);
	return array;
}

/* @values has one key's value for each of the @hosts that has it. */
static json_t *group_hosts(json_t *hosts, const json_t *values)
{
	json_t *groups = json_object(), *settings;
	const char *host;

	json_object_foreach(hosts, host, settings) {
		json_t *value = json_object_get(values, host);

		if (join_group(groups, host, value ? value : json_null())) {
			json_decref(groups);
			return NULL;
		}
	}
	return sorted(groups, by_size);
}

static json_t *list_differences(json_t *hosts, json_t *table)
{
	json_t *differences = json_object(), *values;
	const char *key;

	json_object_foreach(table, key, values) {
		json_t *groups = group_hosts(hosts, values);

		if (json_array_size(groups) == 1) {
			json_decref(groups);
		} else if (json_object_set_new(
				   differences, key,
				   json_pack("{ss so}", "key", key, "groups", groups))) {
			json_decref(differences);
			return NULL;
		}
	}
	return sorted(differences, by_key);
}

json_t *hp_differences(json_t *hosts)
{
	json_t *table = json_object(), *settings, *differences = NULL;
	const char *host;
	bool failed = !table;

	json_object_foreach(hosts, host, settings)
		failed = failed || tabulate(table, host, "", settings);
	if (!failed)
		differences = list_differences(hosts, table);
	json_decref(table);
	return differences;
}
