#include "formats/activity_writer.h"

// Restating takes a sixteenth of the room of the changes, or less.
#define CHANGES_PER_RESTATEMENT 16
#define FEWEST_TICKS_PER_RESTATEMENT 60
#define USUAL_TOTAL_SIZE 16

/** One tick on its way out. */
struct turn {
	struct activity_writer *writer;
	struct chunk_output *output;
	const struct activity *activity;
	unsigned written; // TICK_HAS() of each record
};

bool activity_writer_follows(const struct activity_writer *writer, const struct activity *activity)
{
	// A new activity may be at the address of one that is gone.
	return writer->activity == activity && writer->pid == activity->process.pid &&
	       writer->started_at == activity->started_at;
}

static struct record_writer *begin(struct turn *turn, enum chunk_kind kind)
{
	struct activity_writer *writer = turn->writer;
	record_begin_in_group(&writer->record, turn->output, kind, writer->next_tick, writer->group);
	turn->written |= TICK_HAS(kind);
	return &writer->record;
}

static struct error *write_details(struct turn *turn)
{
	struct buffer *last = &turn->writer->details;
	AUTO(buffer_deinit) struct buffer details = { 0 };
	activity_tables_append_details(&details, turn->activity);
	if (details.size == last->size && memcmp(details.data, last->data, details.size) == 0)
		return NULL;
	last->size = 0;
	buffer_append(last, details.data, details.size);
	struct record_writer *record = begin(turn, CHUNK_ACTIVITY);
	record_append(record, details.data, details.size);
	return record_end(record);
}

static struct error *write_sites(struct turn *turn)
{
	struct activity_writer *writer = turn->writer;
	if (writer->position.sites == turn->activity->sites.count)
		return NULL;
	activity_tables_append_sites(begin(turn, CHUNK_SITES), turn->activity, &writer->position);
	TRY(record_end(&writer->record));
	writer->site_bytes += writer->record.size;
	return NULL;
}

static struct error *write_totals(struct turn *turn)
{
	struct record_writer *record = begin(turn, CHUNK_TOTALS);
	buffer_append_varint(&record->bytes, (uint64_t)turn->writer->time);
	activity_tables_append_changes(record, &turn->writer->totals);
	return record_end(record);
}

static struct error *write_changes(struct turn *turn, const struct site_change_vec *changes)
{
	if (!changes->count)
		return NULL;
	struct record_writer *record = begin(turn, CHUNK_CHANGES);
	activity_tables_append_changes(record, changes);
	TRY(record_end(record));
	turn->writer->change_bytes += record->size;
	return NULL;
}

static bool is_time_to_restate(const struct activity_writer *writer)
{
	uint64_t cost = writer->site_bytes + writer->totals.count * USUAL_TOTAL_SIZE + writer->details.size;
	return writer->next_tick - writer->restated_at >= FEWEST_TICKS_PER_RESTATEMENT &&
	       writer->change_bytes >= cost * CHANGES_PER_RESTATEMENT;
}

/** All that comes before the tick's own record. */
static struct error *write_preceding(struct turn *turn, const struct tick *tick)
{
	struct activity_writer *writer = turn->writer;
	bool restates = writer->must_restate || is_time_to_restate(writer);
	if (restates) {
		writer->restated_at = writer->next_tick;
		writer->position = (struct sites_position){ 0 };
		writer->details.size = writer->site_bytes = writer->change_bytes = 0;
	}
	TRY(write_details(turn));
	TRY(write_sites(turn));
	if (restates)
		TRY(write_totals(turn));
	return write_changes(turn, &tick->changes);
}

static struct error *write_tick(struct turn *turn, const struct tick *tick)
{
	unsigned preceding = turn->written;
	struct record_writer *record = begin(turn, CHUNK_TICK);
	buffer_append_varint(&record->bytes, preceding);
	activity_tables_append_tick(&record->bytes, tick, turn->writer->held);
	return record_end(record);
}

static void start_activity(struct activity_writer *writer, const struct chunk_output *output,
			   const struct activity *activity)
{
	activity_writer_deinit(writer);
	*writer = (struct activity_writer){
		.activity = activity,
		.pid = activity->process.pid,
		.started_at = activity->started_at,
		.must_restate = true,
		.group = chunk_output_new_group(output),
	};
}

struct error *activity_writer_put(struct activity_writer *writer, struct chunk_output *output,
				  const struct activity *activity, const struct tick *tick)
{
	if (!activity_writer_follows(writer, activity))
		start_activity(writer, output, activity);
	struct turn turn = { writer, output, activity, 0 };
	struct error *error = write_preceding(&turn, tick);
	VEC_FOR_EACH (change, &tick->changes) {
		enum account account = activity->sites.items[change->site].account;
		site_totals_add(&writer->totals, change);
		writer->held[account] += measures_held(account, change->values);
	}
	if (!error)
		error = write_tick(&turn, tick);
	writer->time = tick->time;
	writer->next_tick++;
	writer->must_restate = error;
	return error;
}

void activity_writer_deinit(struct activity_writer *writer)
{
	record_writer_deinit(&writer->record);
	buffer_deinit(&writer->details);
	site_change_vec_deinit(&writer->totals);
}
