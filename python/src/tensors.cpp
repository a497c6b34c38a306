// `ptxgen.Tensor`. python/ptxgen/_tensors.py makes them.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/ndarray.h>

#include <cstring>
#include <memory>
#include <ptxgen/ops.hpp>

#include "cpu/heap.hpp"
#include "dlpack.hpp"
#include "operands.hpp"

namespace ptxgen::python {
namespace {

Type require_type(std::string_view name) {
  if (const std::optional<Type> type = type_named(name)) return *type;
  throw ArgumentError(fmt::format("there is no type '{}'", name));
}

/// From the pool, so that dropping it waits for nothing.
Tensor pooled(const Device& device, Type type, Shape shape) {
  return Tensor::empty(device, type, std::move(shape), device.default_stream());
}

s64 integer(nb::handle object) {
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
  return value;
}

Tensor sliced(const Tensor& tensor, int axis, const nb::slice& slice) {
  const auto [begin, end, step, length] =
      slice.compute(static_cast<std::size_t>(tensor.size(axis)));
  if (step != 1) throw nb::index_error("a slice of a tensor must have a step of 1");
  return tensor.slice(axis, begin, begin + static_cast<s64>(length));
}

Tensor selected(const Tensor& tensor, int axis, s64 index) {
  const s64 size = tensor.size(axis);
  if (index < -size || index >= size)
    throw nb::index_error(
        fmt::format("an axis of size {} has no position {}", size, index).c_str());
  return tensor.select(axis, index < 0 ? index + size : index);
}

Tensor indexed(Tensor tensor, nb::handle index) {
  const nb::tuple items =
      nb::isinstance<nb::tuple>(index) ? nb::borrow<nb::tuple>(index) : nb::make_tuple(index);
  int remaining = static_cast<int>(items.size());
  int axis = 0;
  bool has_ellipsis = false;
  for (const nb::handle item : items) {
    --remaining;
    if (item.is(nb::ellipsis())) {
      if (std::exchange(has_ellipsis, true)) throw nb::index_error("only one ... is allowed");
      axis = std::max(axis, tensor.rank() - remaining);
    } else if (axis == tensor.rank()) {
      throw nb::index_error("there are more indices than axes");
    } else if (nb::isinstance<nb::slice>(item)) {
      tensor = sliced(tensor, axis++, nb::borrow<nb::slice>(item));
    } else if (nb::isinstance<nb::bool_>(item)) {
      throw nb::type_error("a tensor takes no masks");
    } else {
      tensor = selected(tensor, axis, integer(item));
    }
  }
  return tensor;
}

Tensor viewed(const Tensor& tensor, const nb::args& sizes) {
  Shape shape;
  if (sizes.size() == 1 && nb::try_cast(sizes[0], shape)) return tensor.view(shape);
  shape.reserve(sizes.size());
  for (const nb::handle size : sizes) shape.push_back(integer(size));
  return tensor.view(shape);
}

DLDevice dlpack_device(const Device& device) {
  return {device.is_gpu() ? kDLCUDA : kDLCPU, std::max(device.id(), 0)};
}

/// Keeps a tensor for another library. That may use it on streams that the pool knows nothing of,
/// so at the end of the loan it stays until they are all done.
nb::capsule loan_of(const Tensor& tensor) {
  // The sanitizer takes borrowed memory as written, which the other library may do unseen.
  tensor.device().borrow(pointer_to(tensor.span().address), tensor.span().bytes.value());
  const auto end = [](void* lent) noexcept {
    std::shared_ptr<const Tensor> owned(static_cast<Tensor*>(lent));
    const Device device = owned->device();
    const std::size_t bytes = owned->allocated_bytes();
    device.keep_until_idle(std::move(owned), bytes);
  };
  return {new Tensor(tensor), end};
}

/// An array of one of nanobind's kinds, which shares the tensor's memory and keeps it alive.
template <class Kind>
nb::object shared_as(const Tensor& tensor) {
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto [device_type, device_id] = dlpack_device(tensor.device());
  const auto [code, bits, lanes] = dlpack::element_of(tensor.type());
  return nb::ndarray<Kind>(pointer_to(tensor.span().address), shape.size(), shape.data(),
                           loan_of(tensor), tensor.strides().data(), {code, bits, lanes},
                           device_type, device_id)
      .cast(nb::rv_policy::reference);
}

nb::object to_dlpack(const Tensor& tensor, std::optional<s64> stream, const nb::kwargs& options) {
  // -1 asks for no waiting, and 0 and 1 are the default stream, which tensors use.
  const Device& device = tensor.device();
  if (device.is_gpu() && stream && *stream > 1)
    device.wrap_stream(pointer_to(static_cast<u64>(*stream)))
        .wait(device.default_stream().record());
  return shared_as<nb::array_api>(tensor).attr("__dlpack__")(**options);
}

nb::object to_numpy(const Tensor& tensor) {
  // The CPU has nothing else to wait for, and would give what the recorded work has yet to write.
  if (tensor.device().is_capturing()) tensor.device().synchronize();
  const Device& cpu = plain_device(-1);
  const Tensor host = without_gil([&] {
    return (tensor.type() == Type::BF16 || is_fp8(tensor.type()) ? ops::convert(tensor, Type::F32)
                                                                 : tensor)
        .to(cpu);
  });
  const nb::object array = shared_as<nb::numpy>(host);
  return host.span().address == tensor.span().address ? array.attr("copy")() : array;
}

/// NumPy converts the result to the type that it asked for.
nb::object for_numpy(const Tensor& tensor, nb::handle /*dtype*/, std::optional<bool> copy) {
  if (copy == false) throw ArgumentError("only numpy.from_dlpack takes a tensor without a copy");
  return to_numpy(tensor);
}

Tensor upload(nb::handle array, const Device& device) {
  Operands operands("tensor");
  const Tensor host = operands.input("values", array);
  if (host.device().is_gpu() || !host.is_contiguous())
    throw ArgumentError("only a row-major array of the host's can be uploaded");
  const WithoutGil released;
  Tensor tensor = pooled(device, host.type(), host.shape());
  device.borrow(pointer_to(tensor.span().address), host.bytes())
      .write({static_cast<const std::byte*>(pointer_to(host.span().address)), host.bytes()});
  return tensor;
}

/// From the first element to the last, gaps and all. It borrows neither tensor's memory, which the
/// sanitizer would then take as written.
void copy_span(const Tensor& from, const Tensor& to) {
  const std::size_t bytes = from.span().bytes.value();
  if (to.span().bytes != bytes || to.device().is_gpu() || from.device().is_gpu())
    throw ArgumentError("a span is copied to one of the same size, and only on the CPU");
  std::memmove(pointer_to(to.span().address), pointer_to(from.span().address), bytes);
  cpu::Heap::instance()->note_copied(to.span().address, from.span().address, bytes);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", nb::is_final(),
                     "An array on a device, used on its default stream. Indices give views.")
      .def_prop_ro("shape", [](const Tensor& tensor) { return to_python(tensor.shape()); })
      .def_prop_ro(
          "strides", [](const Tensor& tensor) { return to_python(tensor.strides()); },
          "In elements.")
      .def_prop_ro("dtype", [](const Tensor& tensor) { return name_of(tensor.type()); })
      .def_prop_ro("device", [](const Tensor& tensor) { return Device(tensor.device()); })
      .def_prop_ro("nbytes", &Tensor::bytes, "Of its elements.")
      .def("__len__", [](const Tensor& tensor) { return tensor.size(0); })
      .def("__getitem__", indexed, "index"_a)
      .def("view", viewed, "shape"_a, "The same elements in another shape. One size may be -1.")
      .def("transpose", &Tensor::transpose, "axis"_a = -2, "other"_a = -1)
      .def("numpy", to_numpy,
           "Waits for the device, and gives a copy. bf16 and fp8 come as float32.")
      .def("__array__", for_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(), "options"_a)
      .def("__dlpack_device__",
           [](const Tensor& tensor) {
             const DLDevice device = dlpack_device(tensor.device());
             return nb::make_tuple(int{device.device_type}, device.device_id);
           })
      .def("__repr__", [](const Tensor& tensor) {
        return fmt::format("<ptxgen.Tensor {} [{}] on {}>", name_of(tensor.type()),
                           fmt::join(tensor.shape(), ", "), tensor.device().label());
      });

  module.def(
      "empty",
      [](Shape shape, std::string_view dtype, const Device& device) {
        return pooled(device, require_type(dtype), std::move(shape));
      },
      "shape"_a, "dtype"_a, "device"_a, nb::call_guard<WithoutGil>());
  module.def(
      "zeros",
      [](Shape shape, std::string_view dtype, const Device& device) {
        Tensor tensor = pooled(device, require_type(dtype), std::move(shape));
        tensor.fill(0);
        return tensor;
      },
      "shape"_a, "dtype"_a, "device"_a, nb::call_guard<WithoutGil>());
  module.def("upload", upload, "array"_a, "device"_a);
  module.def(
      "address_of", [](const Tensor& tensor) { return tensor.span().address; }, "tensor"_a);
  module.def("copy_span", copy_span, "source"_a, "to"_a, nb::call_guard<WithoutGil>());
}

}  // namespace ptxgen::python
