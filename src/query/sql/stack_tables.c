// The tables `stacks` and `frames`.
#include "base/bitset.h"
#include "query/sql/table.h"

static void give_line(sqlite3_context *cell, const struct frame *place)
{
	sql_give_key(cell, place->file ? place->line : KEY_NONE);
}

static size_t count_sites(const struct sql_data *data)
{
	return data->allocations.activity->sites.count;
}

static struct error *find_sites_of_stack(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	return sql_find_in_index(data, SITES_BY_STACK, value, ret);
}

enum site_column {
	SITE_STACK_ID,
	SITE_KIND,
	SITE_TYPE,
	SITE_FUNCTION,
	SITE_FILE,
	SITE_LINE,
	SITE_FIRST_MEASURE,
};

static const struct sql_column site_columns[SITE_FIRST_MEASURE + MEASURE_COUNT] = {
	[SITE_STACK_ID] = { "stack_id", SQL_INTEGER, 0, find_sites_of_stack, 2 },
	[SITE_KIND] = { .name = "kind", .type = SQL_TEXT },
	[SITE_TYPE] = { .name = "type", .type = SQL_TEXT },
	[SITE_FUNCTION] = { .name = "function", .type = SQL_TEXT },
	[SITE_FILE] = { .name = "file", .type = SQL_TEXT },
	[SITE_LINE] = { .name = "line" },
	[SITE_FIRST_MEASURE + MEASURE_ALLOCATED_BYTES] = { .name = "allocated_bytes" },
	[SITE_FIRST_MEASURE + MEASURE_ALLOCATED_COUNT] = { .name = "allocated_count" },
	[SITE_FIRST_MEASURE + MEASURE_LIVE_BYTES] = { .name = "live_bytes" },
	[SITE_FIRST_MEASURE + MEASURE_LIVE_COUNT] = { .name = "live_count" },
	[SITE_FIRST_MEASURE + MEASURE_TEMPORARY_COUNT] = { .name = "temporary_count" },
	[SITE_FIRST_MEASURE + MEASURE_PEAK_BYTES] = { .name = "peak_bytes" },
	[SITE_FIRST_MEASURE + MEASURE_PEAK_COUNT] = { .name = "peak_count" },
	[SITE_FIRST_MEASURE + MEASURE_PRIVATE_DIRTY] = { .name = "private_dirty" },
	[SITE_FIRST_MEASURE + MEASURE_PRIVATE_CLEAN] = { .name = "private_clean" },
	[SITE_FIRST_MEASURE + MEASURE_SHARED] = { .name = "shared" },
};

static bool is_known(const struct allocations *allocations, enum account account, enum measure measure)
{
	if (!allocations->has_ticks)
		return measure == MEASURE_LIVE_BYTES || measure == MEASURE_LIVE_COUNT;
	if (measure == MEASURE_PRIVATE_DIRTY || measure == MEASURE_PRIVATE_CLEAN || measure == MEASURE_SHARED)
		return account == ACCOUNT_MMAP;
	return measure == MEASURE_ALLOCATED_BYTES || measure == MEASURE_ALLOCATED_COUNT ||
	       allocations->activity->accounts[account].has_lifetimes;
}

/** CELL_UNKNOWN if the recording cannot tell. */
static int64_t measure_site(struct allocations *allocations, uint32_t site, enum measure measure)
{
	if (!is_known(allocations, allocations->activity->sites.items[site].account, measure))
		return CELL_UNKNOWN;
	int64_t value = allocations_of(allocations, site)[measure];
	bool is_count = measure == MEASURE_ALLOCATED_COUNT || measure == MEASURE_LIVE_COUNT ||
			measure == MEASURE_TEMPORARY_COUNT || measure == MEASURE_PEAK_COUNT;
	return is_count ? whole_count(value) : MAX(value, 0);
}

static bool has_any_cost(struct sql_data *data, const struct sql_row *row)
{
	for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
		if (measure_site(&data->allocations, row->item, measure) > 0)
			return true;
	return false;
}

