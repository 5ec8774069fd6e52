# libcamshaft_ort_provider.so, which ONNX Runtime loads as a plugin. It is handed ONNX Runtime's functions in a table,
# so building it takes only the headers.

if(NOT CMAKE_TOOLCHAIN_FILE)
  find_path(CAMSHAFT_ORT_HEADERS onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session
            DOC "A folder with the headers of ONNX Runtime 1.24 or later")
endif()
if(CAMSHAFT_ORT_HEADERS)
  set(ort_headers ${CAMSHAFT_ORT_HEADERS})
else()
  include(cmake/Provision.cmake)
  provision(ORT_PACKAGE ${PROJECT_SOURCE_DIR}/cmake/onnxruntime-headers.txt NO_DEPENDENCIES PLATFORM linux-64)
  set(ort_headers ${ORT_PACKAGE}/include/onnxruntime/core/session)
endif()

file(GLOB sources CONFIGURE_DEPENDS apps/ort_provider/*.cpp)
add_library(camshaft_ort_provider MODULE ${sources})
target_include_directories(camshaft_ort_provider SYSTEM PRIVATE ${ort_headers})
target_link_libraries(camshaft_ort_provider PRIVATE camshaft camshaft_internal)
# Never unloaded, because libcamshaft.so would go with it, from under its own threads.
target_link_options(camshaft_ort_provider PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/apps/ort_provider/exports.map)
install(TARGETS camshaft_ort_provider LIBRARY DESTINATION lib)
