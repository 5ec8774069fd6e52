# conda-forge's libraries ask for a newer C++ runtime than the system may have, for the sake of a few symbols. Those
# that do get libcamshaft_cxxabi.so in its place, which defines these symbols and every version name, and leaves the
# rest to the system's runtime.

if(CAMSHAFT_MANYLINUX)
  set(TOO_NEW_VERSION "GLIBCXX_3\\.4\\.(2[5-9]|[3-9][0-9])|CXXABI_1\\.3\\.1[2-9]|GCC_[1-9][0-9]\\.")
else()
  # After GCC 12, which Debian 12 and Ubuntu 22.04 have.
  set(TOO_NEW_VERSION "GLIBCXX_3\\.4\\.3[1-9]|CXXABI_1\\.3\\.1[4-9]|GCC_1[3-9]\\.")
endif()

# Sets `result` to the arguments with which patchelf puts the shim under `library`, if that needs it.
function(shim_arguments result library)
  run_command(${CMAKE_OBJDUMP} -p ${library})
  list(FILTER output INCLUDE REGEX ${TOO_NEW_VERSION})
  set(arguments "")
  if(output MATCHES "GLIBCXX|CXXABI")
    list(APPEND arguments --replace-needed libstdc++.so.6 libcamshaft_cxxabi.so)
  endif()
  if(output MATCHES "GCC")
    list(APPEND arguments --replace-needed libgcc_s.so.1 libcamshaft_cxxabi.so)
  endif()
  set(${result} ${arguments} PARENT_SCOPE)
endfunction()

# auditwheel takes a version such as GLIBCXX_3.4.29 for a demand on the system, whichever library is asked for it. So
# in a manylinux build, the versions that the shim supplies get names of their own, in lower case.
function(rename_shimmed_versions library)
  find_program(Python_EXECUTABLE python3 REQUIRED)
  execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/manylinux/rename_versions.py ${library}
                          "${TOO_NEW_VERSION}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Adds the target camshaft_cxxabi, for the libraries that are the arguments.
function(add_runtime_shim)
  add_library(camshaft_cxxabi SHARED cmake/cxxabi.cpp)
  if(CAMSHAFT_MANYLINUX)
    target_sources(camshaft_cxxabi PRIVATE cmake/manylinux/newer_symbols.cpp)
  elseif(FOR_AARCH64)
    target_sources(camshaft_cxxabi PRIVATE cmake/aarch64/newer_symbols.cpp)
  endif()

  run_command(${CMAKE_NM} -Dju ${ARGN})
  string(TOLOWER "${TOO_NEW_VERSION}" renamed_version)
  list(FILTER output INCLUDE REGEX "@(${TOO_NEW_VERSION}|${renamed_version})")
  list(REMOVE_DUPLICATES output)
  foreach(symbol IN LISTS output)
    string(REGEX MATCH "(.+)@(.+)" symbol ${symbol})
    string(APPEND symbols_of_${CMAKE_MATCH_2} " ${CMAKE_MATCH_1};")
    target_link_options(camshaft_cxxabi PRIVATE LINKER:--undefined=${CMAKE_MATCH_1})
  endforeach()

  run_command(${CMAKE_OBJDUMP} -p ${ARGN})
  string(REGEX MATCHALL "(GLIBCXX|CXXABI|GCC|glibcxx|cxxabi|gcc)_[0-9.]+" versions "${output}")
  list(REMOVE_DUPLICATES versions)
  set(script "CAMSHAFT_SHIM { local: *; };\n")
  foreach(version IN LISTS versions)
    string(APPEND script "${version} {${symbols_of_${version}} };\n")
  endforeach()
  set(map ${GENERATED_DIR}/cxxabi.map)
  file(CONFIGURE OUTPUT ${map} CONTENT "${script}")
  target_link_options(camshaft_cxxabi PRIVATE LINKER:--version-script=${map},--no-undefined-version,--no-as-needed)
  set_property(TARGET camshaft_cxxabi PROPERTY LINK_DEPENDS ${map})
  install(TARGETS camshaft_cxxabi EXPORT camshaft LIBRARY DESTINATION lib)
endfunction()
