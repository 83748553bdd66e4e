// The questions on small heaps, whose whole answers can be written down.
#include "answers.h"
#include "query/diff.h"
#include "query/dominators.h"
#include "query/heap.h"
#include "query/object.h"
#include "query/objects.h"
#include "query/refs.h"
#include "synthetic.h"

/** Deinitialises @answer. */
static void assert_answer_has(struct answer *answer, enum answer_format format, const char *expected)
{
	AUTO(drop_memory) char *text = rendered(answer, format);
	answer_deinit(answer);
	assert_text_has(text, expected);
}

/**
 * A static list of employees (40 bytes), each with a name (32) of two strings and a string of its own (24 each). All
 * refer to one office (24). One more employee is dead, and refers to the first one's name. Node 0 is the office.
 */
static struct snapshot *workforce(uint32_t count)
{
	struct synthetic *heap = synthetic_create();
	uint32_t employee_type = synthetic_class(heap, "Employee", "Name Badge Office");
	uint32_t name_type = synthetic_class(heap, "PersonName", "First Last");
	uint32_t office = synthetic_new(heap, synthetic_class(heap, "Office", "#Code"));
	synthetic_set(heap, office, "Code", -4711);
	uint32_t array = synthetic_new_array(heap, synthetic_array_type(heap, "Employee[]", NULL), 10);
	uint32_t dead = synthetic_new(heap, employee_type);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t employee = synthetic_new(heap, employee_type), name = synthetic_new(heap, name_type);
		synthetic_link_element(heap, array, i, "", employee);
		synthetic_link(heap, employee, "Name", name);
		synthetic_link(heap, employee, "Badge", synthetic_new_string(heap, "b"));
		synthetic_link(heap, employee, "Office", office);
		synthetic_link(heap, name, "First", synthetic_new_string(heap, "f"));
		synthetic_link(heap, name, "Last", synthetic_new_string(heap, "l"));
		if (!i)
			synthetic_link(heap, dead, "Name", name);
	}
	synthetic_root(heap, ROOT_STATIC, "static Firm.Staff", array);
	return synthetic_finish(heap);
}

#define SUBJECT(of) (&(struct subject){ .snapshot = (of), .source = "my file" })

static void heap_lists_groups(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = workforce(4);
	struct answer answer = { 0 };
	assert_ok(query_heap(SUBJECT(snapshot), &(struct heap_question){ .top = 3 }, &answer));
	assert_answer_has(&answer, ANSWER_TEXT,
			  "704 B in 22 live objects. Another 40 B is dead but not yet collected (--dead).\n"
			  "\n"
			  "Count   Size  Retained  Name\n"
			  "   12  288 B     288 B  System.String\n"
			  "    4  160 B     576 B  Employee\n"
			  "    4  128 B     320 B  PersonName\n"
			  "... and 2 more (--top 0 shows all)\n"
			  "\n"
			  "Next: heapwhy paths 'my file' --type System.String\n");
	assert_ok(query_heap(SUBJECT(snapshot), &(struct heap_question){ .by = GROUP_BY_DOMINATOR, .type = "String" },
			     &answer));
	assert_answer_has(&answer, ANSWER_CSV, "name,count,bytes,retained\nPersonName,8,192,192\nEmployee,4,96,96\n");
}

static void diff_keeps_a_great_fall_in_its_top_rows(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *first = workforce(6), *second = workforce(0);
	AUTO(diff_side_deinit) struct diff_side before = { 0 }, after = { 0 };
	struct diff_question question = { .top = 2 };
	struct answer answer = { 0 };
	assert_ok(diff_side_init(&before, SUBJECT(first), &question, &answer));
	assert_ok(diff_side_init(&after, SUBJECT(second), &question, &answer));
	assert_ok(query_diff(&before, &after, SUBJECT(second), "old", &question, &answer));
	assert_answer_has(&answer, ANSWER_CSV, "bytes\nEmployee,-6,-240,0,0\nSystem.String,-18,-432,0,0\n");
}

