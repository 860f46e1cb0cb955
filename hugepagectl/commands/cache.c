#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/commands/operands.h"
#include "hugepagectl/host/images.h"
#include "hugepagectl/predict/trial.h"
#include "libhp/cache/cache.h"
#include "libhp/elf/file.h"
#include "libhp/format/format.h"

static void usage(void)
{
	fputs("Usage:\n"
	      " hugepagectl cache list [--json]\n"
	      " hugepagectl cache prune [--json]\n"
	      " hugepagectl cache warm [options] FILE...\n"
	      " hugepagectl cache warm [options] -- COMMAND [ARGUMENT...]\n\n"
	      "List the shared images, remove the unused ones, or fill those that a program needs.\n"
	      "Images are per user; root lists and prunes everyone's.\n\n"
	      "Options:\n"
	      "     --json            print JSON\n"
	      " -h, --help            show this help\n\n"
	      "Options of warm, as for run:\n" LAUNCH_HELP "\n"
	      "Exit status: 0 fine, 1 an image could not be filled, 2 an error.\n",
	      stdout);
}

static json_t *describe(const struct hp_image *image)
{
	return json_pack("{so so sI sb so sI sI}", "path", hp_json_name(image->path), "library",
			 *image->library ? hp_json_name(image->library) : json_null(), "size",
			 (json_int_t)image->size, "in_use", image->in_use, "node",
			 image->node < 0 ? json_null() : json_integer(image->node), "uid",
			 (json_int_t)image->owner, "last_used", (json_int_t)image->last_used);
}

static void print_image(const json_t *image)
{
	time_t last_used = cli_int(image, "last_used");
	char when[24] = "", node[24] = "?";
	struct tm local;

	if (localtime_r(&last_used, &local))
		strftime(when, sizeof(when), "%F %R", &local);
	if (json_is_integer(json_object_get(image, "node")))
		snprintf(node, sizeof(node), "%lld", cli_int(image, "node"));
	printf("%10s  %-6s  %4s  %6lld  %-16s  ", hp_format_size(cli_int(image, "size")).text,
	       json_is_true(json_object_get(image, "in_use")) ? "in use" : "unused", node,
	       cli_int(image, "uid"), when);
	cli_print_name(stdout,
		       cli_string(image, *cli_string(image, "library") ? "library" : "path"));
	putchar('\n');
}

/* Takes @images over. */
static void print_images(json_t *images, bool json, const char *verb)
{
	json_int_t total = 0;
	json_t *image, *root;
	size_t i;

	json_array_foreach(images, i, image)
		total += cli_int(image, "size");
	root = cli_must(json_pack("{so sI}", "images", images, "size", total));
	if (json) {
		cli_print_json(stdout, root);
	} else {
		if (json_array_size(images))
			printf("%10s  %-6s  %4s  %6s  %-16s  %s\n", "SIZE", "STATE", "NODE", "UID",
			       "LAST USED", "LIBRARY");
		json_array_foreach(images, i, image)
			print_image(image);
		printf("%zu image%s %s, %s\n", json_array_size(images),
		       json_array_size(images) == 1 ? "" : "s", verb, hp_format_size(total).text);
	}
	json_decref(root);
}

static int list(const struct hp_settings *settings, bool prune, bool json)
{
	struct hp_images images;
	int err = hp_images_list(settings->cache, &images);
	json_t *listed;

	if (err) {
		free(images.items);
		return cli_error("cannot read %s: %s",
				 settings->cache ? settings->cache : "the cache", strerror(-err));
	}
	listed = cli_must(json_array());
	for (size_t i = 0; i < images.count; i++)
		if (!prune || hp_image_remove(&images.items[i]))
			json_array_append_new(listed, describe(&images.items[i]));
	free(images.items);
	print_images(listed, json, prune ? "removed" : "in the cache");
	return EXIT_FINE;
}

/* Images stay mapped until all are made, or in a short pool each would evict the one before. */
struct held {
	struct hp_span *mappings;
	size_t count;
};

static struct hp_span *hold(struct held *held)
{
	held->mappings =
		cli_must(reallocarray(held->mappings, held->count + 1, sizeof(*held->mappings)));
	return &held->mappings[held->count++];
}

static void release(struct held *held)
{
	for (size_t i = 0; i < held->count; i++)
		munmap((void *)held->mappings[i].start, hp_span_len(held->mappings[i]));
	free(held->mappings);
}

static bool warm_segment(const struct hp_settings *settings, const char *path, size_t index,
			 struct held *held)
{
	struct hp_remap_outcome outcome = { .reasons = HP_REASON_BIT(HP_FILE_CHANGED) };
	struct hp_object object;
	struct hp_elf elf;

	if (!hp_elf_open(path, &elf) && index < elf.nr_phdr) {
		object = hp_elf_object(&elf);
		object.path = path;
		outcome = hp_trial_segment(settings, &object, index, elf.fd, hold(held));
	}
	hp_elf_close(&elf);
	for (enum hp_reason reason = 0; !outcome.shared && reason < HP_NR_REASONS; reason++)
		if (outcome.reasons & HP_REASON_BIT(reason))
			cli_warn("%s: %s; %s", path, hp_reason_text(reason),
				 hp_reason_remedy(reason));
	return outcome.shared;
}

static int warm(struct hp_settings *settings, struct plan *plan, bool json)
{
	struct held held = { 0 };
	bool is_warm = true;

	/* The plan has done the selecting. */
	settings->only = settings->skip = NULL;
	hp_settings_set(settings, HP_VAR_BACKEND, hp_backend_name(HP_POOL));
	for (const struct planned_file *file = plan->files; file < plan->files + plan->nr_files;
	     file++)
		for (size_t i = 0; i < file->nr_segments; i++)
			if (file->segments[i].is_shared)
				is_warm &= warm_segment(settings, file->path,
							file->segments[i].index, &held);
	release(&held);
	plan_free(plan);
	if (list(settings, false, json))
		return EXIT_ERROR;
	return is_warm ? EXIT_FINE : EXIT_FINDING;
}

int cmd_cache(int argc, char **argv)
{
	static const struct option options[] = { LAUNCH_OPTIONS,
						 { "json", no_argument, NULL, 'j' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	const char *command = operands_after_dashes(argv), *action = "";
	struct launch launch = { 0 };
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
		else if (!launch_option(&launch, option, optarg))
			return cli_try_help("cache");
	}
	launch_settings(&launch, &settings);
	if (optind == argc && (strcmp(action, "list") == 0 || strcmp(action, "prune") == 0))
		return list(&settings, strcmp(action, "prune") == 0, json);
	if (strcmp(action, "warm") != 0)
		return cli_error(
			"cache takes list, prune or warm FILE; try 'hugepagectl cache --help'");
	return operands_plan(&launch, 1, argv, command, &plan) ? EXIT_ERROR :
								 warm(&settings, &plan, json);
}
