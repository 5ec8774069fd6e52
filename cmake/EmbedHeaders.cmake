# A script: writes to OUTPUT a C++ file that holds the text of each file in HEADERS.

set(entries "")
foreach(header IN LISTS HEADERS)
  cmake_path(GET header FILENAME name)
  file(READ ${header} source)
  string(APPEND entries "    {\"${name}\", R\"camshaft_source(${source})camshaft_source\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"backends/cuda/embedded_headers.h\"

namespace camshaft::cuda {

constexpr EmbeddedHeader kHeaders[] = {
${entries}};

std::span<const EmbeddedHeader> embedded_headers() { return kHeaders; }

}  // namespace camshaft::cuda
")
