#include "query/stack_text.h"

#include "analysis/type_name.h"

#define FEWEST_FOLDED 2

const char *frame_as_text(struct answer *answer, const struct frame *place)
{
	if (!place->file)
		return answer_keep(answer, place->function);
	return string_pool_format(&answer->strings, "%s  %s:%u", place->function, frame_file_name(place), place->line);
}

const char *type_as_text(struct answer *answer, const char *type)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	type_name_append_readable(&text, type, NULL);
	return *type ? answer_keep(answer, buffer_text(&text)) : NULL;
}

static const struct frame *place_at(const struct profile *profile, const struct u32_vec *frames, size_t depth)
{
	return &profile->frames.items[frames->items[depth]].place;
}

/** The innermost frame stays, and so does the one that the program called. */
static size_t count_foldable(const struct profile *profile, const struct u32_vec *frames, size_t depth)
{
	size_t end = depth;
	while (depth && end < frames->count && place_at(profile, frames, end)->in_framework &&
	       (end + 1 == frames->count || place_at(profile, frames, end + 1)->in_framework))
		end++;
	return end - depth;
}

void answer_add_stack(struct answer *answer, const struct profile *profile, uint32_t stack, size_t most)
{
	AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
	profile_list_frames(profile, stack, &frames);
	bool has_own = false;
	for (size_t depth = 0; depth < frames.count; depth++)
		has_own |= !place_at(profile, &frames, depth)->in_framework;
	for (size_t depth = 0, lines = 0; depth < frames.count; lines++) {
		size_t run = most && has_own ? count_foldable(profile, &frames, depth) : 0;
		if (most && lines >= most && depth + 1 < frames.count) {
			answer_line(answer, STYLE_FAINT, "  ... %zu more frames (--top 0 shows all)",
				    frames.count - depth);
			return;
		}
		if (run >= FEWEST_FOLDED) {
			answer_line(answer, STYLE_FAINT, "  [%zu frames of the framework]", run);
			depth += run;
			continue;
		}
		const struct frame *place = place_at(profile, &frames, depth++);
		answer_line(answer, place->in_framework && has_own ? STYLE_FAINT : STYLE_PLAIN, "  %s",
			    frame_as_text(answer, place));
	}
}

json_t *stack_as_json(const struct profile *profile, uint32_t stack)
{
	json_t *frames = json_array();
	for (; stack != STACK_NONE; stack = profile->stacks.items[stack].caller) {
		const struct frame *place = &profile_innermost(profile, stack)->place;
		json_array_append_new(frames,
				      json_pack("{so so so so}", "function", json_text(place->function), "assembly",
						json_text(place->assembly), "file", json_text(place->file), "line",
						place->file ? json_integer(place->line) : json_null()));
	}
	return frames;
}
