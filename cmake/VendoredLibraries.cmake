# Private copies of the conda-forge libraries in deps.txt, placed beside libcamshaft.so.
#
# Camshaft shares a process with onnx, onnxruntime and torch, each of which brings its own protobuf. Private file
# names are not enough: protobuf's GNU-unique symbols are shared even under RTLD_LOCAL, and parsing then crashes. So
# the symbols are renamed too, in the copies and in libcamshaft.so, which alone may call ONNX's C++ API.
#
# Like SystemLibraries.cmake, this file defines:
#   camshaft_headers   an interface target for fmt and the header-only libraries
#   link_libraries_of_core(target), FLATC

include(cmake/Provision.cmake)
provision(DEPS ${PROJECT_SOURCE_DIR}/deps.txt)
set(FLATC ${DEPS}/bin/flatc)
set(PATCHELF ${DEPS}/bin/patchelf)
set(RENAME_SYMBOLS ${PATCHELF} --rename-dynamic-symbols ${DEPS}/rename.map)
set(PRIVATE_COPIES ${DEPS}/private)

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

# Copies `library`, and what it needs of protobuf, under private names. Further arguments go to patchelf.
function(copy_privately library)
  set(copy ${PRIVATE_COPIES}/camshaft-${library})
  if(EXISTS ${copy})
    return()
  endif()
  configure_file(${DEPS}/lib/${library} ${copy} COPYONLY)
  run_command(${PATCHELF} --print-needed ${copy})
  list(FILTER output INCLUDE REGEX "^lib(protobuf|absl|utf8)")
  set(replacements "")
  foreach(needed IN LISTS output)
    copy_privately(${needed})
    list(APPEND replacements --replace-needed ${needed} camshaft-${needed})
  endforeach()
  run_command(${RENAME_SYMBOLS} --set-soname camshaft-${library} ${replacements} ${ARGN} ${copy})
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
  copy_privately(libminiz.so.3)
  copy_privately(libturbojpeg.so.0)
  copy_privately(libpng16.so.16)
  copy_privately(libwebpdecoder.so.3)
  copy_privately(libre2.so.11 --replace-needed libstdc++.so.6 libcamshaft_cxxabi.so)
  copy_privately(libdnnl.so.3 --replace-needed libstdc++.so.6 libcamshaft_cxxabi.so)
  file(TOUCH ${PRIVATE_COPIES}/.complete)
endfunction()

# conda-forge's oneDNN and RE2 ask for a newer libstdc++ than Debian 12 has, for the sake of one symbol. They get this
# stand-in, which defines that symbol and every version name, and leaves the rest to the system's libstdc++.
function(add_cxxabi_shim)
  run_command(${CMAKE_OBJDUMP} -p ${DEPS}/lib/libdnnl.so.3 ${DEPS}/lib/libre2.so.11)
  string(REGEX MATCHALL "(GLIBCXX|CXXABI)_[0-9.]+" versions "${output}")
  list(REMOVE_DUPLICATES versions)
  list(JOIN versions " {};\n" versions)
  string(REPLACE "1.3.15 {}" "1.3.15 { __cxa_call_terminate; }" versions "${versions} {};")
  file(CONFIGURE OUTPUT ${GENERATED_DIR}/cxxabi.map CONTENT "${versions}")
  add_library(camshaft_cxxabi SHARED cmake/cxxabi.cpp)
  target_link_options(camshaft_cxxabi PRIVATE LINKER:--version-script=${GENERATED_DIR}/cxxabi.map)
  set_property(TARGET camshaft_cxxabi PROPERTY LINK_DEPENDS ${GENERATED_DIR}/cxxabi.map)
  install(TARGETS camshaft_cxxabi EXPORT camshaft LIBRARY DESTINATION lib)
endfunction()

make_private_copies()
add_cxxabi_shim()
file(GLOB VENDORED ${PRIVATE_COPIES}/camshaft-*)
file(COPY ${VENDORED} DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install(PROGRAMS ${VENDORED} DESTINATION lib)

add_library(camshaft_headers INTERFACE)
target_include_directories(camshaft_headers SYSTEM INTERFACE ${DEPS}/include)
target_compile_definitions(camshaft_headers INTERFACE XXH_INLINE_ALL)
target_link_libraries(camshaft_headers INTERFACE ${PRIVATE_COPIES}/camshaft-libfmt.so.12)

function(link_libraries_of_core target)
  target_compile_definitions(${target} PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx PROTOBUF_USE_DLLS)
  # Before the renaming the linker sees no use of these libraries, and would drop them.
  target_link_libraries(${target} PRIVATE -Wl,--no-as-needed ${VENDORED} camshaft_cxxabi)
  add_custom_command(TARGET ${target} POST_BUILD COMMAND ${RENAME_SYMBOLS} $<TARGET_FILE:${target}>)
endfunction()
