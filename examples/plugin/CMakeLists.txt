# Builds against an installed Camshaft. docs/plugins.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(moving_average LANGUAGES CXX)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()

find_package(camshaft REQUIRED)
add_library(moving_average MODULE moving_average.cpp)
target_compile_features(moving_average PRIVATE cxx_std_17)
# A plugin needs Camshaft's headers, and links to nothing of it.
target_include_directories(moving_average PRIVATE $<TARGET_PROPERTY:camshaft::camshaft,INTERFACE_INCLUDE_DIRECTORIES>)

if(CMAKE_CUDA_COMPILER)
  target_sources(moving_average PRIVATE moving_average_cuda.cu)
  target_compile_definitions(moving_average PRIVATE WITH_CUDA)
endif()
