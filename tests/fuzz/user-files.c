/* The files that users hand to hugepagectl. The first byte chooses: even is rules, odd is dumps. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/check/compare/differences.h"
#include "hugepagectl/check/compare/gather.h"
#include "hugepagectl/check/input/rules.h"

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
static void check_differences(const struct hp_dumps *dumps)
{
	struct hp_comparison comparison;

	hp_compare(dumps, &comparison);
	for (size_t i = 0; i < comparison.nr_differences; i++) {
		const struct hp_difference *difference = &comparison.differences[i];
		size_t nr_grouped = 0;

		for (size_t j = 0; j < difference->nr_groups; j++)
			nr_grouped += difference->groups[j].nr_hosts;
		assert(difference->nr_groups >= 2 && nr_grouped == dumps->count);
	}
	hp_comparison_free(&comparison);
}

static void read_dumps(FILE *file)
{
	struct hp_input_error error = { 0 };
	struct hp_dumps dumps = { 0 };
	struct hp_strays strays;

	if (hp_gather(file, "input", &dumps, &strays, &error))
		assert(*error.text);
	check_differences(&dumps);
	hp_strays_free(&strays);
	hp_dumps_free(&dumps);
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
