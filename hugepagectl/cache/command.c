/* hugepagectl cache: list, prune or fill the shared images. */
#include <string.h>

#include "hugepagectl/cache/pick.h"
#include "hugepagectl/cache/warm.h"
#include "hugepagectl/plan/operands.h"
#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "hugepagectl/util/table.h"
#include "libhp/cache/cache.h"
#include "libhp/cache/waste.h"
#include "libhp/format/format.h"

#define MAX_NAMED_USERS 4

/* By inode, since a container has the mount under another path. */
static void add_user(const struct hp_images *images, json_t *described, pid_t pid,
		     const struct hp_mapping *mapping)
{
	for (size_t i = 0; i < images->count; i++) {
		json_t *pids = json_object_get(json_array_get(described, i), "pids");

		if (images->items[i].device == mapping->device &&
		    images->items[i].inode == mapping->inode &&
		    json_integer_value(json_array_get(pids, json_array_size(pids) - 1)) != pid)
			json_array_append_new(pids, json_integer(pid));
	}
}

/* Processes that we may not read are left out. */
static void find_users(const struct hp_images *images, json_t *described)
{
	pid_t *pids = NULL;
	size_t count = process_list(&pids);
	struct mappings mappings;

	for (size_t i = 0; i < count; i++) {
		mappings_read(pids[i], &mappings);
		for (size_t j = 0; j < mappings.count; j++)
			if (mapping_is_image(&mappings.items[j]))
				add_user(images, described, pids[i], &mappings.items[j]);
		mappings_free(&mappings);
	}
	free(pids);
}

static json_t *describe(const struct hp_image *image)
{
	return json_pack("{so so sI sb so sI sI s[] sb}", "path", hp_json_name(image->path),
			 "library", *image->library ? hp_json_name(image->library) : json_null(),
			 "size", (json_int_t)image->size, "in_use", image->in_use, "node",
			 image->node < 0 ? json_null() : json_integer(image->node), "uid",
			 (json_int_t)image->owner, "last_used", (json_int_t)image->last_used,
			 "pids", "for_all_users", image->is_for_all);
}

static void add_rows(struct table *table, const struct hp_image *image, const json_t *pids)
{
	size_t count = json_array_size(pids);
	char when[24] = "", command[64];
	const char *users = "";
	struct tm local;

	if (localtime_r(&image->last_used, &local))
		strftime(when, sizeof(when), "%F %R", &local);
	table_row(table, *image->library ? image->library : image->path, "%s\t%s\t%s\t%s\t%s\t",
		  hp_format_size(image->size).text, image->in_use ? "in use" : "unused",
		  image->node < 0 ? "?" : cli_format("%d", image->node),
		  image->is_for_all ? "all" : cli_format("%u", image->owner), when);
	for (size_t i = 0; i < count && i < MAX_NAMED_USERS; i++) {
		pid_t pid = (pid_t)json_integer_value(json_array_get(pids, i));

		process_command(pid, command, sizeof(command));
		users = cli_format("%s%s%d (%s)", users, i ? ", " : "", pid, command);
	}
	if (count > MAX_NAMED_USERS)
		users = cli_format("%s and %zu more", users, count - MAX_NAMED_USERS);
	if (count)
		table_row(table, users, "\tused by ");
}

static void print(const struct hp_images *images, const char *verb, bool json)
{
	struct table table = { .alignment = "rlrrl" };
	json_t *described = json_array();
	bool is_any_used = false;
	size_t total = 0;

	for (size_t i = 0; i < images->count; i++) {
		json_array_append_new(described, describe(&images->items[i]));
		is_any_used |= images->items[i].in_use;
		total += images->items[i].size;
	}
	if (is_any_used)
		find_users(images, described);
	if (json) {
		cli_print_json(stdout, json_pack("{so sI}", "images", described, "size",
						 (json_int_t)total));
		return;
	}
	if (images->count)
		table_row(&table, "LIBRARY", "SIZE\tSTATE\tNODE\tUID\tLAST USED\t");
	for (size_t i = 0; i < images->count; i++)
		add_rows(&table, &images->items[i],
			 json_object_get(json_array_get(described, i), "pids"));
	table_print(&table, stdout);
	printf("%zu image%s %s, %s\n", images->count, cli_plural(images->count), verb,
	       hp_format_size(total).text);
	json_decref(described);
}

