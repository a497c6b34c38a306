// Buffers and views, with indexing; loads, stores and atomics.
#include "dsl/parts.hpp"

namespace ptxgen::python {
namespace {

TypedPointer advanced(const TypedPointer& from, const Value& index) {
  return {advance(from.pointer, use(index), size_of(from.element)), from.element};
}

TypedPointer element_at(const TypedPointer& array, const nb::tuple& indices) {
  if (indices.size() != std::max<std::size_t>(array.shape.size(), 1)) {
    if (array.shape.empty())
      fail("a Buffer takes one index; for more, annotate the parameter as dsl.View[...]");
    fail("this array takes {} indices, not {}", array.shape.size(), indices.size());
  }
  detail::Pointer place = array.pointer;
  int stride = size_of(array.element);
  for (std::size_t axis = indices.size(); axis-- > 0;) {
    const Value index = index_in(indices[axis]);
    if (array.shape.empty()) return advanced(array, index);
    if (index.is_constant() && index.bits >= static_cast<u64>(array.shape[axis]))
      fail("an axis of size {} has no position {}", array.shape[axis],
           nb::repr(indices[axis]).c_str());
    place = advance(place, use(index), std::exchange(stride, stride * array.shape[axis]));
  }
  return {place, array.element};
}

/// The address of some leading indices.
TypedPointer place_in(const View& view, const nb::tuple& indices) {
  Vals<u32> place;
  for (const nb::handle index : indices)
    place.emplace_back(is_traced(index) ? cast_to(Type::U32, index_in(index))
                                        : value_in(index, Type::U32));
  return TypedPointer::to(view.at(place), view.element());
}

TypedPointer element_at(const View& view, const nb::tuple& indices) {
  if (std::ssize(indices) != view.rank())
    fail("'{}' has {} axes, and is given {} indices", view.name(), view.rank(), indices.size());
  return place_in(view, indices);
}

nb::object load_one(const TypedPointer& from, Arg<bool> when, nb::handle otherwise) {
  return to_python(detail::load(from.pointer, 1, when, use(value_in(otherwise, from.element)))[0]);
}

void store_one(const TypedPointer& to, nb::handle x, Arg<bool> when) {
  const Value value = value_in(x, to.element);
  detail::store(to.pointer, {&value, 1}, when);
}

template <class Array>
void bind_indexing(PartClass<Array>& arrays) {
  arrays
      .def("__getitem__",
           [](const Array& self, nb::handle at) {
             return load_one(element_at(self, indices_in(at)), true, nb::int_(0));
           })
      .def("__setitem__",
           [](const Array& self, nb::handle at, nb::handle x) {
             store_one(element_at(self, indices_in(at)), x, true);
           })
      // Python would otherwise index it for ever.
      .def("__iter__", [](const Array& /*self*/) {
        fail("an array is indexed an element at a time; write `with k.for_(begin, end) as i:`");
      });
  for (const char* name : {"sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "lt", "le", "gt",
                           "ge", "eq", "ne", "radd", "neg"}) {
    arrays.def(fmt::format("__{}__", name).c_str(),
               [](const Array& /*self*/, const nb::args& /*other*/) {
                 fail(
                     "each thread computes on single elements; index the array, as in x[i]. An "
                     "address is only `buffer + index`");
               });
  }
}

void bind_buffers(nb::module_& module) {
  PartClass<TypedPointer> buffers(module, "Buffer", nb::is_generic());
  bind_indexing(buffers);
  buffers.get("dtype", [](const TypedPointer& self) { return self.element; })
      .def("__add__", [](const TypedPointer& self,
                         nb::handle index) { return advanced(self, index_in(index)); })
      .def("__len__",
           [](const TypedPointer& /*self*/) {
             fail(
                 "a Buffer has no length; pass one as a dsl.u32, or take a dsl.View, which has a "
                 "shape");
           })
      .def(
          "at",
          [](const TypedPointer& self, const nb::args& indices) {
            return element_at(self, indices);
          },
          "indices"_a)
      .def(
          "as_",
          [](const TypedPointer& self, Type element) {
            if (element == Type::Pred) fail("a predicate cannot lie in memory; use u8");
            return TypedPointer{self.pointer, element};
          },
          "dtype"_a);
}

View::Amount amount_in(nb::handle object) {
  if (is_traced(object) && value_in(object).type == Type::U64) return read<Val<u64>>(object);
  return read<Val<u32>>(object);
}

View view_of(Builder& k, const TypedPointer& buffer, nb::handle shape, nb::handle strides,
             Known alignment) {
  const nb::tuple sizes = items_in(shape);
  const nb::tuple steps = items_in(strides);
  if (sizes.size() != steps.size()) fail("a view needs as many strides as sizes");
  std::vector<View::Axis> axes;
  axes.reserve(sizes.size());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis)
    axes.push_back({amount_in(sizes[axis]), amount_in(steps[axis])});
  return {k, buffer.in<Space::Global>(), std::move(axes), View::Access::Read, alignment};
}

template <class Get>
nb::tuple for_each_axis(const View& view, const Get& get) {
  std::vector<Value> values;
  values.reserve(static_cast<std::size_t>(view.rank()));
  for (int axis = 0; axis < view.rank(); ++axis) values.push_back(get(axis));
  return nb::tuple(nb::handle(to_python(values)));
}

void bind_views(nb::module_& module) {
  PartClass<View> views(module, "View", nb::is_generic());
  bind_indexing(views);
  views
      .init([](Builder& k, const TypedPointer& buffer, nb::handle shape, nb::handle strides,
               Known alignment) { return view_of(k, buffer, shape, strides, alignment); },
            "k"_a, "buffer"_a, "shape"_a, "strides"_a, "alignment"_a = 1)
      .get("dtype", &View::element)
      .get("shape",
           [](const View& self) {
             return for_each_axis(self, [&](int axis) { return self.size(axis).untyped(); });
           })
      .get("strides",
           [](const View& self) {
             return for_each_axis(self, [&](int axis) { return self.stride(axis).value; });
           })
      .def(
          "at", [](const View& self, const nb::args& indices) { return place_in(self, indices); },
          "indices"_a)
      .def(
          "matrix",
          [](const View& self, const nb::args& indices, Layout layout) {
            return self.matrix(read<Vals<u32>>(indices), layout);
          },
          "indices"_a, "layout"_a = "row-major");
}

Use updating(std::string_view what, const TypedPointer& at, nb::handle x) {
  return use(operands_of(what, Takes::Numbers, {to_python(value_in(x, at.element))})[0]);
}

void bind_accesses(nb::module_& module) {
  using At = const TypedPointer&;
  define(module, "load", load_one, "at"_a, "when"_a = true, "otherwise"_a = 0);
  define(module, "store", store_one, "at"_a, "x"_a, "when"_a = true);
  define(
      module, "load_vector",
      [](At at, Known count, Arg<bool> when) {
        return to_python(
            detail::load(at.pointer, count, when, use(Value::constant(at.element, 0))));
      },
      "at"_a, "count"_a, "when"_a = true);
  define(
      module, "store_vector",
      [](At at, nb::handle items, Arg<bool> when) {
        std::vector<Value> values;
        for (const nb::handle item : items_in(items)) values.push_back(value_in(item, at.element));
        detail::store(at.pointer, values, when);
      },
      "at"_a, "values"_a, "when"_a = true);
  define(
      module, "load_floats",
      [](At at, Known count, Arg<bool> when) {
        return detail::load_floats(at.pointer, at.element, count, when);
      },
      "at"_a, "count"_a, "when"_a = true);
  define(
      module, "store_floats",
      [](At at, const Vals<f32>& values, Arg<bool> when) {
        detail::store_floats(at.pointer, at.element, values, when);
      },
      "at"_a, "values"_a, "when"_a = true);
  define(
      module, "atomic",
      [](Atomic operation, At at, nb::handle x) {
        return to_python(detail::atomic(operation, at.pointer, updating("atomic", at, x)));
      },
      "operation"_a, "at"_a, "x"_a);
  define(
      module, "compare_and_swap",
      [](At at, nb::handle expected, nb::handle desired) {
        const Use old = updating("compare_and_swap", at, expected);
        return to_python(
            detail::compare_and_swap(at.pointer, old, updating("compare_and_swap", at, desired)));
      },
      "at"_a, "expected"_a, "desired"_a);
}

}  // namespace

Value index_in(nb::handle object) {
  if (nb::isinstance<nb::slice>(object) || object.is(nb::ellipsis()))
    fail("each thread takes single elements, and not slices; index with an integer");
  if (!is_traced(object) && !number_in(object))
    fail("an index must be an integer, not {}", kind_of(object));
  const Value index = value_in(object);
  if (!is_integer(index.type)) fail("an index must be an integer, not {}", name_of(index.type));
  return size_of(index.type) >= 4 ? index : cast_to(Type::S32, index);
}

void bind_memory(nb::module_& module) {
  bind_buffers(module);
  bind_views(module);
  bind_accesses(module);
}

}  // namespace ptxgen::python
