#include "analysis/own_code.h"

#include "model/known_waits.h"

/** Such as <untracked>, [heap], or a library for the memory of its own image. */
static bool stands_for_no_code(const struct frame *frame)
{
	return !*frame->assembly && (frame->in_framework || strchr("<[", *frame->function));
}

/** A trace spells the class of dynamic methods in lower case. */
static bool is_emitted(const struct frame *frame)
{
	static const char *const prefixes[] = { "dynamicClass.", "Microsoft.Xml.Serialization.GeneratedAssembly." };
	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (starts_with(frame->function, prefixes[i]))
			return true;
	return false;
}

static bool is_own(const struct frame *frame)
{
	return known_frame_is_users(frame) && !stands_for_no_code(frame) && !is_emitted(frame);
}

const char *frame_code_name(const struct frame *frame)
{
	if (stands_for_no_code(frame))
		return "none";
	// The name of a managed method has its type before a dot.
	if (frame_is_in_library(frame) || !strchr(frame->function, '.'))
		return is_own(frame) ? "own-native" : "native";
	return is_own(frame) ? "own" : "framework";
}

/** Each is STACK_NONE where the stack has no own frame. */
static void copy_own_frames(const struct profile *profile, struct profile *own, uint32_t *images)
{
	AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
	VEC_FOR_EACH (frame, &profile->frames)
		u32_vec_push(&frames, is_own(&frame->place) ? profile_add_frame(own, &frame->place, frame->parameters)
							    : STACK_NONE);
	for (size_t i = 0; frames.count && i < profile->stacks.count; i++) {
		const struct profile_stack *stack = &profile->stacks.items[i];
		uint32_t caller = stack->caller == STACK_NONE ? STACK_NONE : images[stack->caller];
		uint32_t frame = frames.items[stack->frame];
		images[i] = frame == STACK_NONE ? caller : profile_add_stack(own, caller, frame);
	}
}

struct profile *profile_of_own_code(const struct profile *profile, uint32_t **images)
{
	static const struct frame rest = { .function = FRAME_NO_OWN_CODE, .assembly = "", .in_framework = true };
	struct profile *own = profile_create(profile->costs, profile->cost_count);
	*images = xcalloc(profile->stacks.count + 1, sizeof(**images));
	copy_own_frames(profile, own, *images);
	uint32_t rest_stack = profile_add_stack(own, STACK_NONE, profile_add_frame(own, &rest, ""));
	for (uint32_t i = 0; i < profile->stacks.count; i++) {
		if ((*images)[i] != STACK_NONE)
			continue;
		const struct frame *place = &profile_innermost(profile, i)->place;
		bool stays = profile->stacks.items[i].caller == STACK_NONE && stands_for_no_code(place);
		(*images)[i] =
			stays ? profile_add_stack(own, STACK_NONE, profile_add_frame(own, place, "")) : rest_stack;
	}
	return own;
}
