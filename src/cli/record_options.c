#include "cli/record_options.h"

#include "cli/units.h"

#define LEAST_MAX_SIZE (4 * KIB)

const struct record_options record_defaults = { 0 };

/** "80%" or "12.5" as a fraction, or 0. */
static double parse_percent(const char *text)
{
	char *end = NULL;
	double percent = strtod(text, &end);
	bool is_plain = end == text + strspn(text, "0123456789.");
	return is_plain && (!*end || strcmp(end, "%") == 0) ? percent / 100 : 0;
}

static struct error *parse_level(const char *text, struct trigger_rules *rules)
{
	if (strchr(text, '%'))
		rules->at_share = parse_percent(text);
	else if (!units_parse_size(text, &rules->at_bytes))
		rules->at_bytes = 0;
	// A bare 80 is a percentage without its sign, not a size that anyone means.
	if (rules->at_bytes >= KIB || (rules->at_share > 0 && rules->at_share <= 1))
		return NULL;
	return error_usage("--snapshot-at needs a size such as 512M or a share of the limit such as 80%%, not '%s'",
			   text);
}

static struct error *check_agreement(const struct arguments *arguments)
{
	const struct record_options *own = arguments->own;
	if (arguments->capture.no_agent && own->exact)
		return error_hint(error_usage("--exact needs the agent"), "Leave out --no-agent.");
	if (own->keys && own->no_keys)
		return error_usage("--keys and --no-keys exclude each other");
	if (arguments_given(arguments, "max-size") && own->max_size < LEAST_MAX_SIZE)
		return error_hint(
			error_usage("no recording fits into a --max-size of %s", text_bytes(own->max_size).text),
			"Give a size with its unit, such as 100M.");
	return NULL;
}

struct error *record_plan_init(struct record_plan *plan, const struct arguments *arguments)
{
	const struct record_options *own = arguments->own;
	*plan = (struct record_plan){
		.recorder = { .exact = own->exact,
			      .no_native = own->no_native,
			      .track_objects = own->track_objects,
			      .capture = arguments->capture },
		.triggers.every = own->snapshot_every,
		.output = arguments->output,
		.max_size = own->max_size,
		.duration = own->duration,
		.shows_live = !own->no_live,
	};
	TRY(check_agreement(arguments));
	if (own->snapshot_at)
		TRY(parse_level(own->snapshot_at, &plan->triggers));
	if (!own->snapshot_on_growth)
		return NULL;
	plan->triggers.growth = parse_percent(own->snapshot_on_growth);
	if (plan->triggers.growth > 0)
		return NULL;
	return error_usage("--snapshot-on-growth needs a percentage such as 20%%, not '%s'", own->snapshot_on_growth);
}
