# shellcheck shell=bash
# Shared by the scripts in this folder: the download cache, and how to fail.

CACHE=${HEAPWHY_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/heapwhy-dev}
export CACHE
export DOTNET_NOLOGO=1 DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_USE_MSBUILD_SERVER=0 MSBUILDDISABLENODEREUSE=1

# Tests run programs from the cache as another user.
umask 022

die() {
	printf '%s\n' "$@" >&2
	exit 1
}

have() {
	command -v "$1" >/dev/null
}

# cached NAME COMMAND...: runs COMMAND FOLDER unless an earlier run finished, then prints FOLDER.
cached() {
	local folder=$CACHE/$1
	shift
	if [[ ! -e $folder/.complete ]]; then
		mkdir -p "$CACHE"
		(
			flock 9
			[[ -e $folder/.complete ]] && exit
			echo "fetching ${folder##*/}" >&2
			rm -rf "$folder"
			"$@" "$folder" >&2 9>&-
			chmod -R a+rX "$folder"
			touch "$folder/.complete"
		) 9>"$folder.lock"
	fi
	echo "$folder"
}
