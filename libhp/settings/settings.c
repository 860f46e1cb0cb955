#include "libhp/settings/settings.h"
#include "libhp/base/string.h"
#include "libhp/settings/glob.h"
#include "libhp/settings/words.h"

#include <string.h>

#define DEFAULT_CACHE_MAX ((size_t)1 << 30)
#define MAX_DECIMALS 6 /* so that a fraction of a TiB cannot overflow */
#define NO_WORD (-2)

typedef char word[8];

static const char variable_names[HP_NR_VARIABLES][20] = {
	[HP_VAR_LD_LIB] = "LD_HUGEPAGE_LIB",
	[HP_VAR_LIB] = "HUGEPAGE_LIB",
	[HP_VAR_PROBE] = "HUGEPAGE_PROBE",
	[HP_VAR_ELF] = "HUGEPAGE_ELF",
	[HP_VAR_INHERIT] = "HUGEPAGE_INHERIT",
	[HP_VAR_BACKEND] = "HUGEPAGE_BACKEND",
	[HP_VAR_SEGMENTS] = "HUGEPAGE_SEGMENTS",
	[HP_VAR_DATA] = "HUGEPAGE_DATA",
	[HP_VAR_EDGES] = "HUGEPAGE_EDGES",
	[HP_VAR_ONLY] = "HUGEPAGE_ONLY",
	[HP_VAR_SKIP] = "HUGEPAGE_SKIP",
	[HP_VAR_CACHE] = "HUGEPAGE_CACHE",
	[HP_VAR_CACHE_MAX] = "HUGEPAGE_CACHE_MAX",
	[HP_VAR_NUMA] = "HUGEPAGE_NUMA",
	[HP_VAR_LOG] = "HUGEPAGE_LOG",
	[HP_VAR_ALIGN] = "HUGEPAGE_ALIGN",
	[HP_VAR_COPIES] = "HUGEPAGE_COPIES",
	[HP_VAR_PROFILE] = "HUGEPAGE_PROFILE",
	[HP_VAR_SYMBOLS] = "HUGEPAGE_SYMBOLS",
	[HP_VAR_BUDGET] = "HUGEPAGE_BUDGET",
	[HP_VAR_SHARE] = "HUGEPAGE_SHARE",
};
static const word kind_names[] = { "code", "rodata", "data" };
static const word backend_names[] = { "pool", "thp", "shm", "copy", "none" };

const char *hp_variable_name(enum hp_variable variable)
{
	return variable_names[variable];
}

const char *hp_kind_name(enum hp_kind kind)
{
	return kind_names[kind];
}

const char *hp_backend_name(enum hp_backend backend)
{
	return backend_names[backend];
}

enum hp_variable hp_variable_of(const char *entry)
{
	if (entry[0] != 'H' && entry[0] != 'L')
		return HP_NR_VARIABLES;
	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++) {
		const char *rest = entry;

		if (hp_take(&rest, variable_names[variable]) && *rest == '=')
			return variable;
	}
	return HP_NR_VARIABLES;
}

/* Takes the next word off a list. Returns its index in @names, -1, or NO_WORD at the end. */
static int take_word(struct hp_text *list, const word *names, int nr_names)
{
	struct hp_text next = { 0 };

	while (next.start == next.end) {
		if (list->start == list->end)
			return NO_WORD;
		next = hp_text_take(list, ",:; \t");
	}
	while (--nr_names >= 0 && !hp_text_is(next, names[nr_names]))
		continue;
	return nr_names;
}

static bool set_backends(struct hp_settings *settings, struct hp_text list)
{
	bool defined = true;
	int backend;

	settings->nr_backends = 0;
	settings->backends_are_named = settings->has_large_share = true;
	while ((backend = take_word(&list, backend_names, HP_NR_BACKENDS + 1)) != NO_WORD) {
		if (backend < 0)
			defined = false;
		else if (backend != HP_SMALL && !hp_settings_use(settings, backend))
			settings->backends[settings->nr_backends++] = backend;
	}
	return defined;
}

