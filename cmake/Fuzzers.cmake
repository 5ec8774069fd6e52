# In the Sanitize build type, tests/fuzz/NAME_fuzzer.cpp becomes the libFuzzer program NAME_fuzzer.

# Instrumented code is slow to compile, so only the folders where a fuzzer spends its time are optimized.
file(GLOB hot_sources src/base/*.cpp src/shape/*.cpp src/ir/*.cpp)
set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -O1)
file(GLOB vector_sources src/backends/cpu/simd/*.cpp)
set_property(SOURCE ${hot_sources} ${vector_sources} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(camshaft PRIVATE <algorithm> <functional> <map> <memory> <optional> <span> <string>
                          <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)

# Clang 16 crashes on an attribute in protobuf's parse_context.h.
file(GLOB protobuf_sources src/onnx/*.cpp)
set_property(SOURCE ${protobuf_sources} APPEND PROPERTY COMPILE_DEFINITIONS PROTOBUF_NO_INLINE_CALL)

add_custom_target(fuzzers)
file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/*_fuzzer.cpp)
foreach(source IN LISTS fuzzer_sources)
  cmake_path(GET source STEM target)
  add_executable(${target} ${source})
  target_include_directories(${target} PRIVATE tests)
  target_link_libraries(${target} PRIVATE camshaft camshaft_internal)
  # The mutators' own branches are no coverage.
  target_compile_options(${target} PRIVATE -O1 -fno-sanitize=fuzzer-no-link)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${target})
endforeach()

add_library(fuzzed_table_reader OBJECT apps/ort_provider/calibration_table.cpp)
target_include_directories(fuzzed_table_reader INTERFACE apps/ort_provider)
target_link_libraries(fuzzed_table_reader PRIVATE camshaft_internal)
target_link_libraries(readers_fuzzer PRIVATE fuzzed_table_reader)
