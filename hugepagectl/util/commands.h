/*
 * Each command starts in command.c, in the folder of its name. argv[0] names the command; the
 * result is the exit code.
 */
#ifndef HUGEPAGECTL_UTIL_COMMANDS_H
#define HUGEPAGECTL_UTIL_COMMANDS_H

int cmd_attach(int argc, char **argv);
int cmd_detach(int argc, char **argv);
int cmd_bench(int argc, char **argv);
int cmd_cache(int argc, char **argv);
int cmd_check(int argc, char **argv);
int cmd_compare(int argc, char **argv);
int cmd_disable(int argc, char **argv);
int cmd_enable(int argc, char **argv);
int cmd_dump(int argc, char **argv);
int cmd_perf_map(int argc, char **argv);
int cmd_plan(int argc, char **argv);
int cmd_pool(int argc, char **argv);
int cmd_profile(int argc, char **argv);
int cmd_run(int argc, char **argv);
int cmd_status(int argc, char **argv);

#endif
