/* One table for each command gives both its parser and its --help. */
#ifndef HUGEPAGECTL_UTIL_OPTIONS_H
#define HUGEPAGECTL_UTIL_OPTIONS_H

#include <getopt.h>
#include <stdbool.h>

/* A row with nothing but @help is a heading. */
struct cli_option {
	const char *name;
	const char *value; /* what the help calls its argument; NULL if it takes none */
	const char *help;  /* may have several lines */
	char letter;
	int key; /* tells the rows of one take() apart */
	/* What becomes of it: at most one of flag, text, number and take. */
	bool *flag;
	const char **text;
	long *number, min, max;
	/* False, after a message, for a bad @value. */
	bool (*take)(const struct cli_option *option, const char *value);
	void *context;
};

#define OPTION_JSON(place)                                  \
	{                                                   \
		"json", NULL, "print JSON", .flag = (place) \
	}

struct cli_command {
	const char *usage; /* one line for each form, without "hugepagectl " */
	const char *about;
	const struct cli_option *options; /* up to a row of zeros; --help is added */
	const char *exit_status;
	bool has_command; /* the options end at the first operand */
};

/* Sets optind to the first operand; exits after --help or a mistake. argv[0] is for messages. */
void cli_parse(const struct cli_command *command, int argc, char **argv);
/* Before that: takes a first word that is no option, such as "show" in `pool show`; or NULL. */
const char *cli_take_action(char **argv);

#endif
