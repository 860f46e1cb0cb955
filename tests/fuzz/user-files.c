/* The files that users hand to hugepagectl. The first byte chooses: even is rules, odd is dumps. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hugepagectl/check/compare/differences.h"
#include "hugepagectl/check/compare/gather.h"
#include "hugepagectl/check/input/rules.h"
#include "hugepagectl/util/cli.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_rules(const char *path)
{
	struct hp_rules rules;
	bool is_sound = !hp_rules_read(path, &rules);

	assert(!is_sound || rules.count > 0);
	for (size_t i = 0; i < rules.count; i++) {
		const struct hp_rule *rule = &rules.list[i];

		/* The name goes into a shell script as it is. */
		assert(*rule->variable && !strpbrk(rule->variable, " \t\n\"'`$;&|<>()=\\"));
		assert(!is_sound || hp_rule_accepts(rule, rule->suggested ?: rule->allowed[0]));
		free(rule->allowed);
	}
	free(rules.list);
}

/* Each difference must have each host in exactly one of at least two groups. */
static void check_differences(const json_t *dumps)
{
	json_t *result = hp_compare(dumps, true), *difference, *group;
	size_t i, j;

	json_array_foreach(json_object_get(result, "differences"), i, difference) {
		size_t nr_grouped = 0;

		json_array_foreach(json_object_get(difference, "groups"), j, group)
			nr_grouped += cli_json_number(group, "count");
		assert(j >= 2 && nr_grouped == json_array_size(dumps));
	}
	json_decref(result);
}

static void read_dumps(const char *path)
{
	json_t *dumps = json_array();
	bool is_complete = true;

	if (!hp_gather(path, dumps, &is_complete))
		check_differences(dumps);
	json_decref(dumps);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	if (size > 1 && write(fd, data + 1, size - 1) > 0)
		(data[0] % 2 ? read_dumps : read_rules)(cli_format("/proc/self/fd/%d", fd));
	close(fd);
	cli_forget();
	return 0;
}
