#include "base/error.h"

#include <errno.h>

struct error *error_create(enum error_kind kind, const char *format, ...)
{
	struct error *error = xcalloc(1, sizeof(*error));
	error->kind = kind;
	error->message = FORMATTED(format);
	return error;
}

struct error *error_os(int code, const char *format, ...)
{
	AUTO(drop_memory) char *action = FORMATTED(format);
	struct error *error = error_create(ERROR_OS, "%s: %s", action, strerror(code));
	error->os_code = code;
	if (code == ENOSPC || code == EDQUOT)
		error->hint = xstrdup(
			"Free some disk space, or choose another disk: -o for output, TMPDIR for temporary files.");
	return error;
}

struct error *error_hint(struct error *error, const char *format, ...)
{
	if (error && !error->hint)
		error->hint = FORMATTED(format);
	return error;
}

struct error *error_add_to_hint(struct error *error, const char *sentence)
{
	AUTO(drop_memory) char *hint = TAKE(error->hint);
	return error_hint(error, "%s %s", sentence, hint ? hint : "");
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
	if (!error)
		return NULL;
	AUTO(drop_memory) char *context = FORMATTED(format);
	AUTO(drop_memory) char *cause = error->message;
	error->message = xasprintf("%s: %s", context, cause);
	return error;
}

char *error_text(const struct error *error)
{
	return xasprintf("%s%s%s", error->message, error->hint ? ". " : "", error->hint ?: "");
}

bool error_is_denial(const struct error *error)
{
	return error && (error->os_code == EACCES || error->os_code == EPERM);
}

void error_destroy(struct error *error)
{
	if (!error)
		return;
	free(error->message);
	free(error->hint);
	free(error);
}
