cmake_minimum_required(VERSION 3.18)

# A build for another processor, with Debian's compiler for it. HEAPWHY_LIBRARIES is where its libraries are unpacked.
if(HEAPWHY_CPU)
	set(triplet_aarch64 aarch64-linux-gnu)
	set(triplet_armv7 arm-linux-gnueabihf)
	set(triplet ${triplet_${HEAPWHY_CPU}})
	set(CMAKE_SYSTEM_NAME Linux)
	set(CMAKE_SYSTEM_PROCESSOR ${HEAPWHY_CPU})
	set(CMAKE_C_COMPILER ${triplet}-gcc)
	include_directories(SYSTEM ${HEAPWHY_LIBRARIES}/usr/include ${HEAPWHY_LIBRARIES}/usr/include/${triplet})
	link_directories(${HEAPWHY_LIBRARIES}/usr/lib/${triplet})
	set(CMAKE_SKIP_RPATH ON) # a static executable that has one does not start
endif()
project(heapwhy VERSION 0.1.0 LANGUAGES C)

option(HEAPWHY_SANITIZE "Build a dynamic heapwhy and the unit tests with ASan and UBSan" OFF)
option(HEAPWHY_STATIC "Link heapwhy statically" ON)

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 HEAPWHY_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -fPIE)
include_directories(src)
string(REGEX REPLACE "^armv.*" armv7 own_cpu ${CMAKE_SYSTEM_PROCESSOR})
if(NOT own_cpu STREQUAL "x86_64")
	add_compile_options(-fsigned-char -ffp-contract=off) # for the same answers as on x86-64
endif()
if(own_cpu STREQUAL "armv7")
	add_compile_definitions(user_regs_struct=user_regs) # its name in that <sys/user.h>
endif()

# Code for one CPU is in files that end in its name.
function(find_sources variable pattern)
	file(GLOB_RECURSE found CONFIGURE_DEPENDS ${pattern})
	set(other_cpus x86_64 aarch64 armv7)
	list(REMOVE_ITEM other_cpus ${own_cpu})
	foreach(cpu ${other_cpus})
		list(FILTER found EXCLUDE REGEX "_${cpu}\\.c$")
	endforeach()
	if(own_cpu STREQUAL "armv7")
		list(FILTER found EXCLUDE REGEX "/unwind_table_dwarf\\.c$")
	endif()
	set(${variable} ${found} PARENT_SCOPE)
endfunction()

