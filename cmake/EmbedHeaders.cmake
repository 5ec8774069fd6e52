# A script: writes to OUTPUT a C++ file that holds the text of each file in HEADERS.
cmake_minimum_required(VERSION 3.25)

# Kernels include a header by its file name alone.
set(names "")
foreach(header IN LISTS HEADERS)
  cmake_path(GET header FILENAME name)
  if(name IN_LIST names)
    message(FATAL_ERROR "${header} and ${path_of_${name}} have one name. Rename one of them.")
  endif()
  list(APPEND names ${name})
  set(path_of_${name} ${header})
endforeach()

# The keys of compiled code follow this order, so moving a header to another folder leaves saved code valid.
list(SORT names)
set(entries "")
foreach(name IN LISTS names)
  file(READ ${path_of_${name}} source)
  string(APPEND entries "    {\"${name}\", R\"camshaft_source(${source})camshaft_source\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"backends/cuda/embedded_headers.h\"

namespace camshaft::cuda {

constexpr EmbeddedHeader kHeaders[] = {
${entries}};

std::span<const EmbeddedHeader> embedded_headers() { return kHeaders; }

}  // namespace camshaft::cuda
")
