#include "agent/ledger.h"

#include "agent/tables.h"

// A peak is not copied to every site. Instead a site notes what it held at the latest peak when it next changes.
struct entry {
	struct agent_amount allocated, live, at_peak;
	int64_t temporary_count;
	uint32_t epoch;        // of the peak that `at_peak` is from; 0 if the site has not changed
	uint32_t next_changed; // a site plus 1, or 0
};

struct ledger managed_ledger, malloc_ledger;
static struct entry *entries;
static struct agent_change *changes;
static size_t capacity;

static void reset(struct ledger *ledger)
{
	ledger->live = ledger->peak = 0;
	ledger->epoch = 1;
	ledger->first_changed = 0;
}

bool ledgers_begin(void)
{
	reset(&managed_ledger);
	reset(&malloc_ledger);
	capacity = tables.sites.capacity;
	entries = pages_create(capacity * sizeof(*entries));
	changes = pages_create(capacity * sizeof(*changes));
	return entries && changes;
}

void ledgers_end(void)
{
	pages_destroy(entries, capacity * sizeof(*entries));
	pages_destroy(changes, capacity * sizeof(*changes));
	entries = NULL;
	changes = NULL;
}

static struct entry *touch(struct ledger *ledger, uint32_t site)
{
	struct entry *entry = &entries[site];
	if (!entry->epoch) {
		entry->next_changed = ledger->first_changed;
		ledger->first_changed = site + 1;
	}
	if (entry->epoch != ledger->epoch) {
		entry->epoch = ledger->epoch;
		entry->at_peak = entry->live;
	}
	return entry;
}

void ledger_allocate(struct ledger *ledger, uint32_t site, struct agent_amount amount, bool is_followed)
{
	struct entry *entry = touch(ledger, site);
	entry->allocated.bytes += amount.bytes;
	entry->allocated.count += amount.count;
	if (!is_followed)
		return;
	entry->live.bytes += amount.bytes;
	entry->live.count += amount.count;
	ledger->live += amount.bytes;
	if (ledger->live > ledger->peak) {
		ledger->peak = ledger->live;
		ledger->epoch += ledger->epoch == UINT32_MAX ? 2 : 1;
	}
}

void ledger_free(struct ledger *ledger, uint32_t site, struct agent_amount amount, bool is_temporary)
{
	struct entry *entry = touch(ledger, site);
	entry->live.bytes -= amount.bytes;
	entry->live.count -= amount.count;
	entry->temporary_count += is_temporary ? amount.count : 0;
	ledger->live -= amount.bytes;
}

static void collect(struct ledger *ledger, uint32_t *count)
{
	if (!lock_take(&ledger->lock))
		return;
	for (uint32_t next = ledger->first_changed; next;) {
		uint32_t site = next - 1;
		struct entry *entry = touch(ledger, site);
		changes[(*count)++] = (struct agent_change){ site, entry->allocated, entry->live, entry->at_peak,
							     entry->temporary_count };
		next = entry->next_changed;
		*entry = (struct entry){ 0 };
	}
	reset(ledger);
	lock_release(&ledger->lock);
}

const struct agent_change *ledgers_collect(uint32_t *count)
{
	*count = 0;
	collect(&managed_ledger, count);
	collect(&malloc_ledger, count);
	return changes;
}
