#include "hugepagectl/predict/obstacles.h"

#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/cli/shell.h"
#include "hugepagectl/launch/program.h"
#include "libhp/base/sys.h"
#include "libhp/cache/pool.h"
#include "libhp/cache/walk.h"
#include "libhp/elf/alignment.h"
#include "libhp/plan/offset.h"
#include "libhp/remap/thp.h"

/* What is not aligned, and would go on huge pages through thp if it were. */
struct unaligned {
	bool program, libraries;
};

static bool note_image(const struct hp_cache_entry *entry, void *has_image)
{
	(void)entry;
	*(bool *)has_image = true;
	return false;
}

/* Closes @dir. */
static bool has_any_image(int dir)
{
	bool has_image = false;

	if (dir >= 0)
		hp_cache_walk(dir, 0, note_image, &has_image);
	hp_sys_close(dir);
	return has_image;
}

static bool has_pool(const struct hp_settings *settings)
{
	enum hp_reason reason;
	bool has_pages;
	int dir;

	if (!hp_settings_use(settings, HP_POOL))
		return false;
	/* Where /sys is hidden, there may well be one. */
	if (!settings->has_budget && (hp_pool_nr_free() > 0 || access("/sys/kernel/mm", F_OK)))
		return true;
	/* A pool that was sized to fit has no page to spare once the images are there. */
	dir = hp_cache_open(settings, &reason);
	has_pages = hp_pool_nr_usable(settings, dir) > 0 ||
		    has_any_image(hp_cache_open_for_all(settings, dir));
	return has_any_image(dir) || has_pages;
}

static bool may_have_thp(const struct hp_settings *settings)
{
	return hp_settings_use(settings, HP_THP) && !hp_thp_check() &&
	       !hp_sys(madvise, 0, 0, MADV_COLLAPSE);
}

/* The libraries are taken to lie where the program does, and to be linked as it is. */
static struct unaligned find_unaligned(const struct launch *launch,
				       const struct hp_settings *settings, const char *path)
{
	struct unaligned unaligned = { 0 };
	struct hp_object object;
	struct hp_elf elf;
	size_t align;

	if (hp_elf_open(path, &elf))
		return unaligned;
	object = hp_elf_object(&elf);
	object.path = path;
	align = hp_object_align(&object);
	unaligned.program =
		hp_object_is_worth_aligning(settings, &object) && !hp_loads_aligned(path, &elf);
	unaligned.libraries =
		!launch_aligns(launch) &&
		((align > object.page_size && align < HP_HUGE_SIZE && hp_glibc_honours_p_align()) ||
		 !hp_filesystem_aligns(path));
	hp_elf_close(&elf);
	return unaligned;
}

static void print_word(FILE *out, const char *text)
{
	/* In --option=value, only the value may need quotes. */
	size_t name_len = strspn(text, "-abcdefghijklmnopqrstuvwxyz");
	int plain_len = *text == '-' && text[name_len] == '=' ? (int)name_len + 1 : 0;
	char *word = cli_must(hp_shell_quote(text + plain_len));

	fprintf(out, " %.*s%s", plain_len, text, word);
	free(word);
}

/* The caller frees it. */
static char *aligning_command(struct unaligned unaligned, const char *path, char *const *options,
			      char *const *command)
{
	char *text = NULL;
	size_t len;
	FILE *out = cli_must(open_memstream(&text, &len));

	if (unaligned.program) {
		fputs("hugepageedit --align", out);
		print_word(out, path);
		fputs(" && ", out);
	}
	fputs("hugepagectl run", out);
	for (; options < command && strcmp(*options, "--") != 0; options++)
		print_word(out, *options);
	fputs(unaligned.libraries ? " --align=on --" : " --", out);
	for (; *command; command++)
		print_word(out, *command);
	fclose(out);
	return cli_must(text);
}

static void warn_of_host(const struct launch *launch, const char *path, char *const *options,
			 char *const *command)
{
	struct hp_settings settings;
	struct unaligned unaligned;
	bool wants_pool;
	char *remedy;

	launch_settings(launch, &settings);
	wants_pool = hp_settings_use(&settings, HP_POOL);
	if (has_pool(&settings) || (hp_settings_use(&settings, HP_COPY) && !hp_thp_check()))
		return;
	if (!may_have_thp(&settings)) {
		if (wants_pool)
			cli_warn("too few free pool pages, so the code stays on small pages; %s",
				 hp_reason_remedy(HP_POOL_EMPTY));
		return;
	}
	unaligned = find_unaligned(launch, &settings, path);
	/* Whoever has switched alignment off needs no advice to switch it on. */
	if ((!unaligned.program && !unaligned.libraries) ||
	    (settings.leaves_offsets && !wants_pool))
		return;
	remedy = aligning_command(unaligned, path, options, command);
	cli_warn("thp needs aligned files, so code may stay on small pages; %srun: %s",
		 wants_pool ? "get free pool pages (hugepagectl pool reserve), or " : "", remedy);
	free(remedy);
}

void obstacles_warn(const struct launch *launch, char *const *options, char *const *command,
		    bool has_report)
{
	struct hp_program program;

	if (hp_program_find(command[0], &program))
		return;
	if (program.obstacle)
		cli_warn("%s: %s; %s", program.path, hp_reason_text(program.obstacle),
			 hp_reason_remedy(program.obstacle));
	else if (!has_report)
		warn_of_host(launch, program.path, options, command);
	hp_program_free(&program);
}
