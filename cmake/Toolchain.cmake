# Compiler and linker settings that every target shares.

include(cmake/RunCommand.cmake)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Dev, Debug, Release or Sanitize" FORCE)
endif()
set(CMAKE_CXX_FLAGS_DEV -O1)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -pipe
                    $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(FOR_AARCH64 ON)
  # As on x86-64, so that constants fold and shapes round to the same values. Kernels ask for their fused multiply-adds.
  add_compile_options(-fsigned-char -ffp-contract=off $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>)
endif()

if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
    message(FATAL_ERROR "The Sanitize build type needs Clang 16 or later. Name it in CXX.")
  endif()
  # vptr and function need type information that exports.map hides. NDEBUG_SANITIZER keeps Abseil's containers laid out
  # as in the prebuilt libraries.
  set(CMAKE_CXX_FLAGS_SANITIZE "-gline-tables-only -fsanitize=address,undefined,fuzzer-no-link \
-fno-sanitize=vptr,function -fno-sanitize-recover=all -DNDEBUG_SANITIZER -D_GLIBCXX_ASSERTIONS")
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, checkouts in different folders share their cache entries.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

find_program(LLD ld.lld)
if(LLD AND NOT CMAKE_TOOLCHAIN_FILE)  # Another toolchain's own linker knows its system root.
  add_link_options(-fuse-ld=lld)
endif()

# The build folder is laid out as an installation is, so the same relative search paths serve both.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/../lib")
# RPATH rather than RUNPATH. With RUNPATH, importing Camshaft first in a conda Python loads the system's older
# libstdc++, after which `import onnx` fails.
add_link_options(LINKER:--disable-new-dtags LINKER:--allow-shlib-undefined)

set(GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${GENERATED_DIR} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
