// The DAC's binary interface, after sospriv.idl, xclrdata.idl and dacprivate.h of dotnet/runtime.
// An object points to a table of functions that take the object first. Fields that we never use are padding here.
#pragma once

#include <stdint.h>

typedef int32_t hresult;
#define S_OK 0
#define E_NOTIMPL ((hresult)0x80004001)
#define E_NOINTERFACE ((hresult)0x80004002)
#define E_FAIL ((hresult)0x80004005)

struct guid {
	uint32_t first;
	uint16_t second, third;
	uint8_t rest[8];
};

#define MOST_ARGUMENTS 11
hresult com_call(void *object, unsigned slot, const uintptr_t arguments[MOST_ARGUMENTS]);
/** Pointers among the arguments go in OUT(). */
#ifdef __LP64__
#define CALL(object, slot, ...) com_call(object, slot, (const uintptr_t[MOST_ARGUMENTS]){ __VA_ARGS__ })
#else
// An address of the target's takes two words, so those arguments must have 64 bits, and no others.
#define CALL(object, slot, ...) (*(hresult(***)(void *, ...))(object))[slot](object, __VA_ARGS__)
#endif
#define OUT(pointer) ((uintptr_t)(pointer))
/** The DAC extends the sign of a 32-bit address, and some of its methods refuse one that is not. */
#define EXTENDED(value) ((uint64_t)(intptr_t)(value))
#define ADDRESS(value) ((uint64_t)(uintptr_t)(value))

enum slot {
	QUERY_INTERFACE = 0,
	RELEASE = 2,
	ENUMERATOR_COUNT = 5,
	ENUMERATOR_NEXT = 6,
	STACK_ENUMERATOR_ERRORS = 7,

	PROCESS_FLUSH = 3,
	PROCESS_TASK_BY_THREAD_ID = 7,
	PROCESS_START_METHODS_AT = 27,
	PROCESS_NEXT_METHOD_AT = 28,
	PROCESS_END_METHODS_AT = 29,
	METHOD_IL_OFFSETS = 12,
	TASK_CREATE_STACK_WALK = 11,
	TASK_CURRENT_EXCEPTION = 15,
	WALK_CONTEXT = 3,
	WALK_NEXT = 5,
	WALK_REQUEST = 9,
	MODULE_NAME = 29,
	MODULE_FILE_NAME = 30,
	METADATA_TYPE_PROPERTIES = 12,
	METADATA_FIELD_PROPERTIES = 57,

	SOS_THREAD_STORE = 3,
	SOS_DOMAIN_LIST = 5,
	SOS_DOMAIN_DATA = 6,
	SOS_ASSEMBLY_LIST = 9,
	SOS_MODULE = 12,
	SOS_MODULE_DATA = 13,
	SOS_TRAVERSE_MODULE_MAP = 14,
	SOS_ASSEMBLY_MODULES = 15,
	SOS_THREAD_DATA = 17,
	SOS_STACK_LIMITS = 19,
	SOS_METHOD_DATA = 20,
	SOS_METHOD_FROM_CODE = 21,
	SOS_METHOD_NAME = 22,
	SOS_METHOD_FROM_FRAME = 23,
	SOS_TYPE_NAME = 36,
	SOS_TYPE_DATA = 37,
	SOS_TYPE_FIELDS = 39,
	SOS_FIELD_DATA = 42,
	SOS_GC_DATA = 46,
	SOS_SERVER_HEAPS = 47,
	SOS_SERVER_HEAP_DETAILS = 48,
	SOS_HEAP_DETAILS = 49,
	SOS_SEGMENT_DATA = 50,
	SOS_MODULE_STATICS = 57,
	SOS_THREAD_MODULE_STATICS = 58,
	SOS_SYNC_BLOCK = 59,
	SOS_HANDLES = 61,
	SOS_HANDLES_OF_TYPES = 62,
	SOS_TRAVERSE_LOADER_HEAP = 67,
	SOS_TRAVERSE_STUB_HEAP = 69,
	SOS_GLOBALS = 70,
	SOS_STACK_REFERENCES = 79,
	SOS6_COLLECTIBLE_DATA = 3,
	SOS8_GENERATIONS = 4,
	SOS8_FILL_POINTERS = 5,
	SOS8_SERVER_GENERATIONS = 6,
	SOS8_SERVER_FILL_POINTERS = 7,
	SOS12_GLOBAL_ALLOCATION = 3,
	SOS13_TRAVERSE_LOADER_HEAP = 3,
	SOS13_DOMAIN_ALLOCATOR = 4,
	SOS13_ALLOCATOR_HEAPS = 6,
	SOS13_HANDLE_TABLES = 7,
	SOS13_BOOKKEEPING = 8,
	SOS14_STATICS = 3,
	SOS14_THREAD_STATICS = 4,
};

struct gc_data {
	int32_t server, structures_valid;
	uint32_t heap_count, max_generation;
};

struct generation_data {
	uint64_t first_segment, start, allocation_start, allocation_end;
};

struct heap_details {
	uint64_t address, allocated, unused[7];
	struct generation_data generations[4];
	uint64_t ephemeral_segment, unused_too[7], lowest, highest, card_table;
};

struct memory_region_data {
	uint64_t start, size, unused[2];
};

struct domain_data {
	uint64_t unused[2], loader_heaps[3], unused_too[4];
};

#define SEGMENT_READ_ONLY 1
struct segment_data {
	uint64_t address, allocated, committed, reserved, used, start, next, heap, high_mark, flags, unused;
};

struct thread_store_data {
	int32_t counts[5];
	uint64_t first, finalizer, collecting, unused;
};

struct sync_block_data {
	uint64_t object;
	int32_t is_free;
	uint64_t address;
	uint32_t com_flags;
	uint32_t held; // 1 if it is, plus 2 for each waiter
	uint32_t recursion;
	uint64_t owner, unused[2];
	uint32_t count;
};

#define THREAD_STATE_BACKGROUND 0x200
#define THREAD_STATE_DEAD 0x800
#define THREAD_STATE_POOL_WORKER 0x1000000
struct thread_data {
	uint32_t managed_id, os_id, state, cooperative;
	uint64_t allocation_start, allocation_end, unused[7], last_thrown_handle, next;
};

struct handle_data {
	uint64_t domain, handle, secondary;
	uint32_t type, strong, unused[3];
};

struct stack_reference_data {
	int32_t unused[3];
	uint64_t address, object;
	uint32_t flags, from_frame;
	uint64_t source, stack_pointer;
};

struct module_data {
	uint64_t unused[19], index;
};

struct module_statics_data {
	uint64_t owner, index, class_data, by_class, references, others;
};

struct type_data {
	int32_t is_free;
	uint64_t module, class, parent;
	uint16_t counts[4];
	uint32_t base_size, component_size, token, attributes;
	int32_t is_shared, has_own_statics, has_references;
};

struct type_fields_data {
	uint16_t instance_count; // inherited ones too
	uint16_t static_count, thread_static_count;
	uint64_t first, unused;
};

struct field_data {
	uint32_t element_type, signature_type;
	uint64_t method_table, module;
	uint32_t type_token, token;
	uint64_t enclosing;
	uint32_t offset;
	int32_t per_thread, per_context, is_static;
	uint64_t next;
};

struct method_data {
	uint64_t unused[5], method_table, module;
	uint32_t token;
	uint64_t unused_too[11];
};
