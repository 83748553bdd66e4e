// The scripts ask heapwhy at each Tab, so they never fall behind it, and can offer the running processes.
#include "base/file.h"
#include "cli/command.h"
#include "cli/completion.h"

// clang-format off
static const char bash[] =
	"# bash completion for heapwhy\n"
	"_heapwhy() {\n"
	"\tlocal lines typed=${COMP_WORDS[COMP_CWORD]}\n"
	"\tmapfile -t lines < <(\"${1/#\\~/$HOME}\" completion bash -- \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
	"\t[[ $typed == = ]] && typed=\n"
	"\tCOMPREPLY=(\"${lines[@]:1}\")\n"
	"\tCOMPREPLY=(\"${COMPREPLY[@]%%$'\\t'*}\")\n"
	"\tcase ${lines[0]-} in\n"
	"\tfiles)\n"
	"\t\tcompopt -o default\n"
	"\t\tif ((${#COMPREPLY[@]})); then\n"
	"\t\t\tcompopt -o filenames\n"
	"\t\t\tmapfile -t -O \"${#COMPREPLY[@]}\" COMPREPLY < <(compgen -f -- \"$typed\")\n"
	"\t\tfi\n"
	"\t\t;;\n"
	"\tfolders) compopt -o dirnames ;;\n"
	"\tprograms)\n"
	"\t\tcompopt -o default\n"
	"\t\t[[ $typed == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- \"$typed\")\n"
	"\t\t;;\n"
	"\tesac\n"
	"}\n"
	"complete -F _heapwhy heapwhy\n";

static const char zsh[] =
	"#compdef heapwhy\n"
	"_heapwhy() {\n"
	"\tlocal -a lines offers\n"
	"\tlocal line\n"
	"\tlines=(\"${(@f)$(${(Q)words[1]/#\\~/$HOME} completion zsh -- \"${(@Q)words[2,CURRENT]}\" 2>/dev/null)}\")\n"
	"\tcompset -P 1 '--*='\n"
	"\tfor line in \"${(@)lines[2,-1]}\"; do\n"
	"\t\toffers+=(\"${${line%%$'\\t'*}//:/\\\\:}${${line#*$'\\t'}:+:${line#*$'\\t'}}\")\n"
	"\tdone\n"
	"\t(($#offers)) && _describe heapwhy offers\n"
	"\tcase $lines[1] in\n"
	"\tfiles) _files ;;\n"
	"\tfolders) _files -/ ;;\n"
	"\tprograms) _command_names -e ;;\n"
	"\tesac\n"
	"\t((compstate[nmatches]))\n"
	"}\n"
	"if [[ $funcstack[1] == _heapwhy ]]; then _heapwhy; else compdef _heapwhy heapwhy; fi\n";

static const char fish[] =
	"# fish completion for heapwhy\n"
	"function __heapwhy_complete\n"
	"    set -l words (commandline -opc)\n"
	"    set -l typed (commandline -ct)\n"
	"    set -l program (string replace -r '^~' $HOME -- $words[1])\n"
	"    set -l lines (command $program completion fish -- $words[2..] \"$typed\" 2>/dev/null)\n"
	"    set -l option (string match -r -- '^--[^=]*=' \"$typed\")\n"
	"    set -l value (string replace -r -- '^--[^=]*=' '' \"$typed\")\n"
	"    set -l offers $lines[2..]\n"
	"    switch \"$lines[1]\"\n"
	"        case files\n"
	"            set -a offers (complete -C \"__heapwhy_no_such_program $value\")\n"
	"        case folders\n"
	"            set -a offers (__fish_complete_directories \"$value\")\n"
	"        case programs\n"
	"            set -a offers (complete -C \"$value\")\n"
	"    end\n"
	"    string join -- \\n \"$option\"$offers\n"
	"end\n"
	"complete --command heapwhy --no-files --arguments '(__heapwhy_complete)'\n";
// clang-format on

static struct error *run(const struct arguments *arguments)
{
	static const char *const shells[] = { "bash", "zsh", "fish" }, *const scripts[] = { bash, zsh, fish };
	unsigned shell = 0;
	TRY(arguments_choose("the shell", arguments_operand(arguments, 0), shells, ARRAY_LENGTH(shells), &shell));
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (arguments->launch)
		completion_append(&text, arguments->launch);
	else
		buffer_append_text(&text, scripts[shell]);
	return file_write_all(STDOUT_FILENO, text.data, text.size, "standard output");
}

const struct command completion_command = {
	.name = "completion",
	.usage = "bash|zsh|fish",
	.summary = "Print the script that completes heapwhy's words in a shell",
	.details = "The packages install it. Without them, put `source <(heapwhy completion bash)` into ~/.bashrc, or "
		   "the\n"
		   "same for zsh into ~/.zshrc after compinit. For fish it is `heapwhy completion fish | source`.\n",
	.least_operands = 1,
	.most_operands = 1,
	.launches = true, // the scripts put the words to complete there
	.run = run,
};
