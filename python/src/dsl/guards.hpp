#pragma once

#include <algorithm>

#include "bindings.hpp"

namespace ptxgen::python {

/// Whether what a function found in its globals and its closure is still there.
/// python/ptxgen/_guards.py works out what to look at.
class Guards {
 public:
  Guards(nb::handle function, const std::vector<nb::object>& constants) {
    const nb::object found =
        nb::module_::import_("ptxgen._guards").attr("Guards")(function, constants);
    missing_ = found.attr("missing");
    for (const nb::handle item : found.attr("items")) items_.push_back({item[0], item[1], item[2]});
    for (const nb::handle item : found.attr("attributes"))
      attributes_.push_back({item[0], item[1], item[2]});
    for (const nb::handle test : found.attr("tests")) tests_.push_back(nb::borrow(test));
  }

  bool hold() const {
    for (const auto& [holder, key, expected] : items_) {
      PyObject* now = PyDict_GetItem(holder.ptr(), key.ptr());
      if (!expected.is(now != nullptr ? now : missing_.ptr())) return false;
    }
    for (const auto& [holder, key, expected] : attributes_) {
      if (!expected.is(nb::getattr(holder, key, missing_))) return false;
    }
    return std::all_of(tests_.begin(), tests_.end(),
                       [](const nb::object& test) { return test().ptr() == Py_True; });
  }

 private:
  struct Place {
    nb::object holder;
    nb::object key;
    nb::object expected;
  };

  nb::object missing_;
  std::vector<Place> items_;
  std::vector<Place> attributes_;
  std::vector<nb::object> tests_;
};

}  // namespace ptxgen::python
