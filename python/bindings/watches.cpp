// The PyTorch front end's check at every call, which in Python would take longer than a small model does.
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python.h"

namespace camshaft::python {
namespace {

/// Words of memory, compared in order and only up to the first change. So each may be kept alive by those before it.
class WordWatch {
 public:
  explicit WordWatch(const std::vector<uintptr_t>& addresses) {
    for (const uintptr_t address : addresses) {
      const auto* const word = reinterpret_cast<const uintptr_t*>(address);
      words_.emplace_back(word, *word);
    }
  }

  bool is_unchanged() const {
    return std::ranges::all_of(words_, [](const auto& word) { return *word.first == word.second; });
  }

 private:
  std::vector<std::pair<const uintptr_t*, uintptr_t>> words_;
};

/// Calls `visit` with each item of a list, or each key and value of a dict, and then with null.
template <class Visit>
void for_each_item(PyObject* container, const Visit& visit) {
  if (PyDict_Check(container)) {
    Py_ssize_t position = 0;
    for (PyObject *key = nullptr, *value = nullptr; PyDict_Next(container, &position, &key, &value) != 0;) {
      visit(key);
      visit(value);
    }
  } else if (PyList_Check(container)) {
    for (Py_ssize_t i = 0, count = PyList_Size(container); i < count; ++i) visit(PyList_GetItem(container, i));
  }
  visit(nullptr);
}

/// The addresses of what some dicts and lists hold. The caller keeps all of it alive.
class ItemWatch {
 public:
  explicit ItemWatch(const nb::list& containers) {
    for (const nb::handle container : containers) {
      containers_.push_back(container.ptr());
      for_each_item(container.ptr(), [&](PyObject* item) { items_.push_back(item); });
    }
  }

  bool is_unchanged() const {
    size_t next = 0;
    bool is_same = true;
    for (PyObject* const container : containers_) {
      for_each_item(container, [&](PyObject* item) { is_same = is_same && items_[next++] == item; });
    }
    return is_same;
  }

 private:
  std::vector<PyObject*> containers_;
  std::vector<PyObject*> items_;
};

}  // namespace

void bind_watches(nb::module_& module) {
  nb::class_<WordWatch>(module, "WordWatch")
      .def(nb::init<const std::vector<uintptr_t>&>())
      .def("is_unchanged", &WordWatch::is_unchanged);
  nb::class_<ItemWatch>(module, "ItemWatch")
      .def(nb::init<const nb::list&>())
      .def("is_unchanged", &ItemWatch::is_unchanged);
}

}  // namespace camshaft::python
