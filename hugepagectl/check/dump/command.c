/* hugepagectl dump: a snapshot of this host, for `compare`. */
#include "hugepagectl/check/dump/dump.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

/* Frees @dump. */
static int write_dump(json_t *dump, const char *path)
{
	/*
	 * On stdout it is one line, because launchers mix the lines of their hosts. That goes for a
	 * terminal too, because mpirun gives each process one.
	 */
	const char *text = cli_keep(json_dumps(dump, path ? JSON_INDENT(2) : JSON_COMPACT)), *name;
	int status = path ? output_write(path, cli_format("%s\n", text)) : EXIT_FINE;
	json_t *file;

	if (!path)
		puts(text);
	json_object_foreach(json_object_get(json_object_get(dump, "settings"), "files"), name,
			    file) {
		if (!cli_json_text(file, "error"))
			continue;
		cli_warn("%s: %s", name, cli_json_text(file, "error"));
		status = status ?: EXIT_FINDING;
	}
	json_decref(dump);
	return status;
}

int cmd_dump(int argc, char **argv)
{
	static struct inspection inspection;
	const char *output = NULL;
	const struct cli_option options[] = {
		{ "output", "FILE", "write it indented to FILE, not as one line to stdout", 'o',
		  .text = &output },
		{ "rules", "FILE", "also record the variables that these rules name",
		  .take = inspection_take_rules, .context = &inspection },
		{ "sysroot", "DIR", "read a saved copy of /proc and /sys",
		  .text = &inspection.sysroot },
		{ "json", .help = "accepted; a dump is always JSON" },
		{ 0 }
	};
	const struct cli_command command = {
		"dump [options] [FILE...]",
		"Write a snapshot of this host as JSON, with the build and marks of each FILE. Of\n"
		"the environment it holds only the variables that libhp or the rules know.",
		options,
		.exit_status = "0 fine, 1 a FILE could not be read (the dump says so), 2 an error."
	};

	cli_parse(&command, argc, argv);
	return inspection_read(&inspection) ?:
		       write_dump(hp_dump_make(&inspection, argv + optind), output);
}
