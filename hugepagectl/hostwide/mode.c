#include "hugepagectl/hostwide/mode.h"

#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/hostwide/tree.h"

#define SEPARATORS " \t\n:"

const char hostwide_template[] =
	"# Settings of libhp for every program on this host. See libhp.conf(5).\n"
	"# A variable in a program's environment wins over this file.\n"
	"# The file must be root's, and writable by nobody else. After a change, run\n"
	"# 'hugepagectl check': a file with a mistake is ignored as a whole.\n"
	"\n"
	"# Try thp before the pool, since debuggers and profilers can see through thp.\n"
	"HUGEPAGE_BACKEND=thp,pool,shm\n"
	"\n"
	"# Let 'export LD_HUGEPAGE_LIB=1' reach child processes, such as torchrun's ranks.\n"
	"HUGEPAGE_INHERIT=1\n"
	"\n"
	"# So far nothing is selected. These two lines would select every program:\n"
	"#LD_HUGEPAGE_LIB=1\n"
	"#HUGEPAGE_ELF=1\n"
	"\n"
	"# A section is for the programs that it names. Put sections at the end.\n"
	"#[postgres:mariadbd]\n"
	"#LD_HUGEPAGE_LIB=1\n"
	"#HUGEPAGE_ELF=1\n";

/* The loader's rules: words between separators, and comments from '#' to the end of the line. */
static const char *find_entry(const char *text)
{
	while (*(text += strspn(text, SEPARATORS))) {
		size_t len = strcspn(text, *text == '#' ? "\n" : SEPARATORS "#");

		if (len == strlen(HOSTWIDE_ENTRY) && !strncmp(text, HOSTWIDE_ENTRY, len))
			return text;
		text += len;
	}
	return NULL;
}

/* Last, since sanitizers and allocators want to be first. Without a final newline, none is added.
 */
char *hostwide_list_with(const char *text)
{
	if (find_entry(text))
		return cli_text("%s", text);
	if (*text && text[strlen(text) - 1] != '\n')
		return cli_text("%s\n" HOSTWIDE_ENTRY, text);
	return cli_text("%s" HOSTWIDE_ENTRY "\n", text);
}

char *hostwide_list_without(const char *text)
{
	char *rest = cli_text("%s", text), *start;

	while ((start = (char *)find_entry(rest))) {
		char *end = start + strlen(HOSTWIDE_ENTRY);
		bool starts_line = start == rest || start[-1] == '\n';

		/* One separator goes with it, but never the newline of a comment or of another
		 * entry. */
		if (starts_line && *end && *end != '#')
			end++;
		else if (start > rest && (!starts_line || !*end))
			start--;
		memmove(start, end, strlen(end) + 1);
	}
	return rest;
}

bool hostwide_is_on(const char *root)
{
	struct bytes list;
	bool is_on = !tree_read(root, HOSTWIDE_LIST, &list) && find_entry(list.data);

	free(list.data);
	return is_on;
}

struct hp_values hostwide_values(const char *root)
{
	static struct hp_values values;
	static struct hp_conf conf;
	static char *last_path;
	char *path = cli_text("%s" HP_CONF_PATH, root);
	struct hp_conf_error error;

	if (!last_path || strcmp(path, last_path) != 0)
		values = hostwide_is_on(root) ? hp_conf_values(&conf, path, NULL, &error) :
						(struct hp_values){ 0 };
	free(last_path);
	last_path = path;
	return values;
}

bool hostwide_visit_conf(const char *root, hp_conf_visit_fn *visit, void *context,
			 struct hp_conf_error *error)
{
	struct hp_conf *conf = cli_must(malloc(sizeof(*conf)));
	char *path = cli_text("%s" HP_CONF_PATH, root);
	bool is_sound =
		hp_conf_read(conf, path, error) && hp_conf_parse(conf, visit, context, error);

	free(path);
	free(conf);
	return is_sound;
}
