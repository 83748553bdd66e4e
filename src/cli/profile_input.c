#include "cli/profile_input.h"

#include "cli/terminal.h"
#include "cli/units.h"
#include "source/trace_source.h"

static struct error *parse_time(const char *option, const char *text, int64_t *ret)
{
	if (text && !units_parse_duration(text, ret))
		return error_usage("%s needs a duration such as 500ms, 30s, 5m or 00:00:30, not '%s'", option, text);
	return NULL;
}

struct error *time_options_parse(const struct time_options *options, struct time_range *ret)
{
	*ret = (struct time_range){ .cost = options->wall ? COST_WALL_TIME : COST_CPU_TIME };
	TRY(parse_time("--from", options->from, &ret->from));
	TRY(parse_time("--to", options->to, &ret->to));
	return options->to && ret->to <= ret->from ? error_usage("--to must be later than --from") : NULL;
}

struct error *profile_input_read(const struct arguments *arguments, struct source *source, struct profile **ret)
{
	const char *name = source_argument(source);
	if (source_is_live(source))
		return error_hint(error_unsupported("%s is a running process, not a trace", name),
				  "Record one with `heapwhy trace collect -p %s --duration 30s`.", name);
	AUTO(drop_profile) struct profile *profile = NULL;
	if (source_is_trace(source)) {
		terminal_progress("Reading %s", name);
		TRY(source_load_profile(source, &arguments->capture, &profile));
	}
	if (!profile || !profile->observations) {
		for (size_t i = 0; profile && i < profile->warnings.count; i++)
			terminal_warn("%s", profile->warnings.items[i]);
		return error_hint(error_unsupported("%s has no CPU samples", name),
				  "`heapwhy trace collect --profile cpu-sampling` records them.");
	}
	*ret = TAKE(profile);
	return NULL;
}

static struct error *clip(struct profile *profile, const char *name, const struct time_range *range)
{
	if (range->from >= profile->duration)
		return error_hint(error_not_found("%s ends after %s", name, text_duration(profile->duration).text),
				  "Give an earlier --from.");
	profile_clip(profile, range->from, range->to ? range->to : INT64_MAX);
	return NULL;
}

struct error *profile_input_load(const struct arguments *arguments, struct source *source,
				 const struct time_range *range, struct profile **ret)
{
	AUTO(drop_profile) struct profile *profile = NULL;
	TRY(profile_input_read(arguments, source, &profile));
	TRY(clip(profile, source_argument(source), range));
	*ret = TAKE(profile);
	return NULL;
}

struct error *profile_part_init(struct profile *part, const struct profile *whole, const char *name,
				const struct time_range *range)
{
	*part = *whole;
	part->samples = (struct profile_sample_vec){ 0 };
	part->values = (struct u64_vec){ 0 };
	for (size_t i = 0; i < whole->samples.count; i++)
		profile_add_sample(part, &whole->samples.items[i], &whole->values.items[i * whole->cost_count]);
	return clip(part, name, range);
}

void profile_part_deinit(struct profile *part)
{
	profile_sample_vec_deinit(&part->samples);
	u64_vec_deinit(&part->values);
}