static void read_site(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	const struct site *site = &data->allocations.activity->sites.items[row->item];
	switch (column) {
	case SITE_STACK_ID:
		return sql_give_key(cell, site->stack);
	case SITE_KIND:
		return sql_give_name(cell, account_name(site->account));
	case SITE_TYPE:
		return sql_give_name(cell, *site->type ? site->type : NULL);
	case SITE_FUNCTION:
		return sql_give_name(cell, stack_own_frame(data->stacks, site->stack)->function);
	case SITE_FILE:
		return sql_give_name(cell, stack_own_frame(data->stacks, site->stack)->file);
	case SITE_LINE:
		return give_line(cell, stack_own_frame(data->stacks, site->stack));
	default:
		break;
	}
	data->accounts_read |= 1u << site->account;
	int64_t value = measure_site(&data->allocations, row->item, column - SITE_FIRST_MEASURE);
	if (value != CELL_UNKNOWN)
		sqlite3_result_int64(cell, value);
}

const struct sql_table sql_stacks = {
	.name = "stacks",
	TABLE_COLUMNS(site_columns),
	.needs = NEED_STACKS,
	.typical_rows = 5000,
	.count_items = count_sites,
	.read = read_site,
	.has_row = has_any_cost,
};

static size_t count_stacks(const struct sql_data *data)
{
	return data->stacks->stacks.count;
}

static struct error *find_stack(struct sql_data *data, sqlite3_value *value, struct sql_items *ret)
{
	*ret = sql_one_item(sql_key_of(value, count_stacks(data)));
	return NULL;
}

enum frame_column {
	AT_STACK_ID,
	AT_DEPTH,
	AT_FUNCTION,
	AT_ASSEMBLY,
	AT_FILE,
	AT_LINE,
	AT_FRAMEWORK,
};

static const struct sql_column frame_columns[] = {
	[AT_STACK_ID] = { "stack_id", SQL_INTEGER, 0, find_stack, 20 },
	[AT_DEPTH] = { .name = "depth" },
	[AT_FUNCTION] = { .name = "function", .type = SQL_TEXT },
	[AT_ASSEMBLY] = { .name = "assembly", .type = SQL_TEXT },
	[AT_FILE] = { .name = "file", .type = SQL_TEXT },
	[AT_LINE] = { .name = "line" },
	[AT_FRAMEWORK] = { .name = "framework" },
};

static uint32_t count_frames(const struct sql_data *data, const struct sql_row *row)
{
	uint32_t count = 0;
	if (bitset_has(data->whole_stacks, row->item))
		for (uint32_t stack = row->item; stack != STACK_NONE; stack = data->stacks->stacks.items[stack].caller)
			count++;
	return count;
}

static const struct frame *place_of(const struct sql_data *data, const struct sql_row *row)
{
	uint32_t stack = row->item;
	for (uint32_t depth = 0; depth < row->part; depth++)
		stack = data->stacks->stacks.items[stack].caller;
	return &profile_innermost(data->stacks, stack)->place;
}

static void read_frame(struct sql_data *data, const struct sql_row *row, int column, sqlite3_context *cell)
{
	switch ((enum frame_column)column) {
	case AT_STACK_ID:
		return sql_give_key(cell, row->item);
	case AT_DEPTH:
		return sql_give_key(cell, row->part);
	case AT_FUNCTION:
		return sql_give_name(cell, place_of(data, row)->function);
	case AT_ASSEMBLY:
		return sql_give_name(cell, place_of(data, row)->assembly);
	case AT_FILE:
		return sql_give_name(cell, place_of(data, row)->file);
	case AT_LINE:
		return give_line(cell, place_of(data, row));
	case AT_FRAMEWORK:
		return sqlite3_result_int(cell, place_of(data, row)->in_framework);
	}
}

const struct sql_table sql_frames = {
	.name = "frames",
	TABLE_COLUMNS(frame_columns),
	.needs = NEED_STACKS,
	.typical_rows = 100000,
	.count_items = count_stacks,
	.read = read_frame,
	.count_parts = count_frames,
};
