// What each site has allocated and freed since the last report, and what it held when its account was at its highest.
#pragma once

#include "agent/agent.h"

struct ledger {
	_Alignas(64) struct lock lock; // also guards whatever the account's owner keeps of live allocations
	// Private:
	int64_t live, peak;
	uint32_t epoch;         // counts new peaks
	uint32_t first_changed; // a site plus 1, or 0
};
extern struct ledger managed_ledger, malloc_ledger;

/** After the tables. */
bool ledgers_begin(void);
void ledgers_end(void);

// The caller holds the lock.

/** Unless it @is_followed, its end will not be seen, and it does not count as live. */
void ledger_allocate(struct ledger *ledger, uint32_t site, struct agent_amount amount, bool is_followed);
void ledger_free(struct ledger *ledger, uint32_t site, struct agent_amount amount, bool is_temporary);

/** Takes the locks itself. The changes last until the next call. */
const struct agent_change *ledgers_collect(uint32_t *count);
