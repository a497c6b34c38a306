// Lines of the user's Python, as the builder and the checkers name them.
#pragma once

#include "bindings.hpp"

namespace ptxgen::python {

/// The line that is running.
Site current_site();
/// The line at which a function begins, or for another callable, the one that is running.
Site site_of(nb::handle function);
/// Whether one of those two has given that file.
bool is_python_file(const std::string& file);

/// The Python that a line of PTX was traced from, with its text.
std::optional<Location> python_source(const Location& location);

}  // namespace ptxgen::python
