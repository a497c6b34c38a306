#include "operands.hpp"

#include <fmt/format.h>

#include <bit>
#include <unordered_map>

#include "dlpack.hpp"

namespace ptxgen::python {

/// One type of array, with its part of python/ptxgen/_frameworks.py.
struct Framework {
  nb::object type;
  std::string name;
  nb::object is_watched;
  nb::object is_plain;
  nb::object export_array;
  nb::object empty;
  nb::object empty_of;
  nb::object scratch;
  nb::object stream;
  nb::object gpu_of;
  nb::object mark_written;  ///< may be None
  /// If the type has it, this spares most calls into Python.
  const DLPackExchangeAPI* exchange;
};

namespace {

constexpr std::string_view kOwnName = "ptxgen";

template <class... Values>
nb::object call(const nb::object& function, const Values&... values) {
  return surviving_shutdown([&] { return function(values...); });
}

const DLPackExchangeAPI* exchange_of(nb::handle type) {
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return nullptr;
  const auto* exchange =
      static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  return exchange->header.version.major == DLPACK_MAJOR_VERSION &&
                 exchange->dltensor_from_py_object_no_sync != nullptr
             ? exchange
             : nullptr;
}

/// Null if the object is no framework's array.
const Framework* framework_of(nb::handle object) {
  // The GIL guards it.
  static auto& known = *new std::unordered_map<PyObject*, Framework>;
  static const Framework* last = nullptr;
  const nb::handle type = object.type();
  if (last != nullptr && last->type.is(type)) return last;
  if (const auto found = known.find(type.ptr()); found != known.end()) return last = &found->second;
  const nb::object rules = nb::module_::import_("ptxgen._frameworks").attr("framework_of")(type);
  if (rules.is_none()) return nullptr;
  Framework framework{nb::borrow(type),           nb::cast<std::string>(rules.attr("name")),
                      rules.attr("is_watched"),   rules.attr("is_plain"),
                      rules.attr("export"),       rules.attr("empty"),
                      rules.attr("empty_of"),     rules.attr("scratch"),
                      rules.attr("stream"),       rules.attr("gpu_of"),
                      rules.attr("mark_written"), exchange_of(type)};
  return &known.try_emplace(type.ptr(), std::move(framework)).first->second;
}

/// A capsule that is asked for with no version holds a DLManagedTensor.
const DLTensor& array_in(const nb::capsule& capsule) {
  return static_cast<const DLManagedTensor*>(capsule.data("dltensor"))->dl_tensor;
}

/// As Device::id() numbers them.
std::optional<int> device_id_of(DLDevice device, const Framework& framework, nb::handle array) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return -1;
    case kDLCUDA: return device.device_id;
    // DLPack gives all managed memory the number 0.
    case kDLCUDAManaged: return nb::cast<int>(call(framework.gpu_of, array));
    default: return std::nullopt;
  }
}

}  // namespace

Operands::Operands(std::string_view call, nb::handle device) : call_(call) {
  if (device.is_none()) return;
  given_device_ = nb::isinstance<Device>(device) ? nb::borrow(device) : as_device(device);
  device_ = &nb::cast<const Device&>(given_device_);
}

bool Operands::is_array(nb::handle object) {
  return nb::isinstance<Tensor>(object) || framework_of(object) != nullptr;
}

std::optional<Tensor> Operands::optional_input(std::string_view name, nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(input(name, array));
}

std::optional<Tensor> Operands::optional_output(std::string_view name, nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(output(name, array));
}

void Operands::refuse(std::string_view name, std::string_view reason) const {
  throw ArgumentError(fmt::format("{}: {} {}", call_, name, reason));
}

Tensor Operands::take(std::string_view name, nb::handle array, Use use) {
  if (nb::isinstance<Tensor>(array)) {
    const Tensor& tensor = nb::cast<const Tensor&>(array);
    if (device_ == nullptr) device_ = &tensor.device();
    settle(name, array, nullptr, tensor.device().id());
    if (&tensor.device().options() == &device_->options()) return tensor;
    return tensor.on(*device_);
  }
  const Framework* framework = framework_of(array);
  if (framework == nullptr) {
    throw nb::type_error(
        fmt::format("{}: {} must be a NumPy, PyTorch or CuPy array or a ptxgen.Tensor, not {}",
                    call_, name, nb::inst_name(array).c_str())
            .c_str());
  }
  // A graph must read the array itself at each replay, and not a copy of it as it is now.
  if (keep_for_graph(array) && use == Use::Read) use = Use::Pointer;
  return view(name, array, *framework, use, can_exchange(*framework, array));
}

