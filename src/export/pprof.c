// pprof: a gzipped protocol buffer, described by proto/profile.proto of github.com/google/pprof.
#include <zlib.h>

#include "export/profile_export.h"
#include "query/text.h"

#define WIRE_BYTES 2
#define GZIP_WINDOW (16 + MAX_WBITS)
#define PIECE (64 * KIB)

// Field numbers.
// clang-format off
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING_TABLE, TIME_NANOS = 9, DURATION_NANOS, PERIOD_TYPE,
       COMMENT = 13, DEFAULT_SAMPLE_TYPE };
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES, MAPPING_HAS_LINES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };
// clang-format on

static const struct {
	const char *type, *unit;
} cost_names[COST_KIND_COUNT] = {
	[COST_CPU_TIME] = { "cpu", "nanoseconds" },
	[COST_WALL_TIME] = { "wall", "nanoseconds" },
	[COST_LIVE_COUNT] = { "inuse_objects", "count" },
	[COST_LIVE_BYTES] = { "inuse_space", "bytes" },
	[COST_ALLOCATED_COUNT] = { "alloc_objects", "count" },
	[COST_ALLOCATED_BYTES] = { "alloc_space", "bytes" },
	[COST_PEAK_COUNT] = { "peak_objects", "count" },
	[COST_PEAK_BYTES] = { "peak_space", "bytes" },
	[COST_TEMPORARY_COUNT] = { "temporary_objects", "count" },
	[COST_PRIVATE_DIRTY] = { "private_dirty", "bytes" },
	[COST_PRIVATE_CLEAN] = { "private_clean", "bytes" },
	[COST_SHARED] = { "shared", "bytes" },
	[COST_RESIDENT] = { "resident", "bytes" },
};

struct encoder {
	struct profile_export *export;
	const struct profile *profile;
	struct string_pool strings;
	struct buffer top, message, part, text; // `part` nests in `message`, and that in `top`
	z_stream gzip;
};

static void encoder_deinit(struct encoder *encoder)
{
	string_pool_deinit(&encoder->strings);
	buffer_deinit(&encoder->top);
	buffer_deinit(&encoder->message);
	buffer_deinit(&encoder->part);
	buffer_deinit(&encoder->text);
	deflateEnd(&encoder->gzip);
}

static void put_number(struct buffer *out, unsigned field, uint64_t value)
{
	buffer_append_varint(out, field << 3);
	buffer_append_varint(out, value);
}

/** Moves the contents of @inner into a field of @out. */
static void put_nested(struct buffer *out, unsigned field, struct buffer *inner)
{
	buffer_append_varint(out, field << 3 | WIRE_BYTES);
	buffer_append_varint(out, inner->size);
	buffer_append(out, inner->data, inner->size);
	inner->size = 0;
}

/** pprof prints names to a terminal as they are. */
static uint32_t string_index(struct encoder *encoder, const char *text)
{
	encoder->text.size = 0;
	text_append_safe(&encoder->text, text);
	return string_pool_id(&encoder->strings, buffer_text(&encoder->text), encoder->text.size);
}

static struct error *compress_top(struct encoder *encoder, bool last)
{
	if (!last && encoder->top.size < PIECE)
		return NULL;
	struct buffer *out = &encoder->export->out;
	encoder->gzip.next_in = encoder->top.data;
	encoder->gzip.avail_in = (uInt)encoder->top.size;
	do {
		encoder->gzip.next_out = buffer_reserve(out, PIECE);
		encoder->gzip.avail_out = PIECE;
		deflate(&encoder->gzip, last ? Z_FINISH : Z_NO_FLUSH);
		out->size += PIECE - encoder->gzip.avail_out;
	} while (!encoder->gzip.avail_out);
	encoder->top.size = 0;
	return profile_export_flush(encoder->export, last);
}

static struct error *end_message(struct encoder *encoder, unsigned field)
{
	put_nested(&encoder->top, field, &encoder->message);
	return compress_top(encoder, false);
}

static struct error *put_value_type(struct encoder *encoder, unsigned field, enum cost cost)
{
	put_number(&encoder->message, VALUE_TYPE, string_index(encoder, cost_names[cost].type));
	put_number(&encoder->message, VALUE_UNIT, string_index(encoder, cost_names[cost].unit));
	return end_message(encoder, field);
}

static struct error *put_header(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	for (unsigned i = 0; i < profile->cost_count; i++)
		TRY(put_value_type(encoder, SAMPLE_TYPE, profile->costs[i]));
	TRY(put_value_type(encoder, PERIOD_TYPE, encoder->export->cost));
	put_number(&encoder->top, DEFAULT_SAMPLE_TYPE, string_index(encoder, cost_names[encoder->export->cost].type));
	put_number(&encoder->top, TIME_NANOS, profile->started_at);
	put_number(&encoder->top, DURATION_NANOS, profile->duration);
	VEC_FOR_EACH (warning, &profile->warnings)
		put_number(&encoder->top, COMMENT, string_index(encoder, *warning));
	if (profile->cpu_is_estimated)
		put_number(&encoder->top, COMMENT, string_index(encoder, "CPU time is estimated from samples alone"));

	// Without a mapping that says so, pprof would look for an executable to take names from.
	put_number(&encoder->message, MAPPING_ID, 1);
	put_number(&encoder->message, MAPPING_FILE, string_index(encoder, profile->process_name));
	put_number(&encoder->message, MAPPING_HAS_FUNCTIONS, true);
	put_number(&encoder->message, MAPPING_HAS_FILES, true);
	put_number(&encoder->message, MAPPING_HAS_LINES, true);
	return end_message(encoder, MAPPING);
}

