# Installs the licence of every library that is bundled or compiled in, as its package supplies it. In a wheel they go
# with Camshaft's own, in the .dist-info folder.

if(SKBUILD)
  set(LICENSES_DIR ${SKBUILD_METADATA_DIR}/licenses/third-party)
else()
  set(LICENSES_DIR share/licenses/camshaft)
endif()

# Copies licences from conda's package cache into `prefix`/licenses, a folder for each package, so that they outlive it.
function(keep_licenses prefix)
  file(LOCK ${prefix}.lock GUARD FUNCTION)
  if(EXISTS ${prefix}/licenses/.complete)
    return()
  endif()
  file(GLOB records ${prefix}/conda-meta/*.json)
  foreach(record IN LISTS records)
    file(READ ${record} record)
    string(JSON name GET "${record}" name)
    string(JSON package GET "${record}" extracted_package_dir)
    if(NOT EXISTS ${package}/info)
      message(FATAL_ERROR "The licence of ${name} is no longer in ${package}. Delete ${prefix}, and try again.")
    endif()
    file(GLOB texts LIST_DIRECTORIES false ${package}/info/licenses/* ${package}/share/licenses/*/*
                                           ${package}/share/doc/*/README.ijg)
    file(COPY ${texts} DESTINATION ${prefix}/licenses/${name} FOLLOW_SYMLINK_CHAIN)
  endforeach()
  file(TOUCH ${prefix}/licenses/.complete)
endfunction()

# For every package in `prefix`, but for build tools and what the system supplies at run time.
function(install_package_licenses prefix)
  keep_licenses(${prefix})
  file(GLOB folders ${prefix}/licenses/[a-z]*)
  list(FILTER folders EXCLUDE REGEX "/(patchelf|libzlib)$")
  if(NOT CAMSHAFT_MANYLINUX)
    list(FILTER folders EXCLUDE REGEX "/(libgcc|libgomp|libstdcxx)$")
  endif()
  install(DIRECTORY ${folders} DESTINATION ${LICENSES_DIR})
endfunction()

function(install_license_text library text)
  file(CONFIGURE OUTPUT ${GENERATED_DIR}/licenses/${library}/LICENSE CONTENT "${text}" @ONLY)
  install(DIRECTORY ${GENERATED_DIR}/licenses/${library} DESTINATION ${LICENSES_DIR})
endfunction()

install(FILES src/tools/inspector/dagre/LICENSE DESTINATION ${LICENSES_DIR}/dagre)
if(ORT_PACKAGE)
  install_package_licenses(${ORT_PACKAGE})
endif()

if(NOT CAMSHAFT_SYSTEM_LIBRARIES)
  install_package_licenses(${DEPS})
  if(FOR_AARCH64)
    install_package_licenses(${HEADER_ONLY_DEPS})
    install(DIRECTORY ${DEPS}/share/licenses/onnx DESTINATION ${LICENSES_DIR})
  endif()
  # protobuf's package holds utf8_range without its licence, which has the usual MIT terms.
  file(READ ${HEADER_ONLY_DEPS}/licenses/nlohmann_json/LICENSE.MIT terms)
  string(REGEX REPLACE "Copyright[^\n]*" "Copyright (c) 2019 Yibo Cai\nCopyright 2022 Google LLC" terms "${terms}")
  install_license_text(utf8_range "${terms}")
endif()

if(CAMSHAFT_MANYLINUX)
  # GCC's packages hold only their exception to the GPL, version 3. patchelf's has the licence itself.
  install(FILES ${DEPS}/licenses/patchelf/COPYING DESTINATION ${LICENSES_DIR}/libgomp)
endif()

if(CAMSHAFT_PYTHON AND SKBUILD)
  cmake_path(SET nanobind_package NORMALIZE ${nanobind_DIR}/..)
  file(GLOB license ${nanobind_package}/../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${license} DESTINATION ${LICENSES_DIR}/nanobind)
  # nanobind's hash map has its licence only as the first comment of its headers.
  file(READ ${nanobind_package}/ext/robin_map/include/tsl/robin_map.h header)
  string(FIND "${header}" "#ifndef" comment_length)
  string(SUBSTRING "${header}" 0 ${comment_length} comment)
  install_license_text(robin_map "${comment}")
endif()