std::string Operands::dtype_of(nb::handle array) {
  const std::string name = nb::str(nb::getattr(array, "dtype", nb::str("bool"))).c_str();
  return name.substr(name.rfind('.') + 1);
}

Tensor Operands::numbers(std::string_view name, nb::handle array, Use use) {
  Tensor tensor = take(name, array, use);
  if (use == Use::Written) note_written(array);
  if (!is_untyped(tensor.type())) return tensor;
  const std::string dtype = dtype_of(array);
  if (dtype != "bool" && dtype != "b8")
    refuse(name, fmt::format("must hold bools, integers or floats, not {}", dtype));
  return tensor;
}

u64 Operands::glance(std::string_view name, nb::handle array, std::vector<u64>& words) {
  const auto describe = [&](u64 address, u64 type, std::span<const s64> shape, const s64* strides) {
    words.push_back(type << 16 | shape.size() << 4 | address % 16);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      words.push_back(static_cast<u64>(shape[axis]));
      words.push_back(static_cast<u64>(strides[axis]));
    }
    return address;
  };
  static const nb::handle own_type = nb::type<Tensor>();
  const bool is_own = array.type().is(own_type);
  const Framework* framework = is_own ? nullptr : framework_of(array);
  if (framework != nullptr && can_exchange(*framework, array)) {
    DLTensor seen;
    const bool is_seen =
        framework->exchange->dltensor_from_py_object_no_sync(array.ptr(), &seen) == 0;
    if (!is_seen) PyErr_Clear();  // numbers() words the refusal
    if (is_seen && seen.device.device_type == kDLCUDA && seen.strides != nullptr) {
      settle(name, array, framework, seen.device.device_id);
      keep_for_graph(array);
      return describe(reinterpret_cast<u64>(seen.data) + seen.byte_offset,
                      u64{std::bit_cast<u32>(seen.dtype)} << 8,
                      {seen.shape, static_cast<std::size_t>(seen.ndim)}, seen.strides);
    }
  }
  const Tensor tensor = numbers(name, array, Use::Pointer);
  if (!is_own) borrowed_.push_back(tensor);
  return describe(tensor.span().address, static_cast<u64>(tensor.type()), tensor.shape(),
                  tensor.strides().data());
}

Weights Operands::weights(std::string_view name, nb::handle object) {
  // The GIL guards it.
  static auto& constant_type = *new nb::object;
  if (nb::isinstance<Quantized>(object)) return nb::cast<const Quantized&>(object);
  if (!constant_type.is_valid())
    constant_type = nb::module_::import_("ptxgen._records").attr("Constant");
  if (!object.type().is(constant_type)) return input(name, object);
  return {input(name, kept_.emplace_back(object.attr("array"))), true};
}

bool Operands::can_exchange(const Framework& framework, nb::handle array) {
  const auto holds = [](const nb::object& answer) { return answer.ptr() == Py_True; };
  if (framework.exchange == nullptr) return false;
  if (unwatched_ != framework.exchange && holds(call(framework.is_watched))) return false;
  unwatched_ = framework.exchange;
  return holds(call(framework.is_plain, array));
}

