#include "model/known_types.h"

bool known_field_is_code_pointer(const struct type *type, const struct field *field)
{
	return type->flags & TYPE_DELEGATE &&
	       (strcmp(field->name, "_methodPtr") == 0 || strcmp(field->name, "_methodPtrAux") == 0);
}

bool known_field_is_safe(const struct type_vec *types, const struct type *type, const struct field *field)
{
	(void)types;
	return known_field_is_code_pointer(type, field);
}
