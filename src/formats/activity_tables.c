#include "formats/activity_tables.h"

#include <math.h>

#include "formats/snapshot_tables.h"
#include "formats/table_members.h"

#define ACCOUNT_RECORDED 1u
#define ACCOUNT_HAS_LIFETIMES 2u
#define ACCOUNT_FROM_START 4u
#define ACCOUNT_BIASED 8u
#define READING_IS_REAL 1u
#define MOST_AMOUNT ((int64_t)1 << 60)
#define MOST_WHOLE_READING 0x1p53

void activity_numbering_deinit(struct activity_numbering *numbering)
{
	stacks_numbering_deinit(&numbering->stacks);
	u32_vec_deinit(&numbering->sites);
	u32_vec_deinit(&numbering->series);
}

static int64_t read_amount(struct reader *r)
{
	int64_t amount = read_signed(r);
	r->failed |= amount < -MOST_AMOUNT || amount > MOST_AMOUNT;
	return r->failed ? 0 : amount;
}

int64_t activity_tables_read_time(struct reader *r)
{
	int64_t time = read_time(r);
	r->failed |= time > MOST_AMOUNT;
	return r->failed ? 0 : time;
}

void activity_tables_append_details(struct buffer *bytes, const struct activity *activity)
{
	snapshot_tables_append_process(bytes, &activity->process);
	buffer_append_varint(bytes, (uint64_t)activity->started_at);
	for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
		const struct account_facts *facts = &activity->accounts[account];
		buffer_append_varint(
			bytes, facts->recorded * ACCOUNT_RECORDED | facts->has_lifetimes * ACCOUNT_HAS_LIFETIMES |
				       facts->from_start * ACCOUNT_FROM_START | facts->is_biased * ACCOUNT_BIASED);
		buffer_append_varint(bytes, facts->sample_interval);
	}
	buffer_append_varint(bytes, activity->series.count);
	VEC_FOR_EACH (series, &activity->series) {
		append_string(bytes, series->name);
		append_string(bytes, series->unit);
	}
	buffer_append_varint(bytes, activity->stacks->warnings.count);
	VEC_FOR_EACH (warning, &activity->stacks->warnings)
		append_string(bytes, *warning);
}

void activity_tables_read_details(struct reader *r, struct activity *activity, struct activity_numbering *numbering)
{
	struct string_pool *strings = &activity->stacks->strings;
	reader_varint(r); // the pointer size
	activity->process.pid = read_u32(r);
	activity->process.started_at = read_time(r);
	activity->process.name = string_pool_add(strings, reader_c_string(r));
	activity->process.runtime = string_pool_add(strings, reader_c_string(r));
	activity->started_at = read_time(r);
	for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
		uint64_t flags = reader_varint(r);
		activity->accounts[account] = (struct account_facts){
			.recorded = flags & ACCOUNT_RECORDED,
			.has_lifetimes = flags & ACCOUNT_HAS_LIFETIMES,
			.from_start = flags & ACCOUNT_FROM_START,
			.is_biased = flags & ACCOUNT_BIASED,
			.sample_interval = reader_varint(r),
		};
	}
	numbering->series.count = 0;
	for (size_t left = read_count(r); left && !r->failed; left--) {
		const char *name = reader_c_string(r);
		u32_vec_push(&numbering->series, activity_add_series(activity, name, reader_c_string(r)));
	}
	for (size_t left = read_count(r); left && !r->failed; left--)
		activity_warn(activity, "%s", reader_c_string(r));
}

void activity_tables_append_sites(struct record_writer *writer, const struct activity *activity,
				  struct sites_position *position)
{
	stacks_table_append(writer, activity->stacks, &position->stacks);
	buffer_append_varint(&writer->bytes, activity->sites.count - position->sites);
	for (; position->sites < activity->sites.count; position->sites++) {
		const struct site *site = &activity->sites.items[position->sites];
		buffer_append_varint(&writer->bytes, site->account);
		buffer_append_varint(&writer->bytes, site->stack);
		append_string(&writer->bytes, site->type);
		record_drain(writer);
	}
}

void activity_tables_read_sites(struct reader *r, struct activity *activity, struct activity_numbering *numbering)
{
	stacks_table_read(r, activity->stacks, &numbering->stacks);
	for (size_t left = read_count(r); left; left--) {
		enum account account = read_below(r, ACCOUNT_COUNT);
		uint32_t stack = read_renumbered(r, &numbering->stacks.stacks);
		const char *type = reader_c_string(r);
		if (r->failed)
			return;
		u32_vec_push(&numbering->sites, activity_add_site(activity, account, stack, type));
	}
}

