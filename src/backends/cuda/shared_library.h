#pragma once

#include <string>
#include <vector>

namespace camshaft::cuda {

/// One of NVIDIA's libraries, opened when first needed and never closed. Nothing links to them, so Camshaft starts
/// without them, and an engine pays to load only those that its tactics use.
class SharedLibrary {
 public:
  /// Looks for each name in turn among the libraries already loaded, NVIDIA's wheels beside ours, the loader's path and
  /// the toolkit. Fails with `remedy` if it finds nothing.
  SharedLibrary(const std::vector<std::string>& file_names, std::string remedy);

  template <class Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(address_of(name));
  }
  bool has(const char* name) const;
  const std::string& path() const { return path_; }

 private:
  void* address_of(const char* name) const;

  void* handle_ = nullptr;
  std::string path_;
  std::string remedy_;
};

}  // namespace camshaft::cuda

#define CAMSHAFT_QUOTE(name) #name
/// A member, named and typed as the function is, of a struct whose first member is `library`. NVIDIA's headers add
/// version suffixes by macro, and the symbol gets them too.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name being declared.
#define CAMSHAFT_IMPORT(name) decltype(&::name) name = library.find<decltype(&::name)>(CAMSHAFT_QUOTE(name))
