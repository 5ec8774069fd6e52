# A toolchain for manylinux_2_28: conda-forge's g++ with glibc 2.28.
#
# That tag promises only GCC 7's libstdc++ and libgcc_s. As in Red Hat's toolsets, which the manylinux images use,
# everything links to those two, and takes what they lack from this compiler's static libraries. A process therefore
# still has one C++ runtime, the system's.

include(${CMAKE_CURRENT_LIST_DIR}/../Provision.cmake)
provision(MANYLINUX_COMPILER ${CMAKE_CURRENT_LIST_DIR}/compiler.txt)
provision(oldest ${CMAKE_CURRENT_LIST_DIR}/oldest-runtime.txt NO_DEPENDENCIES)

set(CAMSHAFT_MANYLINUX ON)
set(CMAKE_CXX_COMPILER ${MANYLINUX_COMPILER}/bin/x86_64-conda-linux-gnu-g++)

set(link_files ${CMAKE_BINARY_DIR}/manylinux)
file(CONFIGURE OUTPUT ${link_files}/libstdc++.so CONTENT "INPUT(${oldest}/lib/libstdc++.so.6 -l:libstdc++.a)")
file(CONFIGURE OUTPUT ${link_files}/libgcc_s.so CONTENT "GROUP(${oldest}/lib/libgcc_s.so.1 -lgcc)")
# conda-forge's specs file adds the compiler's folder to every RPATH. These are the specs without it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -dumpspecs OUTPUT_FILE ${link_files}/built-in.specs)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-specs=${link_files}/built-in.specs -L${link_files}")
endforeach()
