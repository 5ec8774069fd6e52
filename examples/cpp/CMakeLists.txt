# Builds against an installed Camshaft. docs/cpp.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(classify LANGUAGES CXX)

find_package(camshaft REQUIRED)
add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE camshaft::camshaft)

# The same program, as a project that stays at C++17 would build it.
add_executable(classify_cxx17 classify.cpp)
set_target_properties(classify_cxx17 PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_options(classify_cxx17 PRIVATE -pedantic-errors)
target_link_libraries(classify_cxx17 PRIVATE camshaft::cxx17)
