// The host's side of a View: what it comes to in one call, and whether that call may run.
#pragma once

#include <ptxgen/tile/tensor_map.hpp>

#include "dsl/formula.hpp"

namespace ptxgen::detail {

class HostView {
 public:
  struct Axis {
    Formula size;
    Formula stride;
    bool may_repeat;
  };

  Input buffer;
  std::vector<Axis> axes;
  View::Access access;
  int alignment;

  /// Throws ArgumentError if no tensor map can describe it.
  StoredMatrices stored_matrices(const Call& call) const;
};

using HostViews = std::vector<std::shared_ptr<const HostView>>;

/// Throws ArgumentError, naming the view at fault.
void check_views(std::string_view kernel, const HostViews& views, const Call& call);

}  // namespace ptxgen::detail
