// From dotnet-trace's --providers, --profile and --clrevents to the providers of a session.
#pragma once

#include "cli/command.h"
#include "eventpipe/session.h"

struct provider_options {
	struct text_vec providers, profiles; // each a list with commas
	const char *clr_events, *clr_level;
};

/** Zeroed, it is empty. */
struct provider_plan {
	struct string_pool strings;
	struct session_provider_vec providers;
	struct text_vec origins;   // by provider: the option that asked for it
	uint64_t rundown_keywords; // what the profiles ask for; 0 without a profile
	bool is_default, ignores_clr_events;
};

#define USUAL_RUNDOWN_KEYWORDS 0x80020139u

MUST_USE struct error *provider_plan_init(struct provider_plan *plan, const struct provider_options *options);
void provider_plan_deinit(struct provider_plan *plan);

/** Prints dotnet-trace's table of providers. */
void provider_plan_print(const struct provider_plan *plan, const struct arguments *arguments);

MUST_USE struct error *trace_list_profiles(const struct arguments *arguments);
