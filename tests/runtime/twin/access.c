/*
 * Reads, writes and calls. The program keeps no model of protections: it tries, and a fault is a
 * result like any other. A fault anywhere else, such as in a hook, ends the process.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "tests/runtime/twin/twin.h"

#define PAGES_PER_LINE 32
#define WORD_SIZE 16 /* of the text for one page */

/* As big.c writes them: a landing pad, a 16-bit number into the result register, a return. */
#ifdef __x86_64__
static const uint32_t function[] = { 0xfa1e0ff3, 0x000000b8, 0x0000c300 };
static const uint32_t function_mask[] = { ~0U, ~(0xffffU << 8), 0xffff };
#define NUMBER_SHIFT 8
#else
static const uint32_t function[] = { 0xd503245f, 0x52800000, 0xd65f03c0 };
static const uint32_t function_mask[] = { ~0U, ~(0xffffU << 5), ~0U };
#define NUMBER_SHIFT 5
#endif

typedef unsigned access_fn(char *page);

static _Thread_local sigjmp_buf *volatile escape;
static _Thread_local volatile int fault_signal, fault_code;

static void on_fault(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (!escape) {
		signal(number, SIG_DFL);
		return;
	}
	fault_signal = number;
	fault_code = info->si_code;
	siglongjmp(*escape, 1);
}

void catch_faults(void)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER };

	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
}

static void attempt(access_fn *access, char *page, char *word)
{
	sigjmp_buf here;

	if (sigsetjmp(here, 0)) {
		snprintf(word, WORD_SIZE, "%s:%d ", fault_signal == SIGBUS ? "BUS" : "SEGV",
			 fault_code);
	} else {
		escape = &here;
		snprintf(word, WORD_SIZE, "%x ", access(page));
	}
	escape = NULL;
}

/* The result has one word for each page, so that a report can name the page that differs. */
static void access_pages(struct span span, access_fn *access, const char *name)
{
	char words[PAGES_PER_LINE * WORD_SIZE] = "", *word = words;

	span = first_pages(span, PAGES_PER_LINE);
	begin(&span, "%s", name);
	for (unsigned i = 0; i < span.count; i++, word += strlen(word))
		attempt(access, span.addr + i * page_size, word);
	end("%s", words);
}

/* Fletcher's sums, folded; 0 for a page of zeros. */
static unsigned digest(char *page)
{
	const uint64_t *words = (const uint64_t *)page;
	uint64_t sum = 0, sum_of_sums = 0;

	for (size_t i = 0; i < page_size / sizeof(*words); i++) {
		sum += words[i];
		sum_of_sums += sum;
	}
	return (sum * 0x9e3779b97f4a7c15 + sum_of_sums) * 0xbf58476d1ce4e5b9 >> 40;
}

/* Never the first bytes, which may be a function. */
static unsigned scribble(char *page)
{
	size_t at = sizeof(function) + below(page_size - sizeof(function));

	((volatile char *)page)[at] = (char)random_bits();
	return 0;
}

bool is_function(const char *code)
{
	for (size_t i = 0; i < LENGTH(function); i++)
		if ((((const uint32_t *)code)[i] & function_mask[i]) != function[i])
			return false;
	return true;
}

static unsigned call(char *page)
{
	return is_function(page) ? ((big_slot_fn *)page)() : 0;
}

static unsigned write_function(char *page)
{
	unsigned number = below(1 << 16);

	memcpy(page, function, sizeof(function));
	((uint32_t *)page)[1] |= number << NUMBER_SHIFT;
	__builtin___clear_cache(page, page + sizeof(function));
	return number;
}

void step_read(struct span span)
{
	access_pages(span, digest, "read");
}

void step_write(struct span span)
{
	access_pages(span, scribble, "write");
}

/* Only in code: HUGEPAGE_EDGES makes some constants executable on purpose. */
void step_call(struct span span)
{
	if (span.area == CODE)
		access_pages(span, call, "call");
}

void step_patch(struct span span)
{
	span = first_pages(span, 2);
	call_mprotect(span, one_in(2) ? READ_WRITE : READ_WRITE | PROT_EXEC);
	access_pages(span, write_function, "patch");
	call_mprotect(span, PROT_READ | PROT_EXEC);
	access_pages(span, call, "call");
}

void read_all(struct library *library)
{
	for (unsigned area = 0; area < NR_AREAS; area++) {
		for (unsigned page = 0; page < nr_pages;) {
			struct span span = owned_span(library, area, page, PAGES_PER_LINE);

			if (span.count)
				step_read(span);
			page += span.count ? span.count : 1;
		}
	}
}
