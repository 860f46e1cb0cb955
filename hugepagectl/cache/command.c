/* hugepagectl cache: list, prune or fill the shared images. */
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/cache/pick.h"
#include "hugepagectl/cache/users.h"
#include "hugepagectl/cache/warm.h"
#include "hugepagectl/plan/operands.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "hugepagectl/util/table.h"
#include "libhp/cache/cache.h"
#include "libhp/cache/waste.h"
#include "libhp/format/format.h"

#define MAX_NAMED_USERS 4

static void usage(void)
{
	fputs("Usage:\n"
	      " hugepagectl cache list [options] [FILE...]\n"
	      " hugepagectl cache prune [options] [FILE...]\n"
	      " hugepagectl cache warm [options] FILE...\n"
	      " hugepagectl cache warm [options] -- COMMAND [ARGUMENT...]\n\n"
	      "List the shared images, remove the unused ones, or fill those that a program needs.\n"
	      "Each user has their own images; root lists and prunes everyone's. When root warms a\n"
	      "file that everybody can read, all users share its images.\n\n"
	      "Options:\n"
	      "     --json            print JSON\n"
	      " -h, --help            show this help\n\n"
	      "Options of list and prune; FILE picks the images of that library or program:\n"
	      "     --older-than AGE  only images that were not used for so long, such as 12h or 7d\n"
	      "     --user USER       only that user's images\n"
	      "     --keep-warmed     not the images that are for all users\n\n"
	      "Options of warm, as for run:\n" LAUNCH_HELP "\n"
	      "Exit status: 0 fine, 1 an image could not be filled, 2 an error.\n",
	      stdout);
}

static json_t *describe(const struct hp_image *image, struct image_users users)
{
	json_t *pids = cli_must(json_array());

	for (size_t i = 0; i < users.count; i++)
		json_array_append_new(pids, json_integer(users.pids[i]));
	return json_pack("{so so sI sb so sI sI so sb}", "path", hp_json_name(image->path),
			 "library", *image->library ? hp_json_name(image->library) : json_null(),
			 "size", (json_int_t)image->size, "in_use", image->in_use, "node",
			 image->node < 0 ? json_null() : json_integer(image->node), "uid",
			 (json_int_t)image->owner, "last_used", (json_int_t)image->last_used,
			 "pids", pids, "for_all_users", image->is_for_all);
}

static size_t total_size(const struct hp_images *images)
{
	size_t total = 0;

	for (size_t i = 0; i < images->count; i++)
		total += images->items[i].size;
	return total;
}

static void print_json(const struct hp_images *images, const struct image_users *users)
{
	json_t *array = cli_must(json_array());
	json_t *root = cli_must(
		json_pack("{so sI}", "images", array, "size", (json_int_t)total_size(images)));

	for (size_t i = 0; i < images->count; i++)
		json_array_append_new(array, describe(&images->items[i], users[i]));
	cli_print_json(stdout, root);
}

static void add_image(struct table *table, const struct hp_image *image)
{
	char when[24] = "", node[24] = "?", owner[24] = "all";
	struct tm local;

	if (localtime_r(&image->last_used, &local))
		strftime(when, sizeof(when), "%F %R", &local);
	if (image->node >= 0)
		snprintf(node, sizeof(node), "%d", image->node);
	if (!image->is_for_all)
		snprintf(owner, sizeof(owner), "%u", image->owner);
	table_row(table, *image->library ? image->library : image->path, "%s\t%s\t%s\t%s\t%s\t",
		  hp_format_size(image->size).text, image->in_use ? "in use" : "unused", node,
		  owner, when);
}

static void add_users(struct table *table, struct image_users users)
{
	char command[64], *list = NULL;
	size_t len;
	FILE *out = cli_must(open_memstream(&list, &len));

	for (size_t i = 0; i < users.count && i < MAX_NAMED_USERS; i++) {
		process_command(users.pids[i], command, sizeof(command));
		fprintf(out, "%s%d (%s)", i ? ", " : "", users.pids[i], command);
	}
	if (users.count > MAX_NAMED_USERS)
		fprintf(out, " and %zu more", users.count - MAX_NAMED_USERS);
	fclose(out);
	if (users.count)
		table_row(table, cli_must(list), "\tused by ");
	free(list);
}

