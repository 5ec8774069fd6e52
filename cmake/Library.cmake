# libcamshaft.so: all of src/ but the CUDA back end.

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# What our own targets see, and users of the library do not.
add_library(camshaft_internal INTERFACE)
target_include_directories(camshaft_internal INTERFACE include src ${GENERATED_DIR})
target_link_libraries(camshaft_internal INTERFACE camshaft_headers Threads::Threads ${CMAKE_DL_LIBS})

function(export_only_our_symbols target)
  set(script ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-Bsymbolic-functions)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# The Dev build type compiles at -O1, which is too slow for the folders that do arithmetic.
function(optimize_in_dev_builds folder level)
  file(GLOB_RECURSE sources ${folder}/*.cpp)
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Dev>:${level}>)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/backends/cuda/")

if(HAS_ONEDNN)
  list(FILTER sources EXCLUDE REGEX "/no_onednn\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/onednn\\.cpp$")
endif()
if(HAS_MINIZ)
  list(FILTER sources EXCLUDE REGEX "/libzip\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/miniz\\.cpp$")
endif()

file(GLOB_RECURSE schemas CONFIGURE_DEPENDS src/*.fbs)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  set(header ${GENERATED_DIR}/schemas/${name}_generated.h)
  add_custom_command(OUTPUT ${header} DEPENDS ${schema}
                     COMMAND ${FLATC} --cpp --scoped-enums -o ${GENERATED_DIR}/schemas ${schema})
  list(APPEND sources ${header})
endforeach()

include(cmake/InspectorPage.cmake)

add_library(camshaft SHARED ${sources})
add_library(camshaft::camshaft ALIAS camshaft)
target_include_directories(camshaft PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:include>)
target_compile_features(camshaft PUBLIC cxx_std_20)
target_link_libraries(camshaft PRIVATE camshaft_internal OpenMP::OpenMP_CXX)
link_libraries_of_core(camshaft)
export_only_our_symbols(camshaft)
optimize_in_dev_builds(src/backends/cpu -O3)
# Fusing a model's multiplication with its addition must not change how they round.
set_property(SOURCE src/backends/cpu/simd/vector_maps.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
# A comparison of floats that might trap, or a root that sets errno, keeps its loop from being vectorized.
set_property(SOURCE src/backends/cpu/simd/typed_maps.cpp src/backends/cpu/simd/inversion.cpp
             APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math -fno-math-errno)
optimize_in_dev_builds(src/calls -O2)
optimize_in_dev_builds(src/reference -O2)
set_property(SOURCE src/base/hash.cpp APPEND PROPERTY COMPILE_OPTIONS -O3)
set_property(SOURCE src/engine/version.cpp APPEND PROPERTY COMPILE_DEFINITIONS CAMSHAFT_VERSION="${PROJECT_VERSION}")
install(TARGETS camshaft EXPORT camshaft LIBRARY DESTINATION lib)

# The same library, for programs that must not be raised to C++20.
add_library(cxx17 INTERFACE)
add_library(camshaft::cxx17 ALIAS cxx17)
target_include_directories(cxx17 INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(cxx17 INTERFACE $<LINK_ONLY:camshaft>)
target_compile_features(cxx17 INTERFACE cxx_std_17)
install(TARGETS cxx17 EXPORT camshaft)
