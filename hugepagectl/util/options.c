#include "hugepagectl/util/options.h"

#include <string.h>

#include "hugepagectl/util/cli.h"

#define MAX_OPTIONS 32
#define FIRST_INDEX 256 /* what getopt_long() returns for the first row; letters come before it */
#define HELP_COLUMN 23

/* Each line after the first starts with @indent blanks and @prefix. */
static void print_lines(const char *text, int indent, const char *prefix)
{
	for (const char *end; *(end = strchrnul(text, '\n')); text = end + 1)
		printf("%.*s\n%*s%s", (int)(end - text), text, indent, "", prefix);
	puts(text);
}

static void print_option(const struct cli_option *option)
{
	int len = option->letter ? printf(" -%c, ", option->letter) : printf("     ");

	len += printf("--%s %s", option->name, option->value ? option->value : "");
	if (len >= HELP_COLUMN)
		printf("\n%*s", HELP_COLUMN, "");
	else
		printf("%*s", HELP_COLUMN - len, "");
	print_lines(option->help, HELP_COLUMN, "");
}

static void print_help(const struct cli_command *command)
{
	printf("Usage:\n %s ", cli_tool.name);
	print_lines(command->usage, 1, cli_format("%s ", cli_tool.name));
	printf("\n%s\n\nOptions:\n", command->about);
	for (const struct cli_option *each = command->options; each->help; each++)
		if (each->name)
			print_option(each);
		else
			printf("\n%s\n", each->help);
	print_option(&(struct cli_option){ "help", NULL, "show this help", .letter = 'h' });
	printf("\nExit status: %s\n", command->exit_status);
}

static bool take(const struct cli_option *option, const char *value)
{
	char name[32];

	snprintf(name, sizeof(name), "--%s", option->name);
	if (option->flag)
		*option->flag = true;
	else if (option->text)
		*option->text = value;
	else if (option->number)
		return cli_parse_number(name, value, option->min, option->max, option->number);
	return !option->take || option->take(option, value);
}

void cli_parse(const struct cli_command *command, int argc, char **argv)
{
	struct option names[MAX_OPTIONS + 2] = { { "help", no_argument, NULL, 'h' } };
	char letters[2 * MAX_OPTIONS + 3] = "+h", *end = letters + strlen(letters);
	const struct cli_option *rows = command->options, *row;
	int count = 1, found;

	for (row = rows; row->help && count <= MAX_OPTIONS; row++) {
		if (row->name)
			names[count++] = (struct option){ row->name, row->value != NULL, NULL,
							  FIRST_INDEX + (int)(row - rows) };
		if (row->letter)
			end += sprintf(end, "%c%s", row->letter, row->value ? ":" : "");
	}
	while ((found = getopt_long(argc, argv, letters + !command->has_command, names, NULL)) >=
	       0) {
		if (found == 'h') {
			print_help(command);
			cli_exit(EXIT_FINE);
		}
		for (row = rows;
		     row->help && row->letter != found && row - rows != found - FIRST_INDEX;)
			row++;
		if (!row->help || !take(row, optarg)) {
			cli_warn("try '%s --help'", argv[0]);
			cli_exit(cli_tool.error_status);
		}
	}
}

const char *cli_take_action(char **argv)
{
	return argv[1] && argv[1][0] != '-' ? argv[optind++] : NULL;
}