static void refs_follow_references_both_ways(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *before = workforce(4), *snapshot = workforce(6);
	struct answer answer = { 0 };
	assert_ok(query_refs(SUBJECT(snapshot), NULL, &(struct refs_question){ .type = "Employee" }, &answer));
	assert_answer_has(&answer, ANSWER_TEXT,
			  "    6  240 B       888 B  Employee\n"
			  "    6  192 B       480 B    Name: PersonName\n"
			  "   12  288 B       288 B      First, Last: System.String\n"
			  "    6  144 B       144 B    Badge: System.String\n"
			  "    1   24 B        24 B    Office: Office\n");
	struct refs_question question = { .type = "String", .incoming = true };
	assert_ok(query_refs(SUBJECT(snapshot), SUBJECT(before), &question, &answer));
	assert_answer_has(&answer, ANSWER_TEXT,
			  "   +6  +144 B      +144 B  System.String\n"
			  "   +2   +64 B       +96 B    PersonName.First, Last\n"
			  "   +2   +80 B       +96 B      Employee.Name\n"
			  "   +2   +80 B       +48 B    Employee.Badge\n"
			  "    0     0 B       +48 B      Employee[]\n"
			  "    0     0 B       +48 B        static Firm.Staff\n");
}

static void refs_measure_more_rows_than_one_search_takes(void **state)
{
	(void)state;
	enum {
		LENGTH = 150,
		SIZE = 24
	};
	struct synthetic *heap = synthetic_create();
	for (uint32_t i = 0; i < LENGTH; i++) {
		AUTO(drop_memory) char *name = xasprintf("%03u", i);
		synthetic_new(heap, synthetic_class(heap, name, "Next"));
		if (i)
			synthetic_link(heap, i - 1, "Next", i);
	}
	synthetic_root(heap, ROOT_STATIC, "static Chain.First", 0);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	AUTO(answer_deinit) struct answer answer = { 0 };
	assert_ok(query_refs(SUBJECT(snapshot), NULL, &(struct refs_question){ 0 }, &answer));
	AUTO(drop_memory) char *text = rendered(&answer, ANSWER_JSON);
	json_t *json = json_loads(text, 0, NULL), *row = NULL;
	assert_int_equal(json_array_size(json_object_get(json, "rows")), 2 * LENGTH - 1);
	size_t index = 0;
	json_array_foreach(json_object_get(json, "rows"), index, row)
	{
		long place = strtol(json_string_value(json_object_get(row, "name")), NULL, 10);
		assert_int_equal(json_integer_value(json_object_get(row, "referenced")), (LENGTH - place) * SIZE);
	}
	json_decref(json);
}

static void objects_come_by_retained_size(void **state)
{
	(void)state;
	uint64_t random = 1;
	struct synthetic *heap = synthetic_create();
	for (uint32_t i = 0; i < 200; i++)
		synthetic_root(heap, ROOT_HANDLE, "strong handle",
			       synthetic_new_bytes(heap, 24 + 8 * random_below(&random, 90)));
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	AUTO(answer_deinit) struct answer answer = { 0 };
	assert_ok(query_objects(SUBJECT(snapshot), &(struct objects_question){ .type = "*" }, &answer));
	AUTO(drop_memory) char *all = rendered(&answer, ANSWER_CSV);
	answer_deinit(&answer);
	assert_ok(query_objects(SUBJECT(snapshot), &(struct objects_question){ .type = "*", .top = 33 }, &answer));
	AUTO(drop_memory) char *some = rendered(&answer, ANSWER_CSV);
	assert_memory_equal(all, some, strlen(some));

	long previous = 1000, rows = 0;
	for (const char *row = strstr(all, "[],"); row; row = strstr(row + 1, "[],"), rows++) {
		long size = strtol(row + strlen("[],"), NULL, 10);
		assert_in_range(size, 24, previous);
		previous = size;
	}
	assert_int_equal(rows, 200);
}

static void assert_object_has(const struct snapshot *snapshot, uint32_t node, struct object_question question,
			      const char *expected)
{
	struct answer answer = { 0 };
	question.address = graph_address(&snapshot->graph, node);
	assert_ok(query_object(SUBJECT(snapshot), &question, &answer));
	assert_answer_has(&answer, ANSWER_TEXT, expected);
}

