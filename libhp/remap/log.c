#include "libhp/remap/log.h"

#include <signal.h>
#include <string.h>

#include "libhp/base/string.h"
#include "libhp/base/sys.h"

static char line[8192] HP_BULK;

static struct hp_strbuf start_line(void)
{
	struct hp_strbuf text = HP_STRBUF(line);

	hp_strbuf_add(&text, "libhp[");
	hp_strbuf_number(&text, hp_sys(getpid, 0), 10, 1);
	hp_strbuf_add(&text, "]: ");
	return text;
}

/*
 * A colon ends the field, and nothing may end the line or send a control character to a terminal.
 */
static void add_escaped(struct hp_strbuf *text, const char *name)
{
	for (; *name && text->len < sizeof(line) / 2; name++) {
		unsigned char c = *name;

		if (c >= ' ' && c < 0x7f && c != '\\' && c != ':') {
			hp_strbuf_char(text, *name);
		} else {
			hp_strbuf_add(text, "\\x");
			hp_strbuf_number(text, c, 16, 2);
		}
	}
}

/* A failed write raises a signal, which is blocked for now and must not reach the program later. */
static void write_quietly(int fd, const struct hp_strbuf *text)
{
	uint64_t pending = 0, raised;
	struct timespec none = { 0 };
	long err;

	hp_sys(rt_sigpending, &pending, sizeof(pending));
	err = hp_sys(write, fd, text->data, text->len);
	if (err != -EPIPE && err != -EFBIG)
		return;
	raised = (uint64_t)1 << ((err == -EPIPE ? SIGPIPE : SIGXFSZ) - 1);
	if (!(pending & raised))
		hp_sys(rt_sigtimedwait, &raised, 0, &none, sizeof(raised));
}

/* One write to a file opened for appending, so that the lines of many processes do not mix. */
static void end_line(const char *log, struct hp_strbuf *text)
{
	int fd;

	hp_strbuf_char(text, '\n');
	if (strcmp(log, "stderr") == 0) {
		write_quietly(2, text);
		return;
	}
	fd = hp_sys(openat, AT_FDCWD, log,
		    O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
	if (fd >= 0)
		write_quietly(fd, text);
	hp_sys_close(fd);
}

static void add_number(struct hp_strbuf *text, const char *label, uint64_t value, unsigned int base)
{
	hp_strbuf_add(text, label);
	hp_strbuf_number(text, value, base, 1);
}

static void add_word(struct hp_strbuf *text, const char *label, const char *word)
{
	hp_strbuf_add(text, label);
	hp_strbuf_add(text, word);
}

static void add_reasons(struct hp_strbuf *text, const struct hp_settings *settings,
			hp_reasons reasons)
{
	const char *separator = " reason=";

	for (hp_reasons rest = reasons; rest; rest &= rest - 1, separator = ",")
		add_word(text, separator, hp_reason_name(__builtin_ctzll(rest)));
	separator = ": ";
	for (hp_reasons rest = reasons; rest; rest &= rest - 1, separator = "; ") {
		enum hp_reason reason = __builtin_ctzll(rest);
		const char *remedy = hp_reason_remedy_under(settings, reason);

		add_word(text, separator, hp_reason_text(reason));
		if (*remedy) {
			add_word(text, " [", remedy);
			hp_strbuf_char(text, ']');
		}
	}
}

void hp_log_outcome(const struct hp_request *request, const struct hp_remap_outcome *outcome)
{
	const struct hp_segment *segment = request->segment;
	struct hp_strbuf text;

	if (!request->settings->log)
		return;
	text = start_line();
	add_escaped(&text, request->object->path);
	add_number(&text, ": segment=", segment->index, 10);
	add_word(&text, " kind=", hp_kind_name(segment->kind));
	add_number(&text, " address=0x", segment->bytes.start, 16);
	add_number(&text, " size=", hp_span_len(segment->bytes), 10);
	add_number(&text, " huge=", outcome->huge_bytes, 10);
	add_word(&text, " backend=", hp_backend_name(outcome->backend));
	add_word(&text, " shared=", outcome->shared ? "yes" : "no");
	add_reasons(&text, request->settings,
		    outcome->reasons ? outcome->reasons : HP_REASON_BIT(HP_OK));
	end_line(request->settings->log, &text);
}

void hp_log_undefined(const struct hp_settings *settings, const char *entry)
{
	struct hp_strbuf text;

	if (!settings->log)
		return;
	text = start_line();
	add_escaped(&text, entry);
	hp_strbuf_add(&text, ": undefined value; libhp-preload(7) has the valid ones");
	end_line(settings->log, &text);
}

static void log_bad_file(const struct hp_settings *settings, const char *path, size_t number,
			 const char *effect, const char *mistake)
{
	struct hp_strbuf text;

	if (!settings->log)
		return;
	text = start_line();
	add_escaped(&text, path);
	if (number)
		add_number(&text, ": line ", number, 10);
	add_word(&text, effect, mistake);
	end_line(settings->log, &text);
}

void hp_log_bad_profile(const struct hp_settings *settings, const struct hp_profile_error *error)
{
	log_bad_file(settings, settings->profile_path, error->line,
		     ": bad profile, so nothing is remapped: ", error->text);
}

void hp_log_bad_conf(const struct hp_settings *settings, const struct hp_conf_error *error)
{
	log_bad_file(settings, HP_CONF_PATH, error->line, ": the file is ignored: ", error->text);
}

void hp_log_filter(const struct hp_settings *settings)
{
	log_bad_file(settings, "seccomp", 0, HP_LOG_FILTER,
		     "HUGEPAGE_BACKEND=thp,shm keeps its huge pages");
}
