#pragma once

#include <memory>
#include <ptxgen/tile/tile.hpp>

namespace ptxgen {

namespace detail {
class HostView;
}

/// A kernel's tensor parameter: a buffer, with a size and a stride for each axis.
///
/// Its addresses, its matrices and its tensor maps all follow from that one declaration. So do the
/// checks of every launch: the buffer is long enough and as aligned as promised, and what is
/// written overlaps neither itself nor another view. Declare views in no block.
class View {
 public:
  /// A constant, or an integer that is worked out from scalar inputs alone.
  struct Amount {
    Amount(const Val<u32>& count) : value(count.untyped()) {}
    Amount(const Val<u64>& count) : value(count.untyped()) {}
    Amount(int count) : value(constant<u32>(count).untyped()) {}

    detail::Value value;
  };

  struct Axis {
    Amount size;    ///< a u32; a launch with one of 2^31 or more is refused
    Amount stride;  ///< in elements
    /// Has a tensor map take a stride of 0 too, which costs an instruction for each tile.
    bool may_repeat = false;
  };

  enum class Access : std::uint8_t {
    Read,
    ReadInPlace,  ///< it may also be the very same elements as a view that is written
    Written,
  };

  static constexpr int kMostAxes = 8;

  /// Declares a buffer, whose elements are dense and row-major.
  View(Builder& k, detail::Text name, Type element, const std::vector<Amount>& sizes,
       Access access = Access::Read, int alignment = 1);
  /// Views a buffer input. The axes come outermost first. `alignment` is a promise in bytes: it
  /// divides the address, the length of the last axis, and the strides of the others.
  View(Builder& k, const Global<std::byte>& buffer, std::vector<Axis> axes,
       Access access = Access::Read, int alignment = 1, Site site = Site::current());

  const std::string& name() const;
  Type element() const;
  int rank() const { return static_cast<int>(axes_.size()); }
  Val<u32> size(int axis) const;
  const Amount& stride(int axis) const { return axes_.at(static_cast<std::size_t>(axis)).stride; }

  /// The elements from the first to the one at some leading indices.
  Val<u64> offset(const Vals<u32>& indices, Site site = Site::current()) const;
  Global<std::byte> at(const Vals<u32>& indices, Site site = Site::current()) const;
  /// The last two axes, at an index for each of the others. The last must be contiguous, and runs
  /// along a row, or if column-major, a column.
  GlobalMatrix matrix(const Vals<u32>& indices = {}, Layout layout = Layout::RowMajor,
                      Site site = Site::current()) const;

 private:
  friend class MappedMatrices;
  void require_lines(Site site) const;

  Global<std::byte> data_;
  std::vector<Axis> axes_;
  std::shared_ptr<const detail::HostView> on_host_;
};

}  // namespace ptxgen
