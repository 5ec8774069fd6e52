# For packagers: the libraries as find_package finds them. VendoredLibraries.cmake says what this file must define.

foreach(package Protobuf ONNX hwy CLI11 fmt nlohmann_json miniz re2 libjpeg-turbo)
  find_package(${package} CONFIG REQUIRED)
endforeach()
find_package(dnnl 3 CONFIG)
set(HAS_ONEDNN ${dnnl_FOUND})
set(HAS_MINIZ ON)
find_package(PNG REQUIRED)
find_library(WEBP_DECODER webpdecoder REQUIRED)
find_program(FLATC flatc REQUIRED)

add_library(camshaft_headers INTERFACE)
foreach(header xxhash.h flatbuffers/flatbuffers.h dlpack/dlpack.h miniz/miniz.h)
  string(MAKE_C_IDENTIFIER ${header}_DIR folder)
  find_path(${folder} ${header} REQUIRED)
  target_include_directories(camshaft_headers SYSTEM INTERFACE ${${folder}})
endforeach()
target_compile_definitions(camshaft_headers INTERFACE XXH_INLINE_ALL)
target_link_libraries(camshaft_headers INTERFACE fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)

function(link_libraries_of_core target)
  target_link_libraries(${target} PRIVATE ONNX::onnx protobuf::libprotobuf hwy::hwy miniz::miniz re2::re2
                                          libjpeg-turbo::turbojpeg PNG::PNG ${WEBP_DECODER} $<TARGET_NAME_IF_EXISTS:DNNL::dnnl>)
endfunction()
