#pragma once

#include <memory>
#include <optional>
#include <ptxgen/layout.hpp>
#include <ptxgen/runtime.hpp>
#include <span>
#include <vector>

namespace ptxgen {

using Shape = std::vector<s64>;

/// An array on a device: a type, a shape, and strides into memory that views of it share.
///
/// A Tensor is a handle. Copies refer to the same elements and the same gradient, and `const`
/// protects neither. Host data goes in and out in row-major order, whatever the strides are.
/// An axis may be counted from the end: -1 is the last. A misfit throws ShapeError.
class Tensor {
 public:
  static Tensor empty(const Device& device, Type type, Shape shape,
                      Layout layout = Layout::RowMajor);
  /// Row-major, and from the pool, as Device::allocate_bytes() gives it for a stream.
  static Tensor empty(const Device& device, Type type, Shape shape, const Stream& stream);
  static Tensor zeros(const Device& device, Type type, Shape shape,
                      Layout layout = Layout::RowMajor);
  static Tensor ones(const Device& device, Type type, Shape shape,
                     Layout layout = Layout::RowMajor);
  /// A copy of a vector, an array or a span, of its element type.
  template <class Values>
  static Tensor from(const Device& device, const Values& values, const Shape& shape,
                     Layout layout = Layout::RowMajor) {
    Tensor tensor =
        empty(device, type_of<std::remove_cvref_t<decltype(*std::data(values))>>(), shape, layout);
    tensor.write(values);
    return tensor;
  }
  /// A view of somebody else's memory on that device, which must outlive it. Strides count
  /// elements, are not negative, and are row-major if not given.
  static Tensor wrap(const Device& device, void* data, Type type, Shape shape,
                     std::optional<Shape> strides = {});
  /// The same for memory that must not be written.
  static Tensor wrap_read_only(const Device& device, const void* data, Type type, Shape shape,
                               std::optional<Shape> strides = {});

  const Device& device() const;
  Type type() const;
  const Shape& shape() const;
  const Shape& strides() const;
  int rank() const { return static_cast<int>(shape().size()); }
  s64 size(int axis) const;
  s64 stride(int axis) const;
  /// The number of elements.
  s64 count() const;
  /// Of the elements, not of any gaps between them.
  std::size_t bytes() const;
  /// Of all the memory that it keeps alive, which for a view is more.
  std::size_t allocated_bytes() const;
  bool is_contiguous(Layout layout = Layout::RowMajor) const;
  /// From the first element to the last.
  const DeviceSpan& span() const;

  // To and from the host. These wait for the device, and touch only the view's own elements.
  // T must be the tensor's own type.

  template <Scalar T>
  std::vector<T> read() const {
    std::vector<T> values(static_cast<std::size_t>(count()));
    read_bytes(type_of<T>(), std::as_writable_bytes(std::span(values)));
    return values;
  }
  template <class Values>
  void write(const Values& values) const {
    const std::span elements(values);
    write_bytes(type_of<std::remove_cvref_t<decltype(elements[0])>>(), std::as_bytes(elements));
  }
  /// Sets every element. The value must fit the type.
  void fill(double value) const;
  /// This tensor if it is there already, and otherwise a row-major copy, with its gradient.
  Tensor to(const Device& other) const;

  // Views, which copy nothing and have no gradient.

  /// Another shape for the same elements in the same order; one size may be -1. Throws if the
  /// strides do not allow it.
  Tensor view(const Shape& wanted) const;
  /// The same, or nothing where view() would refuse the strides.
  std::optional<Tensor> try_view(Shape wanted) const;
  Tensor transpose(int axis = -2, int other = -1) const;
  /// The positions from `begin` up to `end` along an axis.
  Tensor slice(int axis, s64 begin, s64 end) const;
  /// One position, without its axis.
  Tensor select(int axis, s64 index) const;
  /// Repeats along new leading axes and axes of size 1, as NumPy does.
  Tensor broadcast_to(const Shape& wanted) const;
  /// For ops to run with the options of another handle of the same device.
  Tensor on(const Device& handle) const;

  // The ops in <ptxgen/ops/training.hpp> add to a gradient, if there is one.

  const std::optional<Tensor>& grad() const;
  /// It must have this tensor's shape, type and device. An empty one removes it.
  void set_grad(const std::optional<Tensor>& gradient) const;
  /// Makes a gradient of zeros if there is none.
  void zero_grad() const;

 private:
  struct State;
  explicit Tensor(State state);
  static Tensor borrowed(const Device& device, const void* data, Type type, Shape shape,
                         std::optional<Shape> strides, bool is_read_only);
  Tensor restrided(Shape shape, Shape strides, s64 skipped = 0) const;
  std::size_t index_of(int axis) const;
  void read_bytes(Type wanted, std::span<std::byte> bytes) const;
  void write_bytes(Type given, std::span<const std::byte> bytes) const;

  std::shared_ptr<State> state_;
};

}  // namespace ptxgen
