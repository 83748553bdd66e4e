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

struct error *profile_input_load(const struct arguments *arguments, struct source *source,
				 const struct time_range *range, struct profile **ret)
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
	if (range->from >= profile->duration)
		return error_hint(error_not_found("%s ends after %s", name, text_duration(profile->duration).text),
				  "Give an earlier --from.");
	profile_clip(profile, range->from, range->to ? range->to : INT64_MAX);
	*ret = TAKE(profile);
	return NULL;
}
