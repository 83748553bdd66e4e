#include "cli/via/connect.h"

#include <errno.h>
#include <inttypes.h>

#include "cli/terminal.h"
#include "cli/via/executable.h"

#define DEFAULT_TIMEOUT (60 * SECOND)
#define LONGEST_LINE 256
#define MOST_NOISE MIB // that a login prints before our first line
#define SHELL_CANNOT_RUN 126
#define SHELL_CANNOT_FIND 127

// It is one command, so the shell has read all of it before it says anything, and never reads ahead into what follows.
// The file loses its name before it gets its contents: whenever the connection breaks, nothing is left.
// The marker is in two parts, so that a terminal's echo is not taken for it.
// clang-format off
static const char script[] =
	"{\n"
	"hw_say() { echo; echo heapwhy-\"via: $*\"; }\n"
	"hw_mounts() {\n"
	"  while read -r hw_device hw_folder hw_type hw_rest; do\n"
	"    case $hw_type in tmpfs|overlay|ext[234]|xfs|btrfs|f2fs|ubifs|zfs) echo \"$hw_folder\"; esac\n"
	"  done </proc/self/mounts\n"
	"}\n"
	"hw_try() {\n"
	"  [ -d \"$1\" ] && (umask 077; set -C; : >\"$1/$hw_name\") || return\n"
	"  exec 9<\"$1/$hw_name\"\n"
	"  rm -f \"$1/$hw_name\" && chmod 700 " VIA_EXECUTABLE_PATH " && " VIA_EXECUTABLE_PATH " </dev/null &&\n"
	"    head -c $hw_size /dev/zero >" VIA_EXECUTABLE_PATH "\n"
	"}\n"
	"if [ -t 0 ] || [ -t 1 ]; then hw_say terminal; exit 1; fi\n"
	"for hw_tool in uname head chmod rm; do\n"
	"  command -v $hw_tool >/dev/null || { hw_say lacks $hw_tool; exit 1; }\n"
	"done\n"
	"[ -d /proc/self/fd ] || { hw_say lacks /proc; exit 1; }\n"
	"set -f\n"
	"hw_say machine $(uname -sm) $(getconf LONG_BIT 2>/dev/null)\n"
	"read -r hw_size hw_name || exit\n"
	"for hw_place in \"${TMPDIR-}\" /var/tmp /tmp \"${HOME-}\" . /dev/shm $(hw_mounts); do\n"
	"  hw_try \"$hw_place\" 2>/dev/null || continue\n"
	"  hw_say ready\n"
	"  head -c $hw_size >" VIA_EXECUTABLE_PATH " && hw_say received && read -r hw_rest &&\n"
	"    exec " VIA_EXECUTABLE_PATH " " VIA_FAR_END_OPTION "\n"
	"  exit 1\n"
	"done\n"
	"hw_say nowhere\n"
	"exit 1\n"
	"}\n";
// clang-format on

#define OWN_COPY_HINT "put heapwhy there yourself and name it with --via-heapwhy PATH"

struct dialogue {
	struct transport *transport;
	const volatile sig_atomic_t *is_interrupted;
	size_t noise;
	char line[LONGEST_LINE]; // after the marker. Empty if the link ended instead
};

static bool take_line(struct dialogue *dialogue)
{
	struct link *link = &dialogue->transport->link;
	while (link->taken < link->in.size) {
		const char *start = (const char *)link->in.data + link->taken;
		size_t left = link->in.size - link->taken;
		const char *end = memchr(start, '\n', left);
		if (!end && left < LONGEST_LINE)
			return false;
		size_t length = end ? (size_t)(end - start) : left;
		link->taken += length + (end != NULL);
		dialogue->noise += length + 1;
		size_t marker = strlen(VIA_MARKER);
		if (length > marker && length < LONGEST_LINE && memcmp(start, VIA_MARKER, marker) == 0) {
			memcpy(dialogue->line, start + marker, length - marker);
			dialogue->line[length - marker] = '\0';
			return true;
		}
	}
	return false;
}

static struct error *hear(struct dialogue *dialogue)
{
	struct link *link = &dialogue->transport->link;
	*dialogue->line = '\0';
	while (!take_line(dialogue) && !link->has_ended) {
		dialogue->transport->is_hopeless = *dialogue->is_interrupted;
		if (dialogue->transport->is_hopeless)
			return error_hint(error_os(EINTR, "connecting"), "Nothing was started on the other machine.");
		if (dialogue->noise > MOST_NOISE)
			return error_hint(error_corrupt("the --via command prints a lot, but runs no shell"),
					  "It has to run the words that follow it, as `ssh HOST` does.");
		size_t unsent = link_unsent(link);
		TRY(error_hint(transport_step(dialogue->transport, NULL, 0),
			       "Check that the --via command works with `true` after it, or allow it more time."));
		if (link_unsent(link) < unsent)
			link->silence = 0;
	}
	return NULL;
}

