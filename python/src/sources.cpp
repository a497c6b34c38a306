#include "sources.hpp"

#include <set>

namespace ptxgen::python {
namespace {

/// A Site points into it. The GIL guards it.
std::set<std::string>& files() {
  static auto& all = *new std::set<std::string>;
  return all;
}

const char* file_of(nb::handle code) {
  static auto& last_code = *new nb::object;
  static const char* last_file = nullptr;
  if (!code.is(last_code)) {
    const auto name =
        nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(nb::getattr(code, "co_filename").ptr()));
    if (!name.is_valid()) nb::raise_python_error();
    last_file = files().emplace(name.c_str()).first->c_str();
    last_code = nb::borrow(code);
  }
  return last_file;
}

/// Moves a place from the PTX to the Python that wrote it, if any did.
void prefer_python(Location& location) {
  if (std::optional<Location> source = python_source(location)) location = std::move(*source);
}

}  // namespace

Site current_site() {
  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr) return {};
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  return {file_of(code), PyFrame_GetLineNumber(frame)};
}

Site site_of(nb::handle function) {
  const nb::object code = nb::getattr(function, "__code__", nb::none());
  if (code.is_none()) return current_site();
  return {file_of(code), nb::cast<int>(code.attr("co_firstlineno"))};
}

bool is_python_file(const std::string& file) { return files().contains(file); }

std::optional<Location> python_source(const Location& location) {
  if (!location.source || !is_python_file(location.source->file)) return std::nullopt;
  const Position& source = *location.source;
  const auto text =
      nb::borrow<nb::bytes>(nb::module_::import_("ptxgen._sources")
                                .attr("line_of")(nb::bytes(source.file.c_str()), source.line)
                                .attr("encode")("utf-8", "replace"));
  return Location{source, text.c_str()};
}

nb::list to_python(const Report& report) {
  nb::list findings;
  for (const Finding& finding : report.findings()) findings.append(to_python(finding));
  return findings;
}

nb::object to_python(Finding finding) {
  prefer_python(finding.location);
  for (Remark& remark : finding.remarks) {
    if (remark.location) prefer_python(*remark.location);
  }
  std::string text = to_text({&finding, 1});
  text.pop_back();  // the last line's end
  const Location& place = finding.location;
  return nb::module_::import_("ptxgen._records")
      .attr("Finding")(finding.rule, name_of(finding.severity), to_python(finding.message),
                       to_python(place.file), place.line, place.column, to_python(text));
}

}  // namespace ptxgen::python