static unsigned measures_present(const struct site_change *change)
{
	unsigned present = 0;
	for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
		present |= change->values[measure] ? 1u << measure : 0;
	return present;
}

void activity_tables_append_changes(struct record_writer *writer, const struct site_change_vec *changes)
{
	size_t count = 0;
	VEC_FOR_EACH (change, changes)
		count += measures_present(change) != 0;
	buffer_append_varint(&writer->bytes, count);
	int64_t before = 0;
	VEC_FOR_EACH (change, changes) {
		unsigned present = measures_present(change);
		if (!present)
			continue;
		append_signed(&writer->bytes, change->site - before);
		buffer_append_varint(&writer->bytes, present);
		for (; present; present &= present - 1)
			append_signed(&writer->bytes, change->values[__builtin_ctz(present)]);
		before = change->site;
		record_drain(writer);
	}
}

void activity_tables_read_changes(struct reader *r, const struct activity_numbering *numbering,
				  struct site_change_vec *changes)
{
	changes->count = 0;
	uint64_t site = 0;
	for (size_t left = read_count(r); left; left--) {
		struct site_change change = { 0 };
		site += (uint64_t)read_signed(r);
		for (uint64_t present = reader_varint(r); present; present &= present - 1) {
			int64_t value = read_amount(r);
			if (__builtin_ctzll(present) < MEASURE_COUNT)
				change.values[__builtin_ctzll(present)] = value;
		}
		r->failed |= site >= numbering->sites.count;
		if (r->failed)
			return;
		change.site = numbering->sites.items[site];
		site_change_vec_push(changes, change);
	}
}

static void append_reading(struct buffer *bytes, const struct reading *reading)
{
	bool is_whole = fabs(reading->value) < MOST_WHOLE_READING && reading->value == trunc(reading->value);
	buffer_append_varint(bytes, (uint64_t)reading->series << 1 | (is_whole ? 0 : READING_IS_REAL));
	if (is_whole)
		append_signed(bytes, (int64_t)reading->value);
	else
		buffer_append(bytes, &reading->value, sizeof(reading->value));
}

static void read_reading(struct reader *r, const struct u32_vec *series, struct reading_vec *readings)
{
	uint64_t head = reader_varint(r);
	double value = 0;
	if (head & READING_IS_REAL)
		reader_copy(r, &value, sizeof(value));
	else
		value = (double)read_signed(r);
	if (head >> 1 < series->count && isfinite(value))
		reading_vec_push(readings, (struct reading){ series->items[head >> 1], value });
}

void activity_tables_append_tick(struct buffer *bytes, const struct tick *tick, const int64_t held[ACCOUNT_COUNT])
{
	buffer_append_varint(bytes, (uint64_t)tick->time);
	for (enum account account = 0; account < ACCOUNT_COUNT; account++)
		append_signed(bytes, held[account]);
	buffer_append_varint(bytes, tick->readings.count);
	VEC_FOR_EACH (reading, &tick->readings)
		append_reading(bytes, reading);
	buffer_append_varint(bytes, tick->marks.count);
	VEC_FOR_EACH (mark, &tick->marks) {
		buffer_append_varint(bytes, mark->kind);
		append_signed(bytes, tick->time - mark->time);
		buffer_append_varint(bytes, (uint64_t)mark->duration);
		append_signed(bytes, mark->value);
		append_string(bytes, mark->text);
	}
}

void activity_tables_read_tick(struct reader *r, struct activity *activity, const struct activity_numbering *numbering,
			       struct tick *tick)
{
	tick->time = activity_tables_read_time(r);
	for (enum account account = 0; account < ACCOUNT_COUNT; account++)
		tick->held[account] = read_amount(r);
	tick->readings.count = tick->marks.count = 0;
	for (size_t left = read_count(r); left && !r->failed; left--)
		read_reading(r, &numbering->series, &tick->readings);
	for (size_t left = read_count(r); left && !r->failed; left--) {
		uint64_t kind = reader_varint(r);
		struct mark mark = { .kind = (enum mark_kind)kind, .time = tick->time - read_amount(r) };
		mark.duration = activity_tables_read_time(r);
		mark.value = read_signed(r);
		mark.text = string_pool_add(&activity->stacks->strings, reader_c_string(r));
		if (kind < MARK_KIND_COUNT)
			mark_vec_push(&tick->marks, mark);
	}
}
