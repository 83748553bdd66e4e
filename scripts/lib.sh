# shellcheck shell=bash
# Shared by the scripts in this folder: where the download cache is, and how to fail.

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