static bool set_kinds(struct hp_settings *settings, struct hp_text list)
{
	bool defined = true;
	int kind;

	settings->kinds = 0;
	settings->kinds_are_named = true;
	while ((kind = take_word(&list, kind_names, HP_NR_KINDS)) != NO_WORD) {
		if (kind < 0)
			defined = false;
		else
			settings->kinds |= 1U << kind;
	}
	return defined;
}

static bool is_on(struct hp_text value)
{
	return hp_text_is(value, "1") || hp_text_is(value, "y") || hp_text_is(value, "yes") ||
	       hp_text_is(value, "on") || hp_text_is(value, "true");
}

static bool is_off(struct hp_text value)
{
	return hp_text_is(value, "0") || hp_text_is(value, "n") || hp_text_is(value, "no") ||
	       hp_text_is(value, "off") || hp_text_is(value, "false");
}

static bool set_switch(bool *flag, struct hp_text value)
{
	*flag = is_on(value);
	return *flag || is_off(value);
}

static bool set_choice(bool *flag, struct hp_text value, const char *on, const char *off)
{
	*flag = hp_text_is(value, on);
	return *flag || hp_text_is(value, off);
}

/* HUGEPAGE_DATA also selects data, unless HUGEPAGE_SEGMENTS is set. */
static bool set_data(struct hp_settings *settings, struct hp_text value)
{
	bool is_defined = set_choice(&settings->data_on_pool, value, "pool", "thp");

	if (is_defined && !settings->kinds_are_named)
		settings->kinds |= 1U << HP_DATA;
	return is_defined;
}

/* For the variables that take words, and not names of files. */
static bool set_words(struct hp_settings *settings, enum hp_variable variable, struct hp_text value)
{
	switch (variable) {
	case HP_VAR_LD_LIB:
		settings->vetoed = is_off(value);
		return set_switch(&settings->libraries, value);
	case HP_VAR_LIB:
		settings->libraries |= is_on(value);
		return is_on(value) || is_off(value);
	case HP_VAR_PROBE:
		/* openEuler takes any value as on. */
		settings->marked = !is_off(value);
		return true;
	case HP_VAR_ELF:
		return set_switch(&settings->program, value);
	case HP_VAR_INHERIT:
		return set_switch(&settings->inherit, value);
	case HP_VAR_EDGES:
		return set_switch(&settings->edges, value);
	case HP_VAR_SYMBOLS:
		return set_switch(&settings->symbols, value);
	case HP_VAR_DATA:
		return set_data(settings, value);
	case HP_VAR_NUMA:
		return set_switch(&settings->image_per_node, value);
	case HP_VAR_ALIGN:
		settings->leaves_offsets = !is_on(value);
		return is_on(value) || is_off(value);
	case HP_VAR_COPIES:
		return set_choice(&settings->always_copies, value, "always", "auto");
	case HP_VAR_SHARE:
		return set_choice(&settings->has_large_share, value, "1/16", "1/64");
	case HP_VAR_BUDGET:
		/* A mistyped value must not let us use somebody else's pool. */
		settings->has_budget = !hp_text_is(value, "all");
		return !settings->has_budget || hp_text_is(value, "reserved");
	case HP_VAR_BACKEND:
		return set_backends(settings, value);
	case HP_VAR_SEGMENTS:
		return set_kinds(settings, value);
	default:
		return false;
	}
}

