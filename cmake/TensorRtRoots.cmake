# Folders laid out as a TensorRT installation is. There are two, since version 10 widened the extents of a Dims.

add_custom_target(tensorrt_roots)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include/tensorrt include/tensorrt/*.h)
file(GLOB nvinfer_sources CONFIGURE_DEPENDS apps/nvinfer/*.cpp)
set(nvonnxparser_sources apps/nvinfer/onnx_parser/parser.cpp)
set(nvinfer_plugin_sources apps/nvinfer/plugin_library/init.cpp)

function(add_tensorrt_root major minor patch)
  set(root lib/camshaft/tensorrt-${major})
  set(built ${PROJECT_BINARY_DIR}/${root})
  foreach(header IN LISTS headers)
    configure_file(include/tensorrt/${header} ${built}/include/${header} COPYONLY)
  endforeach()
  configure_file(apps/nvinfer/NvInferVersion.h.in ${built}/include/NvInferVersion.h @ONLY)
  install(DIRECTORY ${built}/include DESTINATION ${root})

  # The libraries are compiled with the headers of the source tree, which src/tensorrt includes too.
  set(generated ${GENERATED_DIR}/tensorrt-${major})
  configure_file(apps/nvinfer/NvInferVersion.h.in ${generated}/NvInferVersion.h @ONLY)
  configure_file(apps/nvinfer/exports.map.in ${generated}/exports.map @ONLY)
  foreach(name nvinfer nvonnxparser nvinfer_plugin)
    set(target ${name}_${major})
    add_library(${target} SHARED ${${name}_sources})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${built}/lib
                                               INSTALL_RPATH "$ORIGIN;$ORIGIN/../../..")
    target_include_directories(${target} PRIVATE include/tensorrt ${generated})
    target_link_libraries(${target} PRIVATE camshaft camshaft_internal)
    # Never unloaded, since the registry keeps its creators.
    target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${generated}/exports.map)
    install(TARGETS ${target} LIBRARY DESTINATION ${root}/lib)
    add_dependencies(tensorrt_roots ${target})
  endforeach()
  target_link_libraries(nvonnxparser_${major} PRIVATE nvinfer_${major})
endfunction()

add_tensorrt_root(8 6 1)
add_tensorrt_root(10 16 0)
