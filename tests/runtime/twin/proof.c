/* Files that show what each round ran on. They hold addresses, so they are not compared. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/runtime/twin/twin.h"

void note_library(const struct library *library, bool had_one_thread)
{
	int fd = create_file("areas", this_round.number);

	for (unsigned area = 0; area < NR_AREAS; area++)
		dprintf(fd, "%s %s %p %s\n", library->name, area_names[area], library->areas[area],
			had_one_thread ? "alone" : "threads");
	close(fd);
}

void save_proc_file(const char *name)
{
	char text[1 << 16];
	int to = create_file(name, this_round.number), from;
	ssize_t len;

	snprintf(text, sizeof(text), "/proc/self/%s", name);
	from = open(text, O_RDONLY);
	while ((len = read(from, text, sizeof(text))) > 0 && write(to, text, len) == len)
		continue;
	if (len)
		die(name);
	close(from);
	close(to);
}

/* The kernel still counts a thread for a moment after pthread_join() has returned. */
void wait_for_one_thread(void)
{
	struct stat st;

	while (!stat("/proc/self/task", &st) && st.st_nlink > 3) /* ".", ".." and ours */
		usleep(100);
}
