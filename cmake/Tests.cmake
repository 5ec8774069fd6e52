# Each folder under tests/ that holds *_test.cpp files becomes one executable: tests/ir gives ir_tests.

if(CMAKE_CROSSCOMPILING)
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest CONFIG QUIET)
endif()
if(NOT TARGET GTest::gmock)
  include(cmake/Provision.cmake)
  provision(prefix ${PROJECT_SOURCE_DIR}/cmake/gtest.txt NO_DEPENDENCIES)
  find_package(GTest CONFIG REQUIRED HINTS ${prefix})
  list(APPEND CMAKE_INSTALL_RPATH ${prefix}/lib)
endif()

file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/*_test.cpp)
list(TRANSFORM test_files REPLACE "/[^/]+$" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)

add_custom_target(core_tests)
foreach(folder IN LISTS folders)
  string(REPLACE / _ target ${folder}_tests)
  file(GLOB sources CONFIGURE_DEPENDS tests/${folder}/*.cpp)
  add_executable(${target} ${sources})
  target_include_directories(${target} PRIVATE tests)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Dev>:-O0>)
  target_link_libraries(${target} PRIVATE camshaft camshaft_internal GTest::gmock GTest::gmock_main)
  if(folder MATCHES "cuda|hopper")
    if(NOT TARGET camshaft_cuda_objects)
      set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
      continue()
    endif()
    target_link_libraries(${target} PRIVATE camshaft_cuda_objects)
  endif()
  add_dependencies(core_tests ${target})
  add_test(NAME ${target} COMMAND ${target} --gtest_brief=1)
endforeach()

if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  include(cmake/Fuzzers.cmake)
endif()

set(example_model ${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx)
target_compile_definitions(engine_tests PRIVATE EXAMPLE_MODEL="${example_model}")

if(CMAKE_CROSSCOMPILING)
  return()
endif()

# The example is built as a user builds it: outside the tree, against an installation.
set(installed ${PROJECT_BINARY_DIR}/installed)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${installed})
add_test(NAME cpp_example
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples/cpp ${PROJECT_BINARY_DIR}/example
                 --build-generator ${CMAKE_GENERATOR} --build-options -DCMAKE_PREFIX_PATH=${installed}
                 --test-command classify ${example_model})
add_test(NAME plugin_example
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples/plugin ${PROJECT_BINARY_DIR}/plugin
                 --build-generator ${CMAKE_GENERATOR} --build-options -DCMAKE_PREFIX_PATH=${installed}
                 --test-command ${installed}/bin/camshaft inspect ${PROJECT_SOURCE_DIR}/examples/plugin/smooth.onnx
                                --device cpu --plugin libmoving_average.so)
set_tests_properties(plugin_example PROPERTIES FIXTURES_REQUIRED installation)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installation)
set_tests_properties(cpp_example PROPERTIES FIXTURES_REQUIRED installation PASS_REGULAR_EXPRESSION "a 7, with")