static void print_text(const struct hp_images *images, const struct image_users *users,
		       const char *verb)
{
	struct table table = { .alignment = "rlrrl" };

	if (images->count)
		table_row(&table, "LIBRARY", "SIZE\tSTATE\tNODE\tUID\tLAST USED\t");
	for (size_t i = 0; i < images->count; i++) {
		add_image(&table, &images->items[i]);
		add_users(&table, users[i]);
	}
	table_print(&table, stdout);
	printf("%zu image%s %s, %s\n", images->count, cli_plural(images->count), verb,
	       hp_format_size(total_size(images)).text);
}

/* Leaves in @images those that it has removed from the cache. */
static void remove_unused(struct hp_images *images)
{
	size_t nr_removed = 0;

	for (size_t i = 0; i < images->count; i++)
		if (hp_image_remove(&images->items[i]))
			images->items[nr_removed++] = images->items[i];
	images->count = nr_removed;
}

/* A server opens its image once. Without this, the image would look old as soon as it restarts. */
static void note_use(const struct hp_images *images)
{
	for (size_t i = 0; i < images->count; i++)
		if (images->items[i].in_use)
			hp_image_touch(&images->items[i]);
}

static int list(const struct hp_settings *settings, const struct pick *pick, bool prune, bool json)
{
	struct image_users *users;
	struct hp_images images;
	int err = hp_images_list(settings->cache, &images);

	if (err) {
		free(images.items);
		return cli_error("cannot read %s: %s",
				 settings->cache ? settings->cache : "the cache", strerror(-err));
	}
	if (prune)
		note_use(&images);
	pick_images(pick, &images);
	if (prune)
		remove_unused(&images);
	if (prune && !pick_is_narrow(pick))
		hp_waste_forget();
	users = image_users_find(&images);
	if (json)
		print_json(&images, users);
	else
		print_text(&images, users, prune ? "removed" : "in the cache");
	image_users_free(users, images.count);
	free(images.items);
	return EXIT_FINE;
}

/* Frees @plan. */
static int warm(const struct hp_settings *settings, struct plan *plan, bool json)
{
	bool is_warm = warm_images(settings, plan);

	plan_free(plan);
	if (list(settings, &(struct pick){ 0 }, false, json))
		return EXIT_ERROR;
	return is_warm ? EXIT_FINE : EXIT_FINDING;
}

static bool take_option(struct pick *pick, struct launch *launch, int option)
{
	pick->keeps_warmed |= option == 'k';
	if (option == 'o')
		return pick_set_age(pick, optarg);
	if (option == 'u')
		return pick_set_user(pick, optarg);
	return option == 'k' || launch_option(launch, option, optarg);
}

int cmd_cache(int argc, char **argv)
{
	static const struct option options[] = { LAUNCH_OPTIONS,
						 { "older-than", required_argument, NULL, 'o' },
						 { "user", required_argument, NULL, 'u' },
						 { "keep-warmed", no_argument, NULL, 'k' },
						 { "json", no_argument, NULL, 'j' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	const char *command = operands_after_dashes(argv), *action = "";
	struct launch launch = { 0 };
	struct pick pick = { 0 };
	struct hp_settings settings;
	bool json = false;
	struct plan plan;
	int option;

	if (argc > 1 && argv[1][0] != '-') {
		action = argv[1];
		argv[1] = argv[0];
		argv++;
		argc--;
	}
	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == 'h') {
			usage();
			return EXIT_FINE;
		}
		if (option == 'j')
			json = true;
		else if (!take_option(&pick, &launch, option))
			return cli_try_help("cache");
	}
	launch_settings(&launch, &settings);
	if (strcmp(action, "list") == 0 || strcmp(action, "prune") == 0) {
		pick.files = argv + optind;
		return list(&settings, &pick, strcmp(action, "prune") == 0, json);
	}
	if (pick_is_narrow(&pick))
		return cli_error("--older-than, --user and --keep-warmed go with list and prune");
	if (strcmp(action, "warm") != 0)
		return cli_error(
			"cache takes list, prune or warm FILE; try 'hugepagectl cache --help'");
	launch.assumes_pool = true;
	/* With a cache on tmpfs, the images that a run looks for are those of shm. */
	if (!hp_settings_use(&settings, HP_POOL) && !launch.values[HP_VAR_BACKEND] &&
	    hp_cache_is_wanted(&settings, HP_SHM))
		launch.values[HP_VAR_BACKEND] = hp_backend_name(HP_SHM);
	if (launch_load_profile(&launch) || operands_plan(&launch, 1, argv, command, &plan))
		return EXIT_ERROR;
	launch_settings(&launch, &settings);
	return warm(&settings, &plan, json);
}