bool hp_settings_set(struct hp_settings *settings, enum hp_variable variable, const char *value)
{
	struct hp_text whole = hp_text_of(value), trimmed = hp_text_take(&whole, "");

	if (trimmed.start == trimmed.end && (variable != HP_VAR_BUDGET || !*value))
		return true;
	switch (variable) {
	case HP_VAR_CACHE_MAX:
		return hp_size_parse(value, &settings->cache_max);
	case HP_VAR_ONLY:
		settings->only = value;
		return hp_glob_is_valid(value);
	case HP_VAR_SKIP:
		/* We cannot tell which files were meant, and none of those may move. */
		settings->skip = hp_glob_is_valid(value) ? value : "*";
		return hp_glob_is_valid(value);
	case HP_VAR_CACHE:
		settings->cache = value;
		return true;
	case HP_VAR_LOG:
		settings->log = value;
		return true;
	case HP_VAR_PROFILE:
		settings->profile_path = value;
		return true;
	default:
		return set_words(settings, variable, trimmed);
	}
}

/* An empty value does not remove a budget; only the word "all" does. */
void hp_values_set(struct hp_values *values, enum hp_variable variable, const char *value)
{
	if (*value || variable != HP_VAR_BUDGET)
		values->of[variable] = value;
}

bool hp_values_read(struct hp_values *values, char *const *envp)
{
	unsigned int seen = 0;

	for (; envp && *envp; envp++) {
		enum hp_variable variable = hp_variable_of(*envp);

		/* As for getenv(), the first of two equal names counts. */
		if (variable == HP_NR_VARIABLES || seen & 1U << variable)
			continue;
		seen |= 1U << variable;
		hp_values_set(values, variable, strchrnul(*envp, '=') + 1);
	}
	return seen;
}

void hp_settings_make(struct hp_settings *settings, const struct hp_values *values)
{
	*settings = (struct hp_settings){ .kinds = 1U << HP_CODE | 1U << HP_RODATA,
					  .nr_backends = 3,
					  .backends = { HP_POOL, HP_THP, HP_SHM },
					  .cache_max = DEFAULT_CACHE_MAX };
	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++)
		if (values->of[variable] &&
		    !hp_settings_set(settings, variable, values->of[variable]))
			settings->undefined |= 1U << variable;
	/* A profile narrows what the other variables select. Alone, it selects its own files. */
	settings->is_profile_alone =
		settings->profile_path && !settings->vetoed && !hp_settings_active(settings);
	if (settings->is_profile_alone)
		settings->libraries = settings->program = settings->inherit = true;
}

void hp_settings_parse(struct hp_settings *settings, char *const *envp)
{
	struct hp_values values = { 0 };

	hp_values_read(&values, envp);
	hp_settings_make(settings, &values);
}

bool hp_settings_active(const struct hp_settings *settings)
{
	return !settings->vetoed && (settings->libraries || settings->program || settings->marked);
}

bool hp_settings_use(const struct hp_settings *settings, enum hp_backend backend)
{
	for (unsigned int i = 0; i < settings->nr_backends; i++)
		if (settings->backends[i] == backend)
			return true;
	return false;
}

void hp_settings_drop(struct hp_settings *settings, enum hp_backend backend)
{
	unsigned int count = settings->nr_backends;

	settings->nr_backends = 0;
	for (unsigned int i = 0; i < count; i++)
		if (settings->backends[i] != backend)
			settings->backends[settings->nr_backends++] = settings->backends[i];
}

bool hp_size_parse(const char *text, size_t *size)
{
	static const char units[] = "kmgt";
	size_t whole, fraction = 0, divisor = 1, factor = 1;
	const char *unit;

	if (!hp_take_number(&text, 10, &whole))
		return false;
	if (hp_take(&text, ".")) {
		size_t nr_decimals = hp_take_number(&text, 10, &fraction);

		if (!nr_decimals || nr_decimals > MAX_DECIMALS)
			return false;
		while (nr_decimals--)
			divisor *= 10;
	}
	unit = strchrnul(units, *text | 0x20);
	if (*unit) {
		factor = (size_t)1024 << 10 * (unit - units);
		text += text[1] == 'i' ? 2 : 1;
	}
	if ((*text && strcmp(text, "B") != 0) || (divisor > 1 && !*unit) ||
	    __builtin_mul_overflow(whole, factor, &whole))
		return false;
	*size = whole + fraction * factor / divisor;
	return true;
}
