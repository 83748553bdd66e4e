#include "query/fate_text.h"

json_t *json_out_of_memory(const struct fate *fate)
{
	if (!fate_is_out_of_memory(fate))
		return json_null();
	return json_pack("{ss sb so so so so}", "kind", fate_kind_name(fate->kind), "certain", !*fate->doubt, "doubt",
			 json_text(*fate->doubt ? fate->doubt : NULL), "seconds", json_nanoseconds(fate->time), "time",
			 json_nanoseconds(fate->wall_time), "limit",
			 fate->limit ? json_integer((json_int_t)fate->limit) : json_null());
}

void answer_tell_out_of_memory(struct answer *answer, const struct fate *fate)
{
	answer_set(answer, "out_of_memory", json_out_of_memory(fate));
	if (!fate_is_out_of_memory(fate))
		return;
	AUTO(drop_memory) char *phrase = fate_describe(fate);
	answer_line(answer, STYLE_BAD, "The process %s%s%s.", phrase, *fate->doubt ? ": " : "", fate->doubt);
}
