# What deps.txt is to x86-64. Sets DEPS, HEADER_ONLY_DEPS and BUILD_TOOLS to three folders of conda-forge's packages, so
# that a native build and a cross build take the same steps. There is no oneDNN, ONNX is compiled here, and the
# system's libzip takes the place of miniz.

provision(DEPS ${CMAKE_CURRENT_LIST_DIR}/libraries.txt PLATFORM linux-aarch64)
provision(HEADER_ONLY_DEPS ${CMAKE_CURRENT_LIST_DIR}/headers.txt NO_DEPENDENCIES PLATFORM linux-64)
provision(BUILD_TOOLS ${CMAKE_CURRENT_LIST_DIR}/tools.txt)

find_library(LIBZIP_LIBRARY zip)
find_path(LIBZIP_HEADERS zip.h)
if(NOT LIBZIP_LIBRARY OR NOT LIBZIP_HEADERS)
  message(FATAL_ERROR "On aarch64, Camshaft needs libzip. On Debian, Ubuntu or JetPack: sudo apt-get install libzip-dev")
endif()
add_library(libzip SHARED IMPORTED)
set_target_properties(libzip PROPERTIES IMPORTED_LOCATION ${LIBZIP_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${LIBZIP_HEADERS})

# Installs libonnx.so into DEPS, once, from the C++ sources that ONNX's Python package holds.
function(compile_onnx version)
  file(LOCK ${DEPS}.lock GUARD FUNCTION)
  if(EXISTS ${DEPS}/.onnx-${version})
    return()
  endif()
  find_program(Python_EXECUTABLE python3 REQUIRED)
  set(locate "import importlib.metadata as m\nprint(m.version('onnx'), m.distribution('onnx').locate_file(''), sep=';', end='')")
  execute_process(COMMAND ${Python_EXECUTABLE} -c "${locate}" OUTPUT_VARIABLE found ERROR_QUIET)
  if(NOT found MATCHES "^${version};(.+)")
    message(FATAL_ERROR "On aarch64, ONNX is compiled from source: ${Python_EXECUTABLE} -m pip install onnx==${version}")
  endif()
  set(packages ${CMAKE_MATCH_1})

  message(STATUS "Compiling ONNX ${version} into ${DEPS}")
  set(compiler -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
  if(CMAKE_TOOLCHAIN_FILE)
    set(compiler --toolchain ${CMAKE_TOOLCHAIN_FILE})
  endif()
  set(built ${PROJECT_BINARY_DIR}/onnx)
  run_command(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/onnx -B ${built} -G ${CMAKE_GENERATOR} ${compiler}
              -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_INSTALL_PREFIX=${DEPS} -DPACKAGES=${packages}
              -DPROTOC=${BUILD_TOOLS}/bin/protoc)
  execute_process(COMMAND ${CMAKE_COMMAND} --build ${built} --target install COMMAND_ERROR_IS_FATAL ANY)
  file(COPY ${packages}/onnx-${version}.dist-info/licenses/ DESTINATION ${DEPS}/share/licenses/onnx)
  file(REMOVE_RECURSE ${DEPS}/private)  # It may hold a copy of another version.
  file(TOUCH ${DEPS}/.onnx-${version})
endfunction()

compile_onnx(1.22.0)