static int list(const char *mount, const struct pick *pick, bool prunes, bool json)
{
	struct hp_images images;
	int err = hp_images_list(mount, &images);
	size_t nr_shown = 0;

	if (err)
		return cli_error("cannot read %s: %s", mount ?: "the cache", strerror(-err));
	for (struct hp_image *image = images.items; image < images.items + images.count; image++) {
		/* A server opens its image once, so it would look old as soon as that restarts. */
		if (prunes && image->in_use)
			hp_image_touch(image);
		if (pick_has(pick, image) && (!prunes || hp_image_remove(image)))
			images.items[nr_shown++] = *image;
	}
	images.count = nr_shown;
	if (prunes && !pick_is_narrow(pick))
		hp_waste_forget();
	print(&images, prunes ? "removed" : "in the cache", json);
	free(images.items);
	return EXIT_FINE;
}

static int warm(struct launch *launch, char **argv, const char *after_dashes, bool json)
{
	static struct plan plan;
	struct hp_settings settings;
	bool is_warm;

	launch_settings(launch, &settings);
	launch->assumes_pool = true;
	/* With a cache on tmpfs, the images that a run looks for are those of shm. */
	if (!hp_settings_use(&settings, HP_POOL) && !launch->values[HP_VAR_BACKEND] &&
	    hp_cache_is_wanted(&settings, HP_SHM))
		launch->values[HP_VAR_BACKEND] = hp_backend_name(HP_SHM);
	if (launch_load_profile(launch) || operands_plan(launch, 1, argv, after_dashes, &plan))
		return EXIT_ERROR;
	launch_settings(launch, &settings);
	is_warm = warm_images(&settings, &plan);
	return list(settings.cache, &(struct pick){ 0 }, false, json) ?:
		       is_warm					      ? EXIT_FINE :
									EXIT_FINDING;
}

int cmd_cache(int argc, char **argv)
{
	const char *after_dashes = operands_after_dashes(argv),
		   *action = cli_take_action(argv) ?: "";
	struct launch launch = { 0 };
	struct pick pick = { 0 };
	struct hp_settings settings;
	bool json = false;
	const struct cli_option options[] = {
		OPTION_JSON(&json),
		{ .help = "Options of list and prune; FILE picks the images of that library or program:" },
		{ "older-than", "AGE",
		  "only images that were not used for so long, such as 12h or 7d",
		  .take = pick_set_age, .context = &pick },
		{ "user", "USER", "only that user's images", .take = pick_set_user,
		  .context = &pick },
		{ "keep-warmed", NULL, "not the images that are for all users",
		  .flag = &pick.keeps_warmed },
		{ .help = "Options of warm, as for run:" },
		LAUNCH_ROWS(&launch),
		{ 0 }
	};
	const struct cli_command command = {
		"cache list [options] [FILE...]\n"
		"cache prune [options] [FILE...]\n"
		"cache warm [options] FILE...\n"
		"cache warm [options] -- COMMAND [ARGUMENT...]",
		"List the shared images, remove the unused ones, or fill those that a program needs.\n"
		"Each user has their own images; root lists and prunes everyone's. When root warms a\n"
		"file that everybody can read, all users share its images.",
		options, .exit_status = "0 fine, 1 an image could not be filled, 2 an error."
	};

	cli_parse(&command, argc, argv);
	if (strcmp(action, "list") == 0 || strcmp(action, "prune") == 0) {
		launch_settings(&launch, &settings);
		pick.files = argv + optind;
		return list(settings.cache, &pick, strcmp(action, "prune") == 0, json);
	}
	if (pick_is_narrow(&pick))
		return cli_error("--older-than, --user and --keep-warmed go with list and prune");
	if (strcmp(action, "warm") != 0)
		return cli_error(
			"cache takes list, prune or warm FILE; try 'hugepagectl cache --help'");
	return warm(&launch, argv, after_dashes, json);
}
