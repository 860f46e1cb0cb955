/* Calls the library, and then prints its own smaps. */
#include <stdio.h>

int answer(void);

int main(void)
{
	FILE *smaps = answer() == 42 ? fopen("/proc/self/smaps", "r") : NULL;

	if (!smaps)
		return 1;
	for (int c; (c = getc(smaps)) != EOF;)
		putchar(c);
	return fclose(smaps) != 0;
}