static void object_shows_values_only_when_asked(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = workforce(2);
	assert_object_has(snapshot, 0, (struct object_question){ 0 }, "Code   (System.Int64)\nValues may be secrets.");
	assert_object_has(snapshot, 0, (struct object_question){ .show_values = true }, "Code   -4711\n\n");
	assert_object_has(snapshot, 4, (struct object_question){ .show_values = true },
			  "PersonName at 0x7f00000010d0: 32 B in gen2.\n"
			  "It retains 80 B in 3 objects.\n"
			  "Every path to it goes through the Employee at 0x7f00000010a8.\n"
			  "\n"
			  "Field  Value\n"
			  "First  0x7f0000001108 System.String \"f\"\n"
			  "Last   0x7f0000001120 System.String \"l\"\n"
			  "\n"
			  "       Address  Referred to by\n"
			  "0x7f00000010a8  Employee.Name\n"
			  "\n"
			  "Held by static Firm.Staff:\n"
			  "       Address  Type and field\n"
			  "0x7f0000001018  Employee[] [0]\n"
			  "0x7f00000010a8  Employee.Name\n"
			  "0x7f00000010d0  PersonName\n");
	assert_object_has(snapshot, 2, (struct object_question){ 0 }, "It is dead");
}

static void a_long_path_keeps_its_ends(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	const uint32_t types[] = { synthetic_class(heap, "Even", "Next"), synthetic_class(heap, "Odd", "Next") };
	for (uint32_t i = 0; i < 100; i++) {
		synthetic_new(heap, types[i >= 10 && i % 2]);
		if (i)
			synthetic_link(heap, i - 1, "Next", i);
	}
	synthetic_root(heap, ROOT_STATIC, "static Chain.First", 0);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	assert_object_has(snapshot, 99, (struct object_question){ .top = 4 },
			  "0x7f0000001000  Even.Next (11 in a row)\n"
			  "0x7f0000001108  Odd.Next\n"
			  "                ... 86 more (--top 0 shows all)\n"
			  "0x7f0000001930  Even.Next\n"
			  "0x7f0000001948  Odd\n");
}

static void refs_of_a_sample_count_what_was_left_out(void **state)
{
	(void)state;
	struct synthetic *heap = synthetic_create();
	uint32_t type = synthetic_class(heap, "Sampled", "Next"), held = synthetic_new_bytes(heap, 24);
	uint32_t holder = synthetic_new(heap, type);
	synthetic_link(heap, holder, "Next", held);
	synthetic_root(heap, ROOT_STATIC, "static Sample.First", holder);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	snapshot->estimated = true;
	snapshot->types.items[type].flags |= TYPE_BARE;
	snapshot->types.items[type].weight = 1000;
	snapshot->types.items[type].component_size = 8;
	snapshot->graph.length[holder] = 3;
	struct answer answer = { 0 };
	assert_ok(query_refs(SUBJECT(snapshot), NULL, &(struct refs_question){ .type = "Sampled" }, &answer));
	assert_answer_has(&answer, ANSWER_CSV, "0,type,Sampled,,1000,24000,24024,0\n1,type,System.Byte[],,1,24,24,0\n");
}

static void dominators_are_merged_by_type(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = workforce(4);
	struct answer answer = { 0 };
	assert_ok(query_dominators(SUBJECT(snapshot), &(struct dominators_question){ .depth = 9 }, &answer));
	assert_answer_has(&answer, ANSWER_CSV,
			  "0,1,type,Employee[],static Firm.Staff,1,104,704,1,0x7f0000001018\n"
			  "1,2,type,Employee,,4,160,576,1,\n"
			  "2,3,type,PersonName,,4,128,320,1,\n"
			  "3,4,type,System.String,,8,192,192,0,\n"
			  "2,5,type,System.String,,4,96,96,0,\n"
			  "1,6,type,Office,,1,24,24,0,0x7f0000001000\n");
	assert_ok(query_dominators(SUBJECT(snapshot), &(struct dominators_question){ 2, 1, .top = 1 }, &answer));
	assert_answer_has(&answer, ANSWER_CSV,
			  "address\n0,3,type,PersonName,,4,128,320,1,\n0,,rest,(1 more),,4,96,96,0,\n");
	assert_ok(query_dominators(SUBJECT(snapshot), &(struct dominators_question){ .type = "Office" }, &answer));
	assert_answer_has(&answer, ANSWER_CSV, "Firm.Staff,0,0,24,1,\n1,6,type,Office,,1,24,24,0,0x7f0000001000\n");
	assert_true(
		error_discard(query_dominators(SUBJECT(snapshot), &(struct dominators_question){ .at = 7 }, &answer)));
}