Tensor Operands::view(std::string_view name, nb::handle array, const Framework& framework, Use use,
                      bool is_plain) {
  DLTensor described;
  std::optional<Type> named_type;
  bool is_read_only = false;
  try {
    if (!is_plain) {
      const nb::object exported = call(framework.export_array, array, static_cast<int>(use));
      described = array_in(nb::cast<nb::capsule>(kept_.emplace_back(exported[0])));
      named_type = type_named(nb::cast<std::string>(exported[1]));
      is_read_only = nb::cast<bool>(exported[2]);
    } else if (framework.exchange->dltensor_from_py_object_no_sync(array.ptr(), &described) != 0) {
      nb::raise_python_error();
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    // PyTorch follows its reason with a backtrace.
    const std::string reason = nb::str(error.value()).c_str();
    refuse(name, "cannot be passed: " + reason.substr(0, reason.find('\n')));
  }

  const std::optional<Type> type = named_type ? named_type : dlpack::type_of(described.dtype);
  if (!type) refuse(name, "must have elements of 1, 2, 4 or 8 bytes");
  const std::optional<int> device_id = device_id_of(described.device, framework, array);
  if (!device_id) refuse(name, "is on neither the CPU nor a CUDA device");
  settle(name, array, &framework, *device_id);

  const auto axes = [&](const s64* values) { return Shape(values, values + described.ndim); };
  void* data = static_cast<std::byte*>(described.data) + described.byte_offset;
  if (is_plain && (reinterpret_cast<u64>(data) & (static_cast<u64>(size_of(*type)) - 1)) != 0)
    return view(name, array, framework, use, false);
  auto strides =
      described.strides != nullptr ? std::optional(axes(described.strides)) : std::nullopt;
  return is_read_only
             ? Tensor::wrap_read_only(*device_, data, *type, axes(described.shape),
                                      std::move(strides))
             : Tensor::wrap(*device_, data, *type, axes(described.shape), std::move(strides));
}

void Operands::settle(std::string_view name, nb::handle array, const Framework* framework,
                      int device_id) {
  if (device_ == nullptr) device_ = &plain_device(device_id);
  if (!first_.is_valid()) {
    first_ = array;
    framework_ = framework;
  }
  if (device_id != device_->id()) {
    refuse(name, fmt::format("is on {}, and the call on {}",
                             device_id < 0 ? "cpu" : fmt::format("cuda:{}", device_id),
                             device_->label()));
  }
  if (framework == framework_ || !device_->is_gpu()) return;
  const auto name_of = [](const Framework* each) {
    return each != nullptr ? std::string_view(each->name) : kOwnName;
  };
  if (name_of(framework) == name_of(framework_)) return;
  refuse(name, fmt::format("is {}'s, and the call runs on {}'s stream; share it by DLPack",
                           name_of(framework), name_of(framework_)));
}

std::pair<nb::object, Tensor> Operands::make_result(const Shape& shape, std::optional<Type> type) {
  nb::object array = surviving_shutdown([&] {
    return type ? framework_->empty_of(first_, name_of(*type), to_python(shape))
                : framework_->empty(first_, *to_python(shape));
  });
  keep_for_graph(array);
  const Framework& framework = *framework_of(array);
  Tensor tensor = view("the result", array, framework, Use::Written, framework.exchange != nullptr);
  return {std::move(array), std::move(tensor)};
}

bool Operands::counts_writes(nb::handle array) {
  const Framework* framework = nb::isinstance<Tensor>(array) ? nullptr : framework_of(array);
  return framework != nullptr && !framework->mark_written.is_none();
}

void Operands::note_written(nb::handle array) {
  if (counts_writes(array)) written_.push_back(nb::borrow(array));
}

void Operands::mark_written() const {
  for (const nb::object& array : written_) call(framework_of(array)->mark_written, array);
}

/// The framework may reuse it once the call has returned, in the order of the call's stream.
std::shared_ptr<void> Operands::allocate_scratch(std::size_t bytes) {
  return with_gil([&] {
    const nb::object made = kept_.emplace_back(call(framework_->scratch, first_, bytes));
    return std::shared_ptr<void>(std::shared_ptr<void>(), pointer_to(nb::cast<u64>(made[1])));
  });
}

std::optional<Stream> Operands::stream() {
  if (framework_ == nullptr || !device_->is_gpu()) return std::nullopt;
  void* native = nullptr;
  if (framework_->exchange == nullptr) {
    native = pointer_to(nb::cast<u64>(call(framework_->stream, device_->id())));
  } else if (framework_->exchange->current_work_stream(kDLCUDA, device_->id(), &native) != 0) {
    nb::raise_python_error();
  }
  return device_->wrap_stream(native).with_allocator(
      [this](std::size_t bytes) { return allocate_scratch(bytes); });
}

}  // namespace ptxgen::python