find_sources(library_sources src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(agent/|dac_host/|cli/main\\.c$)")
add_library(heapwhy_library STATIC ${library_sources})
target_link_libraries(heapwhy_library PUBLIC event_extra event_core jansson sqlite3 dw elf iberty md lzma zstd z m pthread)
target_compile_options(heapwhy_library PUBLIC -ffunction-sections -fdata-sections -fstack-protector-strong -ftree-vectorize)
if(own_cpu STREQUAL "x86_64")
	target_compile_options(heapwhy_library PUBLIC -mpopcnt)
elseif(own_cpu STREQUAL "aarch64")
	# GCC 12 crashes on one of its loops.
	set_source_files_properties(src/cli/counters_table.c PROPERTIES COMPILE_OPTIONS -fno-tree-loop-vectorize)
endif()

# dac_host and the agent have to run on any C library. So they are linked against empty ones, which name the libraries
# that they need and no version of any symbol, and as shared objects, which may leave symbols open.
file(CONFIGURE OUTPUT empty.c CONTENT "")
foreach(library c.so.6 dl.so.2 pthread.so.0)
	add_library(empty_${library} SHARED ${CMAKE_BINARY_DIR}/empty.c)
	set_target_properties(empty_${library} PROPERTIES OUTPUT_NAME ${library} SUFFIX "" LIBRARY_OUTPUT_DIRECTORY empty)
	target_link_options(empty_${library} PRIVATE -nostdlib)
endforeach()

# Builds src/NAME, and gives the path of the result to the source file that embeds it, in a macro.
function(add_embedded name embedder macro)
	find_sources(sources src/${name}/*.c)
	add_library(${name} MODULE ${sources})
	target_compile_options(${name} PRIVATE -fPIC -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE)
	target_link_options(${name} PRIVATE -nostdlib -Wl,--no-as-needed,-z,now,-z,noexecstack)
	target_link_libraries(${name} PRIVATE empty_c.so.6 empty_dl.so.2)
	set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX "" SKIP_BUILD_RPATH ON)
	add_dependencies(heapwhy_library ${name})
	set_source_files_properties(${embedder} PROPERTIES OBJECT_DEPENDS ${CMAKE_BINARY_DIR}/${name}
		COMPILE_DEFINITIONS ${macro}="${CMAKE_BINARY_DIR}/${name}")
endfunction()

# The target's loader starts it.
add_embedded(dac_host src/clr/dac_files.c DAC_HOST_FILE)
target_link_options(dac_host PRIVATE -s -Wl,--entry=_start)

# A stack walk starts from a hook's frame pointer. Hooks stay in use after the runtime has closed the library.
# It keeps its symbols, for whoever meets it in a crash dump.
add_embedded(agent src/capture/recorder/agent_file.c AGENT_FILE)
target_compile_options(agent PRIVATE -U_FILE_OFFSET_BITS -fno-omit-frame-pointer -fno-strict-aliasing -flto)
target_link_options(agent PRIVATE -flto -Wl,--strip-debug,-Bsymbolic,-z,nodelete)
target_link_libraries(agent PRIVATE empty_pthread.so.0)
if(own_cpu STREQUAL "aarch64")
	target_compile_options(agent PRIVATE -mno-outline-atomics) # those are in libgcc, and need glibc
elseif(own_cpu STREQUAL "armv7")
	# See src/agent/cpu_armv7.h.
	set(registers -fomit-frame-pointer -ffixed-r7 -ffixed-r11 -funwind-tables -Wno-psabi)
	target_compile_options(agent PRIVATE ${registers})
	target_link_options(agent PRIVATE ${registers})
	foreach(name agent dac_host)
		target_link_libraries(${name} PRIVATE gcc) # for division
		# Neither passes a floating-point number to another library. Without the header's flag for that convention,
		# the loader of a soft-float system such as Tizen takes them too.
		add_custom_command(TARGET ${name} POST_BUILD
			COMMAND dd if=/dev/zero of=$<TARGET_FILE:${name}> bs=1 seek=37 count=1 conv=notrunc status=none)
	endforeach()
endif()

file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS web/src/*)
set(page ${CMAKE_BINARY_DIR}/page.html)
add_custom_command(OUTPUT ${page} COMMAND ${CMAKE_SOURCE_DIR}/scripts/build-page ${page}
	DEPENDS ${page_sources} web/build.js web/package-lock.json)
set_source_files_properties(src/server/page.c PROPERTIES OBJECT_DEPENDS ${page} COMPILE_DEFINITIONS PAGE_FILE="${page}")

add_executable(heapwhy src/cli/main.c)
target_link_libraries(heapwhy PRIVATE heapwhy_library)
if(HEAPWHY_STATIC AND NOT HEAPWHY_SANITIZE)
	# Debian's glibc for armv7 has no start file for a static PIE.
	target_link_options(heapwhy PRIVATE $<IF:$<STREQUAL:${own_cpu},armv7>,-static,-static-pie> -Wl,--gc-sections)
	# See src/server/no_lookups.c.
	target_link_options(heapwhy PRIVATE -Wl,--wrap=getaddrinfo,--wrap=getprotobynumber,--wrap=getservbyname
		-Wl,--undefined=__wrap_getaddrinfo)
endif()

add_executable(stretch EXCLUDE_FROM_ALL bench/stretch.c)
target_link_libraries(stretch PRIVATE heapwhy_library)

if(HEAPWHY_SANITIZE)
	set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
	target_compile_options(heapwhy_library PUBLIC ${sanitizers} -O1 -fno-omit-frame-pointer)
	target_link_options(heapwhy_library PUBLIC ${sanitizers})

	# Each tests/unit/*_test.c is a program; the other files there are shared by all.
	enable_testing()
	find_sources(unit_tests tests/unit/*_test.c)
	find_sources(unit_support tests/unit/*.c)
	list(FILTER unit_support EXCLUDE REGEX "_test\\.c$")
	if(unit_support)
		add_library(unit_support STATIC ${unit_support})
		target_link_libraries(unit_support PUBLIC heapwhy_library cmocka)
		set(support unit_support)
	endif()
	foreach(source ${unit_tests})
		get_filename_component(name ${source} NAME_WE)
		add_executable(${name} ${source})
		target_link_libraries(${name} PRIVATE ${support} heapwhy_library cmocka)
		add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
	endforeach()
endif()
