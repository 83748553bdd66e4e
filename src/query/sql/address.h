// In SQL an address is text, "0x7f3a5c001b28", so it stays hexadecimal through any expression. Its collation compares
// it as a number, also with one that is written as a number.
#pragma once

#include <sqlite3.h>

#include "base/common.h"

#define ADDRESS_COLLATION "address"

/** Adds the collation, and the function address_number(). Returns SQLite's status. */
int sql_address_register(sqlite3 *database);

bool sql_address_parse(sqlite3_value *value, uint64_t *ret);
void sql_give_address(sqlite3_context *cell, uint64_t address);

/** Whether the text of @query plainly calculates with a column `address`, which SQLite would take for 0. */
bool sql_address_is_operand(const char *query);