static const char *after(const char *line, const char *word)
{
	return starts_with(line, word) ? line + strlen(word) : NULL;
}

static struct error *error_of_line(const char *line)
{
	if (after(line, "terminal") || strchr(line, '\r'))
		return error_hint(error_unsupported("the --via command gives a terminal, which would garble the data"),
				  "Leave out its -t.");
	if (after(line, "lacks "))
		return error_hint(error_not_found("the other machine has no %s", after(line, "lacks ")),
				  "Add it, or " OWN_COPY_HINT ".");
	if (after(line, "nowhere"))
		return error_hint(
			error_not_found("the other machine has no folder that is writable, has room and is not noexec"),
			"Mount one there, such as an emptyDir, or " OWN_COPY_HINT ".");
	return error_hint(
		error_unsupported("the heapwhy on the other machine does not match this one: it says '%s'", line),
		"Use heapwhy " HEAPWHY_VERSION " on both sides.");
}

/** The link ended before @what. */
static struct error *error_of_end(struct transport *transport, const char *what, const char *if_not_run)
{
	transport_hang_up(transport);
	int code = transport->child.exit_code;
	struct error *error = error_not_found("the --via command ended with code %d before %s", code, what);
	if (code == SHELL_CANNOT_RUN || code == SHELL_CANNOT_FIND)
		return error_hint(error, "%s", if_not_run);
	if (!code)
		return error_hint(error,
				  "It has to pass on its standard input: give docker and kubectl -i, and ssh no -n.");
	return error_hint(error, "Check that it works with `true` after it.");
}

static struct error *expect(struct dialogue *dialogue, const char *start, const char *what, const char *if_not_run)
{
	TRY(hear(dialogue));
	if (!*dialogue->line)
		return error_of_end(dialogue->transport, what, if_not_run);
	transport_take_terminal_back(dialogue->transport);
	const char *rest = after(dialogue->line, start);
	return rest && (!*rest || *rest == ' ') && !strchr(rest, '\r') ? NULL : error_of_line(dialogue->line);
}

static struct error *send_executable(struct dialogue *dialogue)
{
	struct buffer *out = &dialogue->transport->link.out;
	buffer_append_text(out, script);
	TRY(expect(dialogue, "machine", "a shell answered",
		   "Check its spelling. If the other side has no sh, " OWN_COPY_HINT "."));
	AUTO(via_executable_deinit) struct via_executable executable = { 0 };
	TRY(via_executable_init(&executable, after(dialogue->line, "machine")));
	AUTO(drop_memory)
	char *if_not_run = xasprintf("If %s cannot run there, " OWN_COPY_HINT ".", executable.path);

	buffer_printf(out, "%zu .heapwhy-%d-%" PRIx64 "\n", executable.bytes.size, getpid(), clock_wall());
	TRY(expect(dialogue, "ready", "heapwhy was sent", if_not_run));
	terminal_progress("Sending heapwhy (%s)", text_bytes(executable.bytes.size).text);
	buffer_append(out, executable.bytes.data, executable.bytes.size);
	TRY(expect(dialogue, "received", "heapwhy had arrived", if_not_run));
	// Without this line, the shell would start half an executable after a break.
	buffer_append_text(out, "start\n");
	return expect(dialogue, VIA_GREETING, "heapwhy had started there", if_not_run);
}

struct error *via_connect(struct transport *transport, const struct arguments *arguments,
			  const volatile sig_atomic_t *is_interrupted)
{
	const char *own_copy = arguments->via_heapwhy;
	AUTO(buffer_deinit) struct buffer words = { 0 };
	text_append_shell_word(&words, own_copy ?: "sh");
	if (own_copy && strcmp(buffer_text(&words), own_copy) != 0)
		return error_hint(error_usage("--via-heapwhy needs a path that needs no quoting, not '%s'", own_copy),
				  "Use letters, digits and any of / . _ - alone.");
	buffer_append_text(&words, own_copy ? " " VIA_FAR_END_OPTION : "");
	TRY(transport_start(transport, arguments->via, buffer_text(&words), arguments->via_timeout ?: DEFAULT_TIMEOUT));
	struct dialogue dialogue = { .transport = transport, .is_interrupted = is_interrupted };
	return own_copy ? expect(&dialogue, VIA_GREETING, "heapwhy had started there",
				 "Check its spelling, and that --via-heapwhy names an executable on the other machine.")
			: send_executable(&dialogue);
}
