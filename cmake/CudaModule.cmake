# libcamshaft_cuda.so, which libcamshaft.so opens at run time. The module opens the driver, NVRTC, cuBLASLt and cuDNN
# in its turn, so building it takes only their headers.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/backends/cuda/*.cpp)

set(CAMSHAFT_CUDA_MAJOR 13 CACHE STRING "Whose headers to build with: CUDA 12's or 13's. The module runs with either.")

function(check_toolkit_headers result folder)
  foreach(header cuda.h nvrtc.h cublasLt.h cudnn_graph.h)
    if(NOT EXISTS ${folder}/${header})
      set(${result} FALSE PARENT_SCOPE)
      return()
    endif()
  endforeach()
  file(STRINGS ${folder}/cuda.h definition REGEX "^#define CUDA_VERSION ${CAMSHAFT_CUDA_MAJOR}")
  string(REGEX MATCH "[0-9]+" version "${definition}")
  if(NOT version GREATER_EQUAL 12030)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

if(NOT CMAKE_TOOLCHAIN_FILE)  # A build for other machines takes nothing from this one.
  find_path(CAMSHAFT_CUDA_HEADERS cuda.h VALIDATOR check_toolkit_headers PATH_SUFFIXES include
            HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda DOC "A folder with the headers of CUDA and cuDNN 9")
endif()
if(CAMSHAFT_CUDA_HEADERS)
  set(cuda_headers ${CAMSHAFT_CUDA_HEADERS})
else()
  include(cmake/Provision.cmake)
  set(spec_file cmake/cuda${CAMSHAFT_CUDA_MAJOR}-headers.txt)
  if(FOR_AARCH64 AND CAMSHAFT_CUDA_MAJOR EQUAL 12)
    set(spec_file cmake/aarch64/jetpack6-headers.txt)
  endif()
  provision(prefix ${PROJECT_SOURCE_DIR}/${spec_file} NO_DEPENDENCIES PLATFORM linux-64)
  set(cuda_headers ${prefix}/include ${prefix}/targets/x86_64-linux/include)
endif()

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/backends/cuda/*.cuh)
set(embedded ${GENERATED_DIR}/embedded_headers.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS ${kernels} cmake/EmbedHeaders.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DHEADERS=${kernels}" -DOUTPUT=${embedded}
                           -P ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake)

# An object library, because a module cannot be linked to, and the back end's unit tests must be.
add_library(camshaft_cuda_objects OBJECT ${sources} ${embedded})
target_include_directories(camshaft_cuda_objects SYSTEM PUBLIC ${cuda_headers})
target_link_libraries(camshaft_cuda_objects PUBLIC camshaft camshaft_internal)

add_library(camshaft_cuda MODULE)
target_link_libraries(camshaft_cuda PRIVATE camshaft_cuda_objects)
export_only_our_symbols(camshaft_cuda)
install(TARGETS camshaft_cuda LIBRARY DESTINATION lib)
