#include "libhp/remap/log.h"

#include <signal.h>
#include <string.h>

#include "libhp/base/lock.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

/* A colon ends @subject, and nothing may end the line or send a control character to a terminal. */
static struct hp_strbuf start_line(const char *subject)
{
	static char line[8192] HP_BULK;
	struct hp_strbuf text = HP_STRBUF(line);

	hp_strbuf_printf(&text, "libhp[%ld]: ", hp_sys(getpid, 0));
	for (unsigned char c; (c = *subject++) && text.len < sizeof(line) / 2;) {
		if (c >= ' ' && c < 0x7f && c != '\\' && c != ':')
			hp_strbuf_char(&text, (char)c);
		else
			hp_strbuf_printf(&text, "\\x%02x", c);
	}
	return text;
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
	fd = hp_sys_create(AT_FDCWD, log, O_WRONLY | O_APPEND | O_CREAT, 0666);
	if (fd >= 0)
		write_quietly(fd, text);
	hp_sys_close(fd);
}

void hp_log_outcome(const struct hp_request *request, const struct hp_remap_outcome *outcome)
{
	const struct hp_segment *segment = request->segment;
	hp_reasons all = outcome->reasons ? outcome->reasons : HP_REASON_BIT(HP_OK);
	struct hp_strbuf text;

	if (!request->settings->log)
		return;
	text = start_line(request->object->path);
	hp_strbuf_printf(
		&text, ": segment=%zu kind=%s address=0x%lx size=%zu huge=%zu backend=%s shared=%s",
		segment->index, hp_kind_name(segment->kind), segment->bytes.start,
		hp_span_len(segment->bytes), outcome->huge_bytes, hp_backend_name(outcome->backend),
		outcome->shared ? "yes" : "no");
	for (hp_reasons rest = all; rest; rest &= rest - 1)
		hp_strbuf_printf(&text, rest == all ? " reason=%s" : ",%s",
				 hp_reason_name(__builtin_ctzll(rest)));
	for (hp_reasons rest = all; rest; rest &= rest - 1) {
		enum hp_reason reason = __builtin_ctzll(rest);
		const char *remedy = hp_reason_remedy_under(request->settings, reason);

		hp_strbuf_printf(&text, rest == all ? ": %s" : "; %s", hp_reason_text(reason));
		if (*remedy)
			hp_strbuf_printf(&text, " [%s]", remedy);
	}
	end_line(request->settings->log, &text);
}

struct note {
	const char *log, *subject, *effect;
	struct hp_text_error error;
};

static void write_note(void *context)
{
	const struct note *note = context;
	struct hp_strbuf text = start_line(note->subject);

	if (note->error.line)
		hp_strbuf_printf(&text, ": line %zu", note->error.line);
	hp_strbuf_printf(&text, "%s%s", note->effect, note->error.text ? note->error.text : "");
	end_line(note->log, &text);
}

void hp_log_note(const struct hp_settings *settings, const char *subject, const char *effect,
		 struct hp_text_error error)
{
	if (settings->log)
		hp_lock_run(write_note, &(struct note){ settings->log, subject, effect, error });
}