static struct error *put_locations(struct encoder *encoder)
{
	AUTO(map_deinit) struct map functions = { 0 };
	for (size_t i = 0; i < encoder->profile->frames.count; i++) {
		const struct frame *place = &encoder->profile->frames.items[i].place;
		uint64_t name = string_index(encoder, place->function);
		uint64_t file = string_index(encoder, place->file ? place->file : "");
		uint32_t *function = map_entry(&functions, name << 32 | file);
		if (*function == MAP_ABSENT) {
			*function = (uint32_t)functions.count;
			put_number(&encoder->message, FUNCTION_ID, *function);
			put_number(&encoder->message, FUNCTION_NAME, name);
			put_number(&encoder->message, FUNCTION_FILE, file);
			TRY(end_message(encoder, FUNCTION));
		}
		put_number(&encoder->message, LOCATION_ID, i + 1);
		put_number(&encoder->message, LOCATION_MAPPING, 1);
		put_number(&encoder->part, LINE_FUNCTION, *function);
		put_number(&encoder->part, LINE_NUMBER, place->line);
		put_nested(&encoder->message, LOCATION_LINE, &encoder->part);
		TRY(end_message(encoder, LOCATION));
	}
	return NULL;
}

static void put_label(struct encoder *encoder, const char *key, unsigned field, uint64_t value)
{
	put_number(&encoder->part, LABEL_KEY, string_index(encoder, key));
	put_number(&encoder->part, field, value);
	put_nested(&encoder->message, SAMPLE_LABEL, &encoder->part);
}

struct merged_sample {
	uint32_t stack, thread;
	const char *type;
	uint64_t values[COST_KIND_COUNT];
};
DEFINE_VEC(merged_sample_vec, struct merged_sample);

/** The format has no times, so the samples of one thread and stack become one, unless they are of types. */
static struct merged_sample_vec merge_samples(const struct profile *profile)
{
	struct merged_sample_vec merged = { 0 };
	AUTO(map_deinit) struct map indices = { 0 };
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];
		uint32_t *index = map_entry(&indices, (uint64_t)sample->thread << 32 | sample->stack);
		if (*index >= merged.count || sample->type) {
			*index = (uint32_t)merged.count;
			merged_sample_vec_push(
				&merged, (struct merged_sample){ sample->stack, sample->thread, sample->type, { 0 } });
		}
		for (unsigned cost = 0; cost < profile->cost_count; cost++)
			merged.items[*index].values[cost] += profile_value(profile, i, profile->costs[cost]);
	}
	return merged;
}

static struct error *put_samples(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	AUTO(merged_sample_vec_deinit) struct merged_sample_vec merged = merge_samples(profile);
	VEC_FOR_EACH (sample, &merged) {
		for (uint32_t stack = sample->stack; stack != STACK_NONE; stack = profile->stacks.items[stack].caller)
			buffer_append_varint(&encoder->part, profile->stacks.items[stack].frame + 1);
		put_nested(&encoder->message, SAMPLE_LOCATIONS, &encoder->part);
		for (unsigned cost = 0; cost < profile->cost_count; cost++)
			buffer_append_varint(&encoder->part, sample->values[cost]);
		put_nested(&encoder->message, SAMPLE_VALUES, &encoder->part);
		if (encoder->export->label_sets) {
			const struct text_vec *labels = &encoder->export->label_sets[sample->thread];
			for (size_t i = 0; i + 1 < labels->count; i += 2)
				put_label(encoder, labels->items[i], LABEL_TEXT,
					  string_index(encoder, labels->items[i + 1]));
		} else if (sample->thread != PROFILE_NO_THREAD) {
			const struct profile_thread *thread = &profile->threads.items[sample->thread];
			put_label(encoder, "thread_id", LABEL_NUMBER, thread->id);
			if (*thread->name)
				put_label(encoder, "thread_name", LABEL_TEXT, string_index(encoder, thread->name));
		}
		if (sample->type)
			put_label(encoder, "type", LABEL_TEXT, string_index(encoder, sample->type));
		TRY(end_message(encoder, SAMPLE));
	}
	return NULL;
}

struct error *pprof_write(struct profile_export *export)
{
	AUTO(encoder_deinit) struct encoder encoder = { .export = export, .profile = export->profile };
	if (deflateInit2(&encoder.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return error_create(ERROR_NOMEM, "no memory to compress %s", export->name);
	string_index(&encoder, ""); // must be the first
	TRY(put_header(&encoder));
	TRY(put_locations(&encoder));
	TRY(put_samples(&encoder));
	VEC_FOR_EACH (text, &encoder.strings.strings) {
		buffer_append_text(&encoder.message, *text);
		TRY(end_message(&encoder, STRING_TABLE));
	}
	return compress_top(&encoder, true);
}