static void a_chain_of_dominators_takes_few_rows(void **state)
{
	(void)state;
	static const char *const cases[][3] = {
		{ "Link", "Link", "First,1000,24000,24000,0,\n" },
		{ "Even", "Odd", "First,500,12000,24000,1,\n1,2,type,Odd,,500,12000,12000,0,\n" },
		{ "System.Even", "System.Odd",
		  "\n2,3,type,System.Even,,499,11976,23952,1,\n3,4,type,System.Odd,,499,11976,11976,0,\n" },
	};
	for (size_t k = 0; k < ARRAY_LENGTH(cases); k++) {
		struct synthetic *heap = synthetic_create();
		const uint32_t types[] = { synthetic_class(heap, cases[k][0], "Next"),
					   synthetic_class(heap, cases[k][1], "Next") };
		for (uint32_t i = 0; i < 1000; i++) {
			synthetic_new(heap, types[i % 2]);
			if (i)
				synthetic_link(heap, i - 1, "Next", i);
		}
		synthetic_root(heap, ROOT_STATIC, "static Chain.First", 0);
		AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
		struct answer answer = { 0 };
		assert_ok(query_dominators(SUBJECT(snapshot), &(struct dominators_question){ .depth = 9 }, &answer));
		assert_answer_has(&answer, ANSWER_CSV, cases[k][2]);
	}
}

#define WITHIN(by, name) ((struct subset){ .within = { &(struct within){ by, name }, 1, 1 } })

static void a_row_opens_into_its_objects(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = workforce(4);
	struct answer answer = { 0 };
	struct heap_question owned = { .subset = WITHIN(GROUP_BY_DOMINATOR, "Employee") };
	assert_ok(query_heap(SUBJECT(snapshot), &owned, &answer));
	assert_answer_has(&answer, ANSWER_CSV, "retained\nPersonName,4,128,320\nSystem.String,4,96,96\n");
	struct heap_question no_glob = { .subset = WITHIN(GROUP_BY_TYPE, "Employee*") };
	assert_ok(query_heap(SUBJECT(snapshot), &no_glob, &answer));
	assert_answer_has(&answer, ANSWER_JSON, "\"rows\": []");

	struct objects_question page = { .top = 1, .skip = 2, .subset = WITHIN(GROUP_BY_TYPE, "Employee") };
	assert_ok(query_objects(SUBJECT(snapshot), &page, &answer));
	assert_answer_has(&answer, ANSWER_CSV, "root\n0x7f00000011c8,Employee,40,144,");
	page.skip = UINT64_MAX;
	assert_ok(query_objects(SUBJECT(snapshot), &page, &answer));
	assert_answer_has(&answer, ANSWER_JSON, "\"rows\": []");
}

static void an_empty_heap_has_answers(void **state)
{
	(void)state;
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(synthetic_create());
	struct answer answer = { 0 };
	for (enum group_by by = 0; by < GROUP_BY_COUNT; by++) {
		assert_ok(query_heap(SUBJECT(snapshot), &(struct heap_question){ .by = by }, &answer));
		assert_answer_has(&answer, ANSWER_JSON, "\"rows\": []");
	}
	assert_ok(query_refs(SUBJECT(snapshot), NULL, &(struct refs_question){ .incoming = true }, &answer));
	assert_answer_has(&answer, ANSWER_JSON, "\"rows\": []");
	assert_true(error_discard(query_object(SUBJECT(snapshot), &(struct object_question){ 0 }, &answer)));
	assert_true(
		error_discard(query_objects(SUBJECT(snapshot), &(struct objects_question){ .type = "*" }, &answer)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(heap_lists_groups),
		cmocka_unit_test(refs_of_a_sample_count_what_was_left_out),
		cmocka_unit_test(dominators_are_merged_by_type),
		cmocka_unit_test(a_chain_of_dominators_takes_few_rows),
		cmocka_unit_test(a_row_opens_into_its_objects),
		cmocka_unit_test(diff_keeps_a_great_fall_in_its_top_rows),
		cmocka_unit_test(refs_follow_references_both_ways),
		cmocka_unit_test(refs_measure_more_rows_than_one_search_takes),
		cmocka_unit_test(objects_come_by_retained_size),
		cmocka_unit_test(object_shows_values_only_when_asked),
		cmocka_unit_test(a_long_path_keeps_its_ends),
		cmocka_unit_test(an_empty_heap_has_answers),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
