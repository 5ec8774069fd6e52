# The extension module camshaft._core. An installed package holds lib/, bin/ and include/ beside it.

# <build>/python is the package made of links, so PYTHONPATH=<build>/python runs the sources as they are edited.
set(package ${PROJECT_BINARY_DIR}/python/camshaft)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS python/camshaft/*)
foreach(entry IN LISTS entries ITEMS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET entry FILENAME name)
  if(NOT name STREQUAL __pycache__)
    file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
  endif()
endforeach()

# As installing it would, this lets torch.compile find the back end.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
file(STRINGS pyproject.toml torch_backend REGEX "^camshaft = .*:backend\"$")
string(REPLACE "\"" "" torch_backend "${torch_backend}")
file(WRITE ${package}-${PROJECT_VERSION}.dist-info/entry_points.txt "[torch_dynamo_backends]\n${torch_backend}\n")
file(WRITE ${package}-${PROJECT_VERSION}.dist-info/METADATA "Name: camshaft\nVersion: ${PROJECT_VERSION}\n")

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
run_command(${Python_EXECUTABLE} -m nanobind --cmake_dir)
find_package(nanobind CONFIG REQUIRED HINTS ${output})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS python/bindings/*.cpp)
nanobind_add_module(camshaft_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(camshaft_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                                 INSTALL_RPATH "$ORIGIN/lib")
target_link_libraries(camshaft_python PRIVATE camshaft camshaft_internal)
if(SKBUILD)
  install(TARGETS camshaft_python LIBRARY DESTINATION .)
endif()
