/* The files that users hand to hugepagectl. The first byte chooses: even is rules, odd is dumps. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/check/rules.h"
#include "hugepagectl/dump/differences.h"
#include "hugepagectl/dump/gather.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_rules(FILE *file)
{
	struct hp_input_error error = { 0 };
	struct hp_rules rules;

	if (hp_rules_read(file, &rules, &error)) {
		assert(*error.text);
		return;
	}
	assert(rules.count > 0);
	for (size_t i = 0; i < rules.count; i++) {
		const struct hp_rule *rule = &rules.list[i];

		/* The name goes into a shell script as it is. */
		assert(*rule->variable && !strpbrk(rule->variable, " \t\n\"'`$;&|<>()=\\"));
		assert(hp_rule_accepts(rule, rule->suggested ? rule->suggested : rule->allowed[0]));
	}
	hp_rules_free(&rules);
}

/* Each difference must have each host in exactly one of at least two groups. */
static void check_differences(json_t *hosts)
{
	json_t *differences = hp_differences(hosts), *difference, *group;
	size_t i, j;

	assert(differences);
	json_array_foreach(differences, i, difference) {
		size_t nr_grouped = 0;

		json_array_foreach(json_object_get(difference, "groups"), j, group)
			nr_grouped += json_array_size(json_object_get(group, "hosts"));
		assert(j >= 2 && nr_grouped == json_object_size(hosts));
	}
	json_decref(differences);
}

static void read_dumps(FILE *file)
{
	json_t *found = json_array(), *hosts = json_object(), *entry;
	struct hp_input_error error = { 0 };
	char name[24];
	size_t index;

	if (hp_gather(file, found, &error))
		assert(*error.text);
	json_array_foreach(found, index, entry) {
		snprintf(name, sizeof(name), "%zu", index);
		json_object_set(hosts, name,
				json_object_get(json_object_get(entry, "dump"), "settings"));
	}
	check_differences(hosts);
	json_decref(hosts);
	json_decref(found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = size > 1 ? fmemopen((void *)(data + 1), size - 1, "r") : NULL;

	if (!file)
		return 0;
	if (data[0] % 2)
		read_dumps(file);
	else
		read_rules(file);
	fclose(file);
	return 0;
}
