#pragma once

#include <optional>
#include <ptxgen/ops/weights.hpp>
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

  /// What a call does with an array. _frameworks.py has the same numbers.
  enum class Use : std::uint8_t {
    Read,     ///< so a copy can stand for it
    Pointer,  ///< someone's kernel is given its address and strides; it may be read-only
    Written,
  };

  Tensor take(std::string_view name, nb::handle array, Use use);
  Tensor input(std::string_view name, nb::handle array) { return take(name, array, Use::Read); }
  Tensor output(std::string_view name, nb::handle array) {
    Tensor tensor = take(name, array, Use::Written);
    note_written(array);
    return tensor;
  }
  /// For DSL code, which needs to know what the elements are. Bools come as B8.
  Tensor numbers(std::string_view name, nb::handle array, Use use);
  /// As numbers() for a pointer, but gives only the address, and adds words for the array's type,
  /// alignment and layout. For a GPU's array that spares making a Tensor.
  u64 glance(std::string_view name, nb::handle array, std::vector<u64>& words);
  /// An array, a `ptxgen.Quantized`, or what `ptxgen.constant` gives.
  Weights weights(std::string_view name, nb::handle object);
  // These take None too.
  std::optional<Tensor> optional_input(std::string_view name, nb::handle array);
  std::optional<Tensor> optional_output(std::string_view name, nb::handle array);

  /// Keeps an object until the call ends.
  nb::handle keep(nb::object object) { return kept_.emplace_back(std::move(object)); }

  /// Whether the array's framework wants to know of writes to it.
  static bool counts_writes(nb::handle array);
  void note_written(nb::handle array);

  /// Runs the call's work without the GIL, and then tells the frameworks what has been written.
  template <class Work>
  void run(const Work& work) {
    try {
      without_gil(work);
    } catch (const ArgumentError&) {
      throw;  // before anything ran
    } catch (const std::exception&) {
      mark_written();
      throw;
    }
    mark_written();
  }

  /// Whether the first array is a framework's, and not a `ptxgen.Tensor`.
  bool is_foreign() const { return framework_ != nullptr; }
  /// Has that framework make a row-major array with the device of the first, and unless one is
  /// given, its type.
  std::pair<nb::object, Tensor> make_result(const Shape& shape, std::optional<Type> type = {});

  std::string_view op() const { return call_; }
  /// Null if none was given and there has been no array.
  const Device* device() const { return device_; }
  /// The framework's current stream, with its allocator.
  std::optional<Stream> stream();

  static bool is_array(nb::handle object);
  /// Such as "bool" or "float8_e4m3fnuz", which both arrive as untyped bytes.
  static std::string dtype_of(nb::handle array);

 private:
  Tensor view(std::string_view name, nb::handle array, const Framework& framework, Use use,
              bool is_plain);
  std::shared_ptr<void> allocate_scratch(std::size_t bytes);
  void mark_written() const;
  bool can_exchange(const Framework& framework, nb::handle array);
  void settle(std::string_view name, nb::handle array, const Framework* framework, int device_id);
  [[noreturn]] void refuse(std::string_view name, std::string_view reason) const;

  std::string_view call_;
  nb::object given_device_;
  const Device* device_ = nullptr;
  nb::handle first_;
  const Framework* framework_ = nullptr;  ///< of the first
  const void* unwatched_ = nullptr;       ///< the exchange API of a framework that has said so
  std::vector<nb::object> kept_;          ///< capsules and scratch arrays
  std::vector<nb::object> written_;
  std::vector<Tensor> borrowed_;  ///< the interpreter reaches only memory that a tensor views
};

}  // namespace ptxgen::python
