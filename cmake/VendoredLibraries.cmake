# Private copies of the conda-forge libraries in deps.txt, placed beside libcamshaft.so.
#
# Camshaft shares a process with onnx, onnxruntime and torch, each of which brings its own protobuf. Private file
# names are not enough: protobuf's GNU-unique symbols are shared even under RTLD_LOCAL, and parsing then crashes. So
# the symbols are renamed too, in the copies and in libcamshaft.so, which alone may call ONNX's C++ API.
#
# Like SystemLibraries.cmake, this file defines:
#   camshaft_headers   an interface target for fmt and the header-only libraries
#   link_libraries_of_core(target), FLATC, HAS_ONEDNN, HAS_MINIZ

include(cmake/Provision.cmake)
include(cmake/RuntimeShim.cmake)
if(FOR_AARCH64)
  include(cmake/aarch64/Dependencies.cmake)
else()
  provision(DEPS ${PROJECT_SOURCE_DIR}/deps.txt)
  set(HEADER_ONLY_DEPS ${DEPS})
  set(BUILD_TOOLS ${DEPS})
  set(HAS_ONEDNN ON)
  set(HAS_MINIZ ON)
endif()
set(FLATC ${BUILD_TOOLS}/bin/flatc)
set(PATCHELF ${BUILD_TOOLS}/bin/patchelf)
set(RENAME_SYMBOLS ${PATCHELF} --rename-dynamic-symbols ${DEPS}/rename.map)
set(PRIVATE_COPIES ${DEPS}/private)
if(CAMSHAFT_MANYLINUX)
  set(PRIVATE_COPIES ${DEPS}/private-manylinux)
endif()

function(write_rename_map)
  # libonnx_proto.so is left alone: libonnx.so holds the same descriptors, and loading both aborts.
  file(GLOB libraries ${DEPS}/lib/libonnx.so ${DEPS}/lib/libprotobuf.so ${DEPS}/lib/libabsl_*.so
                      ${DEPS}/lib/libutf8_*.so)
  run_command(${CMAKE_NM} -Dj --defined-only ${libraries})
  list(FILTER output INCLUDE REGEX "^[^/]*(onnx|protobuf|[Aa]bsl|N.?2pb|utf8_range)")
  list(REMOVE_DUPLICATES output)
  list(TRANSFORM output REPLACE "(.+)" "\\1 \\1.camshaft\n")
  file(WRITE ${DEPS}/rename.map ${output})
endfunction()

# Copies `library`, and what it needs of protobuf, under private names.
function(copy_privately library)
  set(copy ${PRIVATE_COPIES}/camshaft-${library})
  if(EXISTS ${copy})
    return()
  endif()
  configure_file(${DEPS}/lib/${library} ${copy} COPYONLY)
  shim_arguments(replacements ${copy})
  run_command(${PATCHELF} --print-needed ${copy})
  list(FILTER output INCLUDE REGEX "^lib(protobuf|absl|utf8)")
  foreach(needed IN LISTS output)
    copy_privately(${needed})
    list(APPEND replacements --replace-needed ${needed} camshaft-${needed})
  endforeach()
  run_command(${RENAME_SYMBOLS} --set-soname camshaft-${library} ${replacements} ${copy})
  if(CAMSHAFT_MANYLINUX AND replacements MATCHES camshaft_cxxabi)
    rename_shimmed_versions(${copy})
  endif()
endfunction()

function(make_private_copies)
  file(LOCK ${DEPS}.lock GUARD FUNCTION)
  if(EXISTS ${PRIVATE_COPIES}/.complete)
    return()
  endif()
  file(REMOVE_RECURSE ${PRIVATE_COPIES})
  write_rename_map()
  copy_privately(libonnx.so)
  copy_privately(libhwy.so.1)
  copy_privately(libfmt.so.12)
  copy_privately(libturbojpeg.so.0)
  copy_privately(libpng16.so.16)
  copy_privately(libwebpdecoder.so.3)
  copy_privately(libre2.so.11)
  if(HAS_MINIZ)
    copy_privately(libminiz.so.3)
  endif()
  if(HAS_ONEDNN)
    copy_privately(libdnnl.so.3)
  endif()
  file(TOUCH ${PRIVATE_COPIES}/.complete)
endfunction()

make_private_copies()
file(GLOB VENDORED ${PRIVATE_COPIES}/camshaft-*)
add_runtime_shim(${VENDORED})
file(COPY ${VENDORED} DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install(PROGRAMS ${VENDORED} DESTINATION lib)
if(CAMSHAFT_MANYLINUX)
  # The tag does not promise libgomp. Ours keeps its name, as torch's does, so that a process has one pool of threads.
  configure_file(${DEPS}/lib/libgomp.so.1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libgomp.so.1 COPYONLY)
  install(PROGRAMS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libgomp.so.1 DESTINATION lib)
endif()

add_library(camshaft_headers INTERFACE)
target_include_directories(camshaft_headers SYSTEM INTERFACE ${DEPS}/include ${HEADER_ONLY_DEPS}/include)
target_compile_definitions(camshaft_headers INTERFACE XXH_INLINE_ALL)
target_link_libraries(camshaft_headers INTERFACE ${PRIVATE_COPIES}/camshaft-libfmt.so.12)

function(link_libraries_of_core target)
  target_compile_definitions(${target} PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx PROTOBUF_USE_DLLS)
  # Before the renaming the linker sees no use of these libraries, and would drop them.
  target_link_libraries(${target} PRIVATE -Wl,--no-as-needed ${VENDORED} camshaft_cxxabi)
  if(NOT HAS_MINIZ)
    target_link_libraries(${target} PRIVATE libzip)
  endif()
  add_custom_command(TARGET ${target} POST_BUILD COMMAND ${RENAME_SYMBOLS} $<TARGET_FILE:${target}>)
endfunction()
