// Works out the ledger of a snapshot that a watch has stored. That takes the whole graph, so a child does it.
#pragma once

#include "analysis/ledger.h"
#include "process/child.h"

struct ledger_sheet {
	int64_t taken_at; // since 1970; 0 if there is no ledger
	int64_t pause;
	uint64_t rows[LEDGER_ROW_COUNT];
};

/** A zeroed job is idle. */
struct ledger_job {
	struct child child;
	struct ledger_sheet *sheet; // NULL while it is idle
};

/** For the last snapshot of the recording at @path. */
void ledger_job_begin(struct ledger_job *job, const char *path);

/** Tells whether it has just ended, without waiting. *@ret is then zeroed if it failed, which it has warned of. */
bool ledger_job_step(struct ledger_job *job, struct ledger_sheet *ret);

void ledger_job_deinit(struct ledger_job *job);
