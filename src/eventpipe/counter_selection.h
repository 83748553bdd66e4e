// Which counters are wanted, in the syntax of dotnet-counters: "System.Runtime[cpu-usage,alloc-rate],My.Meter".
#pragma once

#include "base/error.h"
#include "base/string_pool.h"

/** A provider, or one counter of it. */
struct counter_choice {
	const char *provider; // a final * stands for any ending
	const char *counter;  // or NULL for all
	bool event_counters_only;
	bool seen; // see counter_selection_take()
};
DEFINE_VEC(counter_choice_vec, struct counter_choice);

/** A zeroed selection is empty and ready. */
struct counter_selection {
	struct string_pool strings;
	struct counter_choice_vec choices;
};

/** Adds to @selection, or gives a usage error. */
MUST_USE struct error *counter_selection_parse(struct counter_selection *selection, const char *text);
void counter_selection_deinit(struct counter_selection *selection);

bool counter_choice_is_pattern(const struct counter_choice *choice);

enum counter_match {
	COUNTER_UNWANTED,
	COUNTER_WANTED,       // as one of its provider's
	COUNTER_WANTED_ALWAYS // by its own name, or with the prefix EventCounters\: no Meter hides it
};

enum counter_match counter_selection_match(const struct counter_selection *selection, const char *provider,
					   const char *counter, bool from_meter);

/** Marks the choices that a reading of this counter satisfies as `seen`. */
void counter_selection_take(struct counter_selection *selection, const char *provider, const char *counter,
			    bool from_meter);
