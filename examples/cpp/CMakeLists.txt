# Builds against an installed Camshaft. docs/cpp.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(classify LANGUAGES CXX)

find_package(camshaft REQUIRED)
add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE camshaft::camshaft)
