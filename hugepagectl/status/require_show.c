/* The output of `hugepagectl status --require`. */
#include "hugepagectl/status/require.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "libhp/format/format.h"

struct cause {
	const char *name, *text, *remedy;
};

static const struct cause no_runtime = {
	"no-runtime", "the process has not loaded libhp",
	"start it with hugepagectl run; or now: hugepagectl attach --backend shm PID"
};
static const struct cause no_obstacle = {
	"no-obstacle",
	"the settings and the file allow it; a backend may have failed, or the code was detached",
	"hugepagectl attach --backend shm PID; at the next start, run --report tells the cause"
};

/* HP_OK stands for the two causes above, which are no reasons of the runtime's. */
static bool has_cause(const struct missing *missing, enum hp_reason reason, struct cause *cause)
{
	if (reason == HP_OK) {
		*cause = missing->has_runtime ? no_obstacle : no_runtime;
		return !missing->has_runtime || !missing->reasons;
	}
	*cause = (struct cause){ hp_reason_name(reason), hp_reason_text(reason),
				 hp_reason_remedy(reason) };
	return missing->reasons & HP_REASON_BIT(reason);
}

/* A file is named once, however many processes have it, and so is a remedy. */
static void print_missing(const struct missing *missing, struct map *printed)
{
	struct cause cause;

	if ((*map_at(printed, "%d %llx %s", missing->has_runtime,
		     (unsigned long long)missing->reasons, missing->path))++)
		return;
	printf("  %s in process %d: %s\n", hp_format_size(missing->bytes).text, missing->pid,
	       cli_name(missing->path));
	for (enum hp_reason reason = HP_OK; reason < HP_NR_REASONS; reason++) {
		if (!has_cause(missing, reason, &cause))
			continue;
		printf("    %s: %s\n", cause.name, cause.text);
		if (*cause.remedy && !(*map_at(printed, "%s", cause.name))++)
			printf("    Remedy: %s\n", cause.remedy);
	}
}

void requirement_print(const struct requirement *requirement)
{
	struct map printed = { 0 };

	if (!requirement->movable_bytes) {
		puts("\nNo code could move here. If the job runs in child processes, add --tree.");
		return;
	}
	printf("\n%s of the %s that could move are on huge pages: %zu%%, and %g%% are required.\n",
	       hp_format_size(requirement->huge_bytes).text,
	       hp_format_size(requirement->movable_bytes).text,
	       requirement->huge_bytes * 100 / requirement->movable_bytes, requirement->percent);
	if (requirement_is_met(requirement))
		return;
	puts("Left on small pages:");
	for (size_t i = 0; i < requirement->nr_missing; i++)
		print_missing(&requirement->missing[i], &printed);
	map_free(&printed);
}

static json_t *describe_missing(const struct missing *missing)
{
	json_t *names = cli_must(json_array());
	struct cause cause;

	for (enum hp_reason reason = HP_OK; reason < HP_NR_REASONS; reason++)
		if (has_cause(missing, reason, &cause))
			json_array_append_new(names, json_string(cause.name));
	return json_pack("{si so sI so}", "pid", missing->pid, "path", hp_json_name(missing->path),
			 "bytes", (json_int_t)missing->bytes, "reasons", names);
}

json_t *requirement_describe(const struct requirement *requirement)
{
	json_t *missing = cli_must(json_array());

	for (size_t i = 0; i < requirement->nr_missing; i++)
		json_array_append_new(missing, describe_missing(&requirement->missing[i]));
	return json_pack("{sf sb sI sI so}", "percent", requirement->percent, "met",
			 requirement_is_met(requirement), "movable_bytes",
			 (json_int_t)requirement->movable_bytes, "huge_bytes",
			 (json_int_t)requirement->huge_bytes, "missing", missing);
}
