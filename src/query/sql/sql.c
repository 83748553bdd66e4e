#include "query/sql/sql.h"

#include <ctype.h>
#include <strings.h>

#include "base/budget_guard.h"
#include "query/sql/result.h"
#include "query/sql/storage.h"
#include "query/sql/table.h"

#define STEPS_BETWEEN_LOOKS 100000

static const struct sql_table *const tables[] = {
	&sql_objects, &sql_types,  &sql_refs,   &sql_roots,    &sql_strings,
	&sql_fields,  &sql_stacks, &sql_frames, &sql_timeline, &sql_gcs,
};

static void drop_database(sqlite3 **database)
{
	sqlite3_close(*database);
}

static void drop_statement(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

static bool is_among(const char *name, const char *const *names)
{
	while (*names && strcasecmp(name, *names) != 0)
		names++;
	return *names;
}

static int authorise(void *context, int action, const char *first, const char *second, const char *schema,
		     const char *view)
{
	static const char *const pragmas[] = { "table_info", "table_xinfo", "table_list", "function_list", NULL };
	static const char *const unsafe_functions[] = { "load_extension", "fts3_tokenizer", NULL };
	(void)context, (void)schema, (void)view;
	switch (action) {
	case SQLITE_SELECT:
	case SQLITE_READ:
	case SQLITE_RECURSIVE:
		return SQLITE_OK;
	case SQLITE_FUNCTION:
		return is_among(second, unsafe_functions) ? SQLITE_DENY : SQLITE_OK;
	case SQLITE_PRAGMA:
		return is_among(first, pragmas) ? SQLITE_OK : SQLITE_DENY;
	case SQLITE_UPDATE: // SQLite asks this when it first meets json_each() and the like, and then writes nothing
		return strcmp(first, "sqlite_master") == 0 ? SQLITE_OK : SQLITE_DENY;
	default:
		return SQLITE_DENY;
	}
}

/** A query need never end. */
static int is_given_up(void *context)
{
	struct sql_data *data = context;
	if (!data->failure)
		data->failure = budget_guard_check(budget_guard_current());
	return data->failure != NULL;
}

static struct error *open_database(struct sql_data *data, sqlite3 **ret)
{
	TRY(sql_storage_open(ret));
	sqlite3_progress_handler(*ret, STEPS_BETWEEN_LOOKS, is_given_up, data);
	int status = sql_address_register(*ret);
	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
		status = status ?: sql_table_create(*ret, tables[i], data);
	status = status ?: sqlite3_exec(*ret, "PRAGMA query_only = ON", NULL, NULL, NULL);
	// Otherwise a misspelt column in double quotes is taken for a string.
	status = status ?: sqlite3_db_config(*ret, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
	status = status ?: sqlite3_set_authorizer(*ret, authorise, NULL);
	return status == SQLITE_OK ? NULL : error_unsupported("starting SQLite: %s", sqlite3_errmsg(*ret));
}

static bool is_in_word(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

static bool mentions(const char *query, const char *word)
{
	for (const char *at = query; (at = strcasestr(at, word)); at++)
		if ((at == query || !is_in_word(at[-1])) && !is_in_word(at[strlen(word)]))
			return true;
	return false;
}

static void list_columns(struct buffer *hint, const char *query)
{
	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
		if (!mentions(query, tables[i]->name))
			continue;
		buffer_printf(hint, "%sThe columns of %s: ", hint->size ? " " : "", tables[i]->name);
		for (size_t column = 0; column < tables[i]->column_count; column++)
			buffer_printf(hint, "%s%s", column ? ", " : "", tables[i]->columns[column].name);
		buffer_append_u8(hint, '.');
	}
}

static struct error *wrong_query(const char *message, const char *query)
{
	AUTO(buffer_deinit) struct buffer hint = { 0 };
	if (!strstr(message, "no such table"))
		list_columns(&hint, query);
	if (!hint.size) {
		for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
			buffer_printf(&hint, "%s%s", i ? ", " : "The tables: ", tables[i]->name);
		buffer_append_u8(&hint, '.');
	}
	if (strstr(message, "no such column") && strchr(query, '"'))
		buffer_append_text(&hint, " Text goes in single quotes.");
	return error_hint(error_usage("%s", message), "%s", buffer_text(&hint));
}

static struct error *refuse_change(const char *why)
{
	return error_hint(error_usage("%s: a query can only read", why),
			  "Use SELECT. WITH names a result, and -o with --csv saves one.");
}

static struct error *explain_failure(sqlite3 *database, struct sql_data *data, const char *query)
{
	struct error *of_storage = sql_storage_take_failure();
	if (of_storage)
		return of_storage;
	if (data->failure)
		return TAKE(data->failure);
	const char *message = sqlite3_errmsg(database);
	if (sqlite3_errcode(database) == SQLITE_NOMEM)
		return error_hint(error_create(ERROR_NOMEM, "the query needs more memory than is left"),
				  "Build shorter values, or run it on a snapshot file where there is more memory.");
	if (sqlite3_errcode(database) == SQLITE_AUTH || strstr(message, "not authorized") ||
	    strstr(message, "may not be"))
		return refuse_change(message);
	return wrong_query(message, query);
}

static struct error *compile(sqlite3 *database, struct sql_data *data, const char *query, sqlite3_stmt **ret)
{
	const char *rest = NULL;
	AUTO(drop_statement) sqlite3_stmt *second = NULL;
	if (sqlite3_prepare_v2(database, query, -1, ret, &rest) != SQLITE_OK ||
	    sqlite3_prepare_v2(database, rest, -1, &second, NULL) != SQLITE_OK)
		return explain_failure(database, data, query);
	if (!*ret)
		return wrong_query("the query is empty", "");
	if (second)
		return error_hint(error_usage("there is more than one query"), "Run each by itself.");
	// VACUUM never asks the authoriser.
	if (!sqlite3_stmt_readonly(*ret) || !sqlite3_column_count(*ret))
		return refuse_change("not authorized");
	if (sqlite3_bind_parameter_count(*ret))
		return error_hint(error_usage("nothing gives a value to the parameter %s",
					      sqlite3_bind_parameter_name(*ret, 1) ?: "?"),
				  "Write the value into the query.");
	return NULL;
}

struct error *query_sql(struct sql_source *source, const struct sql_question *question, struct answer *answer)
{
	AUTO(sql_data_deinit)
	struct sql_data data = { .source = source, .answer = answer, .show_values = question->show_values };
	AUTO(drop_database) sqlite3 *database = NULL;
	AUTO(drop_statement) sqlite3_stmt *statement = NULL;
	TRY(open_database(&data, &database));
	TRY(compile(database, &data, question->text, &statement));
	if (!sqlite3_stmt_isexplain(statement))
		TRY(sql_data_load(&data));
	sql_storage_fit_to_budget();

	AUTO(sql_result_deinit) struct sql_result result = { 0 };
	size_t omitted = 0;
	for (int status; (status = sqlite3_step(statement)) != SQLITE_DONE;) {
		if (status != SQLITE_ROW)
			return explain_failure(database, &data, question->text);
		if (question->top && result.row_count == question->top)
			omitted++;
		else
			TRY(sql_result_add_row(&result, statement));
	}
	sql_data_qualify(&data);
	if (data.planned & PART_ADDRESSES && sql_address_is_operand(question->text))
		answer_warn(answer, "an address is text, which counts as 0 in arithmetic; use address_number(address)");
	return sql_result_finish(&result, statement, omitted, answer);
}
