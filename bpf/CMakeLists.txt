# Compiles the BPF programs, and embeds each in a header that bpftool generates.
find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)
# The scripts build a libbpf there if the system's is too old.
if(NOT CMAKE_CROSSCOMPILING)
  set(ENV{PKG_CONFIG_PATH} "${PROJECT_SOURCE_DIR}/build/libbpf/lib/pkgconfig:$ENV{PKG_CONFIG_PATH}")
endif()
pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf>=1.4)
pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)
list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE includes)
set(flags -target bpf -mcpu=v3 -O2 -g -Wall -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
          ${includes} -idirafter${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND flags -D__TARGET_ARCH_x86)
endif()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/flags "${flags}")  # for the linter
foreach(name maps exposure scheduler workloads)
  add_custom_command(
    OUTPUT ${name}.skel.h
    COMMAND ${BPF_CLANG} ${flags} $<$<BOOL:${CACHEX_WERROR}>:-Werror>
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${name}.debug.o
    # Linking drops the DWARF and keeps the BTF.
    COMMAND ${BPFTOOL} gen object ${name}.o ${name}.debug.o
    COMMAND ${BPFTOOL} gen skeleton ${name}.o name ${name}_bpf > ${name}.skel.h
    DEPENDS ${name}.bpf.c ${headers}
    COMMAND_EXPAND_LISTS)
  list(APPEND skeletons ${name}.skel.h)
endforeach()
add_custom_target(cachex_skeletons DEPENDS ${skeletons})

add_library(cachex_bpf INTERFACE)
add_dependencies(cachex_bpf cachex_skeletons)
target_include_directories(cachex_bpf INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(cachex_bpf SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cachex_bpf INTERFACE PkgConfig::libbpf PkgConfig::libelf ZLIB::ZLIB)
