#include "cli/watch_ledger.h"

#include <signal.h>
#include <sys/mman.h>

#include "cli/terminal.h"
#include "cli/watch_child.h"
#include "source/source.h"

static struct error *fill(struct ledger_sheet *sheet, const char *path)
{
	AUTO(drop_source) struct source *source = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(source_open(path, &(struct capture_options){ .files_only = true }, &source));
	TRY(source_load(source, SOURCE_LAST, LEDGER_PARTS, &snapshot));
	if (!snapshot->memory.known)
		return error_unsupported("it does not say which pages were resident");
	AUTO(ledger_deinit) struct ledger ledger = { 0 };
	TRY(ledger_init(&ledger, snapshot));
	memcpy(sheet->rows, ledger.rows, sizeof(sheet->rows));
	sheet->pause = snapshot->pause;
	sheet->taken_at = snapshot->taken_at;
	return NULL;
}

void ledger_job_begin(struct ledger_job *job, const char *path)
{
	job->sheet = watch_child_share(sizeof(*job->sheet));
	pid_t child = job->sheet ? watch_child_fork(NULL, 0) : -1;
	if (child) {
		job->child = (struct child){ .pid = MAX(child, 0), .ended = child < 0 };
		return;
	}
	signal(SIGTERM, SIG_DFL);
	struct error *error = fill(job->sheet, path);
	if (error)
		terminal_warn("the metrics lack the ledger of the last snapshot in %s: %s", path, error->message);
	_exit(EXIT_SUCCESS);
}

bool ledger_job_step(struct ledger_job *job, struct ledger_sheet *ret)
{
	if (!job->sheet || !child_wait(&job->child, 0))
		return false;
	*ret = job->child.exit_code ? (struct ledger_sheet){ 0 } : *job->sheet;
	ledger_job_deinit(job);
	return true;
}

void ledger_job_deinit(struct ledger_job *job)
{
	child_deinit(&job->child);
	if (job->sheet)
		munmap(job->sheet, sizeof(*job->sheet));
	*job = (struct ledger_job){ 0 };
}
