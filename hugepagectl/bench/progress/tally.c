#include "hugepagectl/bench/progress/tally.h"

#include <stdlib.h>
#include <string.h>

/* The chosen unit gives way when it has been silent for so long, and another has made so many
 * steps. */
#define SILENT_SECONDS 3
#define STEPS_TO_TAKE_OVER 2

/* In both, group 1 is the count and group 3 the total. */
#define NUMBER "([0-9][0-9.]*[kMG]?)"
/* "12/100 [00:01<" or "12it [00:01,". A launcher may have turned each drawing into a line. */
#define TQDM NUMBER "(/" NUMBER "|[A-Za-z ]*) \\[[0-9:]+[<,]"
/* Any other bar, in a line that is drawn over itself. */
#define FRACTION "([0-9]+)(/([0-9]+))"

void tally_init(struct tally *tally)
{
	*tally = (struct tally){ .chosen = tally->units };
	regcomp(&tally->tqdm, TQDM, REG_EXTENDED);
	regcomp(&tally->fraction, FRACTION, REG_EXTENDED);
}

static double number_at(const char *text, regmatch_t match)
{
	char *end = NULL;
	double number = match.rm_so < 0 ? 0 : strtod(text + match.rm_so, &end);

	if (!end || end == text + match.rm_eo)
		return number;
	return number * (*end == 'k' ? 1e3 : *end == 'M' ? 1e6 : 1e9);
}

/* Of several, as in "epoch 1/10 step 12/100", it takes the one with the largest total. */
static bool find_bar(const regex_t *pattern, const char *text, double *shown, double *total)
{
	regmatch_t found[4];

	for (*total = -1; !regexec(pattern, text, 4, found, 0); text += found[0].rm_eo) {
		if (number_at(text, found[3]) > *total) {
			*shown = number_at(text, found[1]);
			*total = number_at(text, found[3]);
		}
	}
	return *total >= 0;
}

static void note_step(struct tally *tally, struct unit *unit, double amount, double now)
{
	bool replaces_lines = tally->chosen == tally->units && unit->last.count > 0 &&
			      now - unit->last.time < SILENT_SECONDS;
	bool chosen_is_silent = now - tally->chosen->last.time > SILENT_SECONDS;

	if ((++unit->nr_steps >= STEPS_TO_TAKE_OVER && chosen_is_silent) || replaces_lines)
		tally->chosen = unit;
	unit->last.count += amount;
	unit->last.time = now;
	for (size_t i = 0; unit == tally->chosen && i < TALLY_NR_UNITS; i++)
		tally->units[i].nr_steps = 0;
}

/* A new bar takes the place of the one that has not moved for longest. */
static struct unit *unit_of(struct tally *tally, double shown, double total)
{
	struct unit *oldest = NULL;

	for (struct unit *each = tally->units + 1; each < tally->units + TALLY_NR_UNITS; each++) {
		if (each->last.is_of_bar && each->last.total == total)
			return each;
		if (each != tally->chosen && (!oldest || each->last.time < oldest->last.time ||
					      (!each->last.is_of_bar && oldest->last.is_of_bar)))
			oldest = each;
	}
	*oldest = (struct unit){ { .is_of_bar = true, .total = total }, .shown = shown };
	return oldest;
}

/*
 * Each rank may draw the same bar, some a little behind. So a count that is less than half a round
 * ahead is a step, also into the next epoch, and any other is ignored. Only 0 always starts anew.
 */
static void note_bar(struct tally *tally, double shown, double total, double now)
{
	struct unit *unit = unit_of(tally, shown, total);
	double ahead = shown - unit->shown + (shown < unit->shown ? total : 0);
	bool is_ahead = ahead > 0 && (total <= 0 || ahead <= total / 2);

	if (is_ahead)
		note_step(tally, unit, ahead, now);
	if (is_ahead || shown <= 0)
		unit->shown = shown;
}

/* A bar has no end of line until its next drawing. A finished one counts as a line too. */
static void look_at(struct tally *tally, struct tally_line *line, bool has_ended, double now)
{
	const char *text = line->text;
	double shown = 0, total = 0;
	bool has_rate, is_bar;

	line->text[line->len] = '\0';
	/* A pattern is slow, and a job may print much. */
	has_rate = strstr(text, " [") && (strstr(text, "/s") || strstr(text, "s/"));
	is_bar = (has_rate && find_bar(&tally->tqdm, text, &shown, &total)) ||
		 (line->is_redrawn && find_bar(&tally->fraction, text, &shown, &total));
	if (is_bar)
		note_bar(tally, shown, total, now);
	if (has_ended && (is_bar ? shown == total : text[strspn(text, " \t")] != '\0'))
		note_step(tally, tally->units, 1, now);
}

void tally_add(struct tally *tally, struct tally_line *line, const char *bytes, size_t len,
	       double now)
{
	for (const char *at = bytes; at < bytes + len; at++) {
		if (*at == '\n' || *at == '\r') {
			bool redraws = *at == '\r' && (at + 1 == bytes + len || at[1] != '\n');

			line->is_redrawn |= redraws;
			look_at(tally, line, true, now);
			line->len = 0;
			line->is_redrawn = redraws;
		} else if (*at && line->len < sizeof(line->text) - 1) {
			line->text[line->len++] = *at;
		}
	}
	look_at(tally, line, false, now);
}
