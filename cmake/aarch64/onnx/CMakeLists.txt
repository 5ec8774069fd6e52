# libonnx.so, from the sources of the package onnx in the folder PACKAGES, for the protobuf in the install prefix.
cmake_minimum_required(VERSION 3.25)
project(onnx LANGUAGES CXX)

file(GLOB_RECURSE sources ${PACKAGES}/onnx/*.cc)
list(FILTER sources EXCLUDE REGEX "/onnx/test/|/cpp2py_export.cc$")

foreach(name onnx-ml onnx-operators-ml onnx-data)
  # The package's messages are lite ones, and reading a model as text or JSON takes reflection.
  file(READ ${PACKAGES}/onnx/${name}.proto text)
  string(REPLACE "option optimize_for = LITE_RUNTIME;" "" text "${text}")
  file(WRITE ${PROJECT_BINARY_DIR}/onnx/${name}.proto "${text}")
  execute_process(COMMAND ${PROTOC} --cpp_out=. onnx/${name}.proto WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
                  COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND sources ${PROJECT_BINARY_DIR}/onnx/${name}.pb.cc)
  install(FILES ${PROJECT_BINARY_DIR}/onnx/${name}.pb.h DESTINATION include/onnx)
  set_property(SOURCE ${PROJECT_BINARY_DIR}/onnx/${name}.pb.cc PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endforeach()

add_library(onnx SHARED ${sources})
set_target_properties(onnx PROPERTIES CXX_STANDARD 17 VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH "$ORIGIN")
# Nearly all of it declares schemas, which more optimization only makes slower to compile.
target_compile_options(onnx PRIVATE -O1)
target_compile_definitions(onnx PRIVATE NDEBUG ONNX_ML=1 ONNX_NAMESPACE=onnx PROTOBUF_USE_DLLS)
target_include_directories(onnx SYSTEM PRIVATE ${PROJECT_BINARY_DIR} ${PACKAGES} ${CMAKE_INSTALL_PREFIX}/include)
target_precompile_headers(onnx PRIVATE <onnx/defs/schema.h>)
file(GLOB abseil ${CMAKE_INSTALL_PREFIX}/lib/libabsl_*.so)
target_link_libraries(onnx PRIVATE -Wl,--as-needed ${CMAKE_INSTALL_PREFIX}/lib/libprotobuf.so ${abseil})
install(TARGETS onnx LIBRARY DESTINATION lib)
install(DIRECTORY ${PACKAGES}/onnx DESTINATION include FILES_MATCHING PATTERN *.h REGEX "/(backend|test)$" EXCLUDE)
