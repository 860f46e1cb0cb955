/* A library with 8 MiB of code, and its one function in the middle. */
int answer(void);

__asm__(".text\n.fill 4 << 20, 1, 0");

int answer(void)
{
	return 42;
}

__asm__(".text 1\n.fill 4 << 20, 1, 0\n.text");
