// In place of dotnet-dump.
#include "cli/tool.h"

const struct command dump_command = {
	.name = "dump",
	.usage = "COMMAND [OPTIONS]",
	.summary = "Write a core of a process, as dotnet-dump does",
	.subcommands = (const struct command *const[]){ TOOL_PS("dump"), NULL },
	.exit_code = tool_exit_as_dump,
};
