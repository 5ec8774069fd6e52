# Each folder under tests/ that holds *_test.cpp files becomes one executable: tests/ir gives ir_tests.

find_package(GTest CONFIG REQUIRED)

file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/*_test.cpp)
list(TRANSFORM test_files REPLACE "/[^/]+$" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)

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
  add_test(NAME ${target} COMMAND ${target} --gtest_brief=1)
endforeach()
