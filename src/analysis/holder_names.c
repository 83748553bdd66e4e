#include "analysis/holder_names.h"

#include "analysis/type_name.h"

#define LONGEST_CHAIN 3

static bool is_collectible_static(const struct holder_tree *tree, uint32_t holder)
{
	return starts_with(holder_field_of(tree, holder), "static ");
}

uint32_t holder_find_users_field(const struct holder_tree *tree, uint32_t holder)
{
	for (; !holder_is_root(tree, holder); holder = tree->holders[holder].parent) {
		uint32_t owner = tree->holders[holder].parent;
		if (holder_is_root(tree, owner))
			return tree->holders[owner].in_users ? holder : HOLDER_NONE;
		if (is_collectible_static(tree, holder) ||
		    (holder_type_of(tree, owner)->rank == RANK_USER && !tree->holders[holder].inside))
			return holder;
	}
	return HOLDER_NONE;
}

bool holder_is_users(const struct holder_tree *tree, uint32_t holder)
{
	return holder_find_users_field(tree, holder) != HOLDER_NONE;
}

/** The nearest holder at or above @holder that a root, or a field that is no collection's, leads to. */
static uint32_t find_named_field(const struct holder_tree *tree, uint32_t holder)
{
	for (;; holder = tree->holders[holder].parent) {
		uint32_t owner = tree->holders[holder].parent;
		if (holder_is_root(tree, owner) || holder_type_of(tree, owner)->rank != RANK_COLLECTION)
			return holder;
	}
}

/** A field that has no name is told by the type that it leads to. */
static void append_unnamed_field(const struct holder_tree *tree, uint32_t holder, struct buffer *text)
{
	buffer_append_text(text, " -> ");
	type_name_append_short(text, holder_type_of(tree, holder)->name);
}

void holder_append_field(const struct holder_tree *tree, uint32_t owner, const char *field, struct buffer *text)
{
	const char *type = holder_type_of(tree, owner)->name;
	if (known_describe_variable(type, field, text))
		return;
	// The compiler's own fields of a closure have brackets in their names.
	int closure_owner = (int)known_closure_owner_length(type);
	if (closure_owner && !strpbrk(field, "<(") && strcmp(field, "this") != 0) {
		buffer_printf(text, "captured variable %s in %.*s", field, closure_owner, type);
		return;
	}
	AUTO(buffer_deinit) struct buffer method = { 0 };
	if (known_describe_call(type, &method))
		buffer_printf(text, "(call of %s)", buffer_text(&method));
	else
		buffer_append_text(text, type);
	buffer_printf(text, "%s%s", *field == '(' ? " " : ".", field);
}

static void append_first_field(const struct holder_tree *tree, uint32_t holder, struct buffer *text)
{
	uint32_t owner = tree->holders[holder].parent;
	const char *field = holder_field_of(tree, holder);
	if (holder_is_root(tree, owner))
		buffer_append_text(text, holder_field_of(tree, owner));
	else if (is_collectible_static(tree, holder))
		buffer_append_text(text, field);
	else if (!*field)
		buffer_append_text(text, holder_type_of(tree, owner)->name);
	else
		holder_append_field(tree, owner, field, text);
	if (!*field && !holder_is_root(tree, owner))
		append_unnamed_field(tree, holder, text);
}

/** Appends the field that leads to @first, and those from there to @holder. */
static void append_fields(const struct holder_tree *tree, uint32_t first, uint32_t holder, struct buffer *text)
{
	append_first_field(tree, first, text);
	AUTO(u32_vec_deinit) struct u32_vec rest = { 0 };
	for (; holder != first; holder = tree->holders[holder].parent)
		if (!tree->holders[holder].inside)
			u32_vec_push(&rest, holder);
	while (rest.count) {
		holder = rest.items[--rest.count];
		if (holder_is_element(tree, holder))
			buffer_append_text(text, "[]");
		else if (!*holder_field_of(tree, holder))
			append_unnamed_field(tree, holder, text);
		else
			buffer_printf(text, ".%s", holder_field_of(tree, holder));
	}
}

/** Whether the fields from @first to @holder read well as one expression. */
static bool is_short_chain(const struct holder_tree *tree, uint32_t first, uint32_t holder)
{
	uint32_t owner = tree->holders[first].parent;
	bool has_name = !holder_is_root(tree, owner) || tree->holders[owner].root_kind <= ROOT_THREAD_STATIC;
	return has_name && tree->holders[holder].depth - tree->holders[first].depth <= LONGEST_CHAIN;
}

void holder_append_name(const struct holder_tree *tree, uint32_t holder, struct buffer *text)
{
	if (holder_is_root(tree, holder)) {
		buffer_append_text(text, holder_field_of(tree, holder));
		return;
	}
	uint32_t users = holder_find_users_field(tree, holder), nearest = find_named_field(tree, holder);
	if (users != HOLDER_NONE && (users >= nearest || is_short_chain(tree, users, holder))) {
		append_fields(tree, users, holder, text);
		return;
	}
	append_fields(tree, nearest, holder, text);
	if (users != HOLDER_NONE) {
		buffer_append_text(text, " (under ");
		append_first_field(tree, users, text);
		buffer_append_text(text, ")");
	}
}
