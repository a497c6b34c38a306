// What the parts of the tile layer share, chiefly a way to treat both layouts alike.
#pragma once

#include <ptxgen/tile/tile.hpp>
#include <utility>

namespace ptxgen {

/// Something for each dimension, in memory's order: consecutive elements differ in `inner`.
template <class T>
struct Axes {
  T outer;
  T inner;
};

template <class T>
Axes<T> in_memory(Layout layout, const T& of_rows, const T& of_cols) {
  return layout == Layout::RowMajor ? Axes<T>{of_rows, of_cols} : Axes<T>{of_cols, of_rows};
}

template <class T>
std::pair<T, T> as_rows_and_cols(Layout layout, const Axes<T>& axes) {
  return layout == Layout::RowMajor ? std::pair(axes.outer, axes.inner)
                                    : std::pair(axes.inner, axes.outer);
}

inline Axes<int> axes_of(const TileFormat& format) {
  return in_memory(format.layout, format.extent.rows, format.extent.cols);
}

/// A swizzled tile is cut into panels, one after another, whose lines are this many bytes. It is
/// the arrangement of Hopper's tensor maps too.
int panel_width(const TileFormat& format);

/// Returns the format, or throws BuildError if no tile can have it.
const TileFormat& check_format(const TileFormat& format, Site site);

/// Where a bulk load goes. For one that may go to another block, sm_120 calls a routine of the
/// driver's, and then ignores `setmaxnreg`.
inline const char* space_of_loads(const Builder& k) {
  return k.target().sm >= 120 && k.cluster_blocks() == 1 ? "shared::cta" : "shared::cluster";
}

template <Space S, class T>
detail::Emitter& emitter_of(const Ptr<S, T>& pointer) {
  return *pointer.untyped().base.emitter;
}

}  // namespace ptxgen
