#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bindings.hpp"

namespace ptxgen::python {

struct Framework;

/// The arrays of one call, seen as tensors without a copy. It must outlive those tensors' use, and
/// needs the GIL.
///
/// The first array decides where the call runs, and on a GPU, on which stream.
class Operands {
 public:
  /// `device`, unless it is null, is where the arrays must be, and gives the call its options.
  explicit Operands(std::string_view call, const Device* device = nullptr)
      : call_(call), device_(device) {}
  /// The same for a `ptxgen.Device`, its name, or None.
  Operands(std::string_view call, nb::handle device);

  Tensor input(std::string_view name, nb::handle array) { return take(name, array, false); }
  /// For an array that a kernel may write to, which no copy can stand for.
  Tensor output(std::string_view name, nb::handle array) { return take(name, array, true); }
  // These take None too.
  std::optional<Tensor> optional_input(std::string_view name, nb::handle array);
  std::optional<Tensor> optional_output(std::string_view name, nb::handle array);

  /// Whether the first array is a framework's, and not a `ptxgen.Tensor`.
  bool is_foreign() const { return framework_ != nullptr; }
  /// Has that framework make a row-major array with the type and device of the first.
  std::pair<nb::object, Tensor> make_result(const Shape& shape);

  /// Null if none was given and there has been no array.
  const Device* device() const { return device_; }
  /// The framework's current stream.
  std::optional<Stream> stream() const;

  static bool is_array(nb::handle object);

 private:
  Tensor take(std::string_view name, nb::handle array, bool is_written);
  Tensor view(std::string_view name, nb::handle array, const Framework& framework, bool is_written,
              bool is_plain);
  bool can_exchange(const Framework& framework, nb::handle array);
  void settle(std::string_view name, nb::handle array, const Framework* framework, int device_id);
  [[noreturn]] void refuse(std::string_view name, std::string_view reason) const;

  std::string_view call_;
  nb::object given_device_;
  const Device* device_ = nullptr;
  nb::handle first_;
  const Framework* framework_ = nullptr;  ///< of the first
  const void* unwatched_ = nullptr;       ///< the exchange API of a framework that has said so
  std::vector<nb::object> capsules_;
};

}  // namespace ptxgen::python
