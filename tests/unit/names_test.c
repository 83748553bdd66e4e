#include "symbols/names.h"

#include "synthetic.h"

#define CORE ", System.Private.CoreLib]"

static void assert_type(const char *runtime_name, const char *expected)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	names_append_type(&text, runtime_name);
	assert_string_equal(buffer_text(&text), expected);
}

static void assert_method(const char *type, const char *rest, const char *expected)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(drop_memory) char *full = xasprintf("%s.%s", type, rest);
	names_append_method(&text, type, full);
	assert_string_equal(buffer_text(&text), expected);
}

static void assert_field(const char *name, const char *expected)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	names_append_field(&text, name);
	assert_string_equal(buffer_text(&text), expected);
}

static void types_read_as_in_c_sharp(void **state)
{
	(void)state;
	assert_type("System.Byte[]", "System.Byte[]");
	assert_type("List`1[[Shop.Order, Shop]]", "List<Shop.Order>");
	assert_type("Dictionary`2+Entry[[System.Int32" CORE ",[Shop.Order, Shop]][]",
		    "Dictionary<System.Int32, Shop.Order>+Entry[]");
	assert_type("Outer`1+Inner`1[[A, X],[List`1[[B[], X]], X]]", "Outer<A>+Inner<List<B[]>>");
	assert_type("Dictionary`2", "Dictionary<,>");
	assert_type("System.Int32[,][]", "System.Int32[][,]");
	assert_type("System.Byte*[]", "System.Byte*[]");
	assert_type("A+<I<K\\,V>-Next>d__3", "A+<I<K,V>-Next>d__3");
	assert_type("<>f__AnonymousType0`1[[A, X]]", "<>f__AnonymousType0<A>");
}

static void a_name_that_cannot_be_parsed_is_kept(void **state)
{
	(void)state;
	static const char *const names[] = { "", "List`1[[A, X]", "List`1[[", "A]", "A,B", "List`1[[A, X],B]", "A\\" };
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		assert_type(names[i], names[i]);

	AUTO(buffer_deinit) struct buffer deep = { 0 };
	for (int i = 0; i < 100000; i++)
		buffer_append_text(&deep, "A`1[[");
	assert_type(buffer_text(&deep), buffer_text(&deep));
}

static void methods_have_their_source_names(void **state)
{
	(void)state;
	assert_method("Shop.Cart", "Add(Shop.Item, Int32)", "Shop.Cart.Add");
	assert_method("Shop.Cart", ".ctor()", "Shop.Cart..ctor");
	assert_method("Shop.Cart", "Find[[System.Int32" CORE "](Int32)", "Shop.Cart.Find");
	assert_method("Shop.Cart+<Pay>d__3", "MoveNext()", "Shop.Cart.Pay");
	assert_method("Shop.Cart+<Pay>d__3`1[[A, X]]", "MoveNext()", "Shop.Cart.Pay");
	assert_method("Shop.Cart+<>c", "<Pay>b__3_0()", "Shop.Cart.Pay");
	assert_method("Shop.Cart+<>c__DisplayClass3_0+<<Pay>b__0>d", "MoveNext()", "Shop.Cart.Pay");
	assert_method("Shop.Cart", "IList<System.Byte[]>.Add(Byte[])", "Shop.Cart.IList<System.Byte[]>.Add");
	assert_method("Program", "<Main>$(System.String[])", "Program.Main");
	assert_method("Program", "<<Main>$>g__Helper|0_0()", "Program.Helper");
	assert_method("Interop+Sys", "<Receive>g____PInvoke|92_0(IntPtr)", "Interop+Sys.Receive");
	assert_method("Box`1[[Shop.Cart+<Pay>d__3, Shop]]", "Run()", "Box<Shop.Cart+<Pay>d__3>.Run");
}

static void fields_have_their_source_names(void **state)
{
	(void)state;
	assert_field("_items", "_items");
	assert_field("<Name>k__BackingField", "Name");
	assert_field("<order>5__2", "order");
	assert_field("<logger>P", "logger");
	assert_field("<>4__this", "this");
	assert_field("<>t__builder", "<>t__builder");
	assert_field("<broken", "<broken");
}

static void any_text_gives_some_name(void **state)
{
	(void)state;
	static const char letters[] = "[[]],,`12+<<>>\\*&.(|gd_ A";
	uint64_t seed = 1;
	for (int round = 0; round < 20000; round++) {
		size_t length = 1 + random_below(&seed, 24);
		AUTO(drop_memory) char *name = xcalloc(length + 1, 1);
		for (size_t i = 0; i < length; i++)
			name[i] = letters[random_below(&seed, sizeof(letters) - 1)];
		AUTO(buffer_deinit) struct buffer text = { 0 };
		AUTO(drop_memory) char *method = xasprintf("%s.%s", name, name);
		names_append_type(&text, name);
		assert_int_not_equal(text.size, 0);
		names_append_method(&text, name, method);
		names_append_field(&text, name);
		assert_int_equal(strlen(buffer_text(&text)), text.size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(types_read_as_in_c_sharp),
		cmocka_unit_test(a_name_that_cannot_be_parsed_is_kept),
		cmocka_unit_test(methods_have_their_source_names),
		cmocka_unit_test(fields_have_their_source_names),
		cmocka_unit_test(any_text_gives_some_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
