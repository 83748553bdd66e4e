#include "formats/stacks_table.h"

#include "formats/table_members.h"

void stacks_table_append(struct record_writer *writer, const struct profile *profile, struct stacks_position *position)
{
	struct buffer *bytes = &writer->bytes;
	buffer_append_varint(bytes, profile->frames.count - position->frames);
	for (; position->frames < profile->frames.count; position->frames++) {
		const struct profile_frame *frame = &profile->frames.items[position->frames];
		append_frame(bytes, &frame->place);
		append_string(bytes, frame->parameters);
		record_drain(writer);
	}
	buffer_append_varint(bytes, profile->stacks.count - position->stacks);
	for (; position->stacks < profile->stacks.count; position->stacks++) {
		const struct profile_stack *stack = &profile->stacks.items[position->stacks];
		buffer_append_varint(bytes, stack->caller == STACK_NONE ? 0 : position->stacks - stack->caller);
		buffer_append_varint(bytes, stack->frame);
		record_drain(writer);
	}
}

uint32_t read_renumbered(struct reader *r, const struct u32_vec *numbers)
{
	uint32_t number = read_below(r, numbers->count);
	return r->failed ? 0 : numbers->items[number];
}

void stacks_table_read(struct reader *r, struct profile *profile, struct stacks_numbering *numbering)
{
	struct u32_vec *stacks = &numbering->stacks;
	for (size_t left = read_count(r); left && !r->failed; left--) {
		struct frame place = read_frame(r, &profile->strings);
		u32_vec_push(&numbering->frames, profile_add_frame(profile, &place, reader_c_string(r)));
	}
	for (size_t left = read_count(r); left; left--) {
		uint32_t back = read_below(r, stacks->count + 1);
		uint32_t frame = read_renumbered(r, &numbering->frames);
		if (r->failed)
			return;
		uint32_t caller = back ? stacks->items[stacks->count - back] : STACK_NONE;
		u32_vec_push(stacks, profile_add_stack(profile, caller, frame));
	}
}

void stacks_numbering_deinit(struct stacks_numbering *numbering)
{
	u32_vec_deinit(&numbering->frames);
	u32_vec_deinit(&numbering->stacks);
}
