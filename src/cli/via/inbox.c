#include "cli/via/inbox.h"

#include <errno.h>

#include "base/output_file.h"
#include "cli/output.h"
#include "formats/recording.h"

struct error *inbox_init(struct inbox *inbox, const struct via_file_plan *plan, const char *program)
{
	*inbox = INBOX_NONE;
	inbox->content = plan->content;
	TRY(output_file_init(&inbox->output, plan->path));
	inbox->output.is_new = plan->is_new;
	if (plan->content >= VIA_BINARY)
		TRY(output_check_binary(&inbox->output, "the output"));
	if (plan->content == VIA_RECORDING)
		file_mark_being_written(inbox->output.fd);
	inbox->is_standard_output = output_file_is_standard_output(&inbox->output);
	inbox->outlet = (struct outlet){
		.fd = inbox->output.fd,
		.name = output_label(plan->path),
		.is_raw = !isatty(inbox->output.fd) && plan->content != VIA_ANSWER,
		.program = plan->content == VIA_ANSWER ? program : NULL,
	};
	return NULL;
}

void inbox_deinit(struct inbox *inbox)
{
	output_file_deinit(&inbox->output);
	outlet_deinit(&inbox->outlet);
}

static struct error *check(const struct inbox *inbox)
{
	const struct output_file *output = &inbox->output;
	if (output->is_stream || inbox->content < VIA_SNAPSHOT)
		return NULL;
	if (inbox->content == VIA_SNAPSHOT)
		TRY(recording_verify(output->fd, output->path));
	AUTO(drop_recording) struct recording *recording = NULL;
	return recording_open(output->fd, output->path, &recording);
}

struct error *inbox_publish(struct inbox *inbox)
{
	if (inbox->is_published)
		return NULL;
	outlet_end(&inbox->outlet);
	TRY(outlet_drain(&inbox->outlet));
	TRY(error_wrap(check(inbox), "what came from the other machine"));
	TRY(output_file_publish(&inbox->output));
	inbox->is_published = true;
	return NULL;
}

struct error *inbox_finish(struct inbox *inbox)
{
	if (!inbox->is_published || inbox->output.is_stream || fdatasync(inbox->output.fd) == 0)
		return NULL;
	return error_os(errno, "writing %s", inbox->output.path);
}
