// Matrices in registers: accumulators, MMA operands, and what works on them.
#include <ptxgen/kernels/online_softmax.hpp>

#include "dsl/parts.hpp"

namespace ptxgen::python {
namespace {

using kernels::OnlineSoftmax;

/// `([(count, thread_stride), ...], repeats)`.
AxisLayout axis_in(nb::handle object) {
  const nb::tuple both = items_in(object);
  if (both.size() != 2) fail("an axis is (digits, repeats)");
  AxisLayout axis{.repeats = read<Known>(both[1])};
  for (const nb::handle digit : items_in(both[0])) {
    const Extent pair = read<Extent>(digit);
    axis.atom.push_back({pair.rows, pair.cols});
  }
  return axis;
}

void bind_layouts(nb::module_& module) {
  nb::class_<RegisterLayout>(module, "RegisterLayout")
      .def(
          "__init__",
          [](RegisterLayout* self, nb::handle rows, nb::handle cols) {
            new (self) RegisterLayout{axis_in(rows), axis_in(cols)};
          },
          "rows"_a, "cols"_a)
      .def_static("of_mma", RegisterLayout::of_mma, "shape"_a)
      .def_static("of_wgmma", RegisterLayout::of_wgmma, "shape"_a);
}

int own_index(Known index, int count) {
  if (index < 0 || index >= count)
    fail("a thread holds {} along that axis, so none is at {}", count, index.number);
  return index;
}

const Value& element_in(RegisterTile& tile, nb::handle at) {
  const Extent place = read<Extent>(at);
  return tile.own(place.rows, place.cols).untyped();
}

Vals<f32> of_rows(const RegisterTile& tile, nb::handle values) {
  if (is_traced(values) || number_in(values))
    return Vals<f32>(static_cast<std::size_t>(tile.own_rows()), read<Val<f32>>(values));
  Vals<f32> given = read<Vals<f32>>(values);
  if (std::ssize(given) != tile.own_rows())
    fail("a thread holds {} rows, and is given {} values", tile.own_rows(), given.size());
  return given;
}

void store_tile(RegisterTile& tile, nb::handle to, Known first_row, Known first_col) {
  if (nb::isinstance<SharedTile>(to))
    return tile.store(part_in<SharedTile>(to), first_row, first_col);
  if (first_row != 0 || first_col != 0) fail("only a shared tile takes a part of the elements");
  tile.store(part_in<Window>(to));
}

void bind_tile(nb::module_& module) {
  PartClass<RegisterTile>(module, "RegisterTile")
      .init([](Builder& k, const RegisterLayout& layout) { return RegisterTile(k, layout); }, "k"_a,
            "layout"_a)
      .get("own_rows", &RegisterTile::own_rows)
      .get("own_cols", &RegisterTile::own_cols)
      .def(
          "row",
          [](const RegisterTile& self, Known i) { return self.row(own_index(i, self.own_rows())); },
          "i"_a)
      .def(
          "col",
          [](const RegisterTile& self, Known j) { return self.col(own_index(j, self.own_cols())); },
          "j"_a)
      .def("__getitem__",
           [](RegisterTile& self, nb::handle at) {
             return to_python(snapshot(use(element_in(self, at))));
           })
      .def("__setitem__",
           [](RegisterTile& self, nb::handle at, nb::handle x) {
             detail::assign(element_in(self, at), read<Arg<f32>>(x));
           })
      .def("__imul__",
           [](nb::handle_t<RegisterTile> self, nb::handle factors) {
             auto& tile = part_in<RegisterTile>(self);
             tile *= of_rows(tile, factors);
             return nb::borrow(self);
           })
      .def("__isub__",
           [](nb::handle_t<RegisterTile> self, nb::handle terms) {
             auto& tile = part_in<RegisterTile>(self);
             tile -= of_rows(tile, terms);
             return nb::borrow(self);
           })
      .def("transposed", &RegisterTile::transposed)
      .def("clear", &RegisterTile::clear)
      .def(
          "map",
          [](RegisterTile& self, const nb::callable& update) {
            self.map([&](const Var<f32>& x, int i, int j) {
              return read<Val<f32>>(update(Val<f32>(x), i, j));
            });
          },
          "update"_a)
      .def(
          "keep_where",
          [](RegisterTile& self, const nb::callable& condition, Arg<f32> otherwise) {
            self.keep_where([&](int i, int j) { return read<Val<bool>>(condition(i, j)); },
                            otherwise);
          },
          "condition"_a, "otherwise"_a)
      .def("fold_rows", &RegisterTile::fold_rows, "operation"_a)
      .def("across_row", &RegisterTile::across_row, "operation"_a, "own"_a)
      .def("reduce_rows", &RegisterTile::reduce_rows, "operation"_a)
      .def(
          "load", [](RegisterTile& self, const Window& from) { self.load(from); }, "source"_a)
      .def("store", store_tile, "to"_a, "first_row"_a = 0, "first_col"_a = 0);
}

void bind_products(nb::module_& module) {
  PartClass<WarpTile>(module, "WarpTile")
      .init([](Builder& k, Extent block, Extent warps) { return WarpTile::of(k, block, warps); },
            "k"_a, "block"_a, "warps"_a)
      .get("row", [](const WarpTile& self) { return self.row; })
      .get("col", [](const WarpTile& self) { return self.col; })
      .get("shape", [](const WarpTile& self) { return self.extent; });
  PartClass<Accumulator, RegisterTile>(module, "Accumulator")
      .init([](Builder& k, Extent extent) { return Accumulator(k, extent); }, "k"_a, "shape"_a)
      .get("shape", &Accumulator::extent)
      .def(
          "mma",
          [](Accumulator& self, const Fragment& a, const Fragment& b,
             std::optional<int> first_col) {
            first_col ? self.add_product(a, b, *first_col) : self.add_product(a, b);
          },
          "a"_a, "b"_a, "first_col"_a = nb::none())
      .def(
          "fma",
          [](Accumulator& self, const SharedTile& a, Arg<u32> first_row, const SharedTile& b) {
            self.add_product(a, first_row, b);
          },
          "a"_a, "first_row"_a, "b"_a);
  PartClass<Fragment>(module, "Fragment")
      .init([](Builder& k, Fragment::Side side, Type element,
               Known length) { return Fragment(k, side, element, length); },
            "k"_a, "side"_a, "dtype"_a, "length"_a)
      .get("depth", &Fragment::depth)
      .get("words",
           [](Fragment& self) {
             nb::list words;
             for (const Var<u32>& word : self.words()) words.append(to_python(word.untyped()));
             return nb::tuple(nb::handle(words));
           })
      .def("load", &Fragment::load, "tile"_a, "row"_a, "col"_a)
      .def(
          "take",
          [](Fragment& self, Accumulator& sums, Known first_col) { self.take(sums, first_col); },
          "accumulator"_a, "first_col"_a);
  for (const auto& [name, load] : {std::pair("load_a", &load_a), {"load_b", &load_b}}) {
    define(
        module, name,
        [from = load](const SharedTile& tile, const WarpTile& warp, Known depth) {
          return from(tile, warp, depth, {});
        },
        "tile"_a, "warp"_a, "depth"_a);
  }
}

/// The library's, with the number of its rows.
struct Softmax {
  OnlineSoftmax own;
  int rows;

  Softmax(Builder& k, int own_rows, Arg<f32> scale) : own(k, own_rows, scale), rows(own_rows) {}
  Softmax(const Softmax&) = delete;
  Softmax& operator=(const Softmax&) = delete;
};

void bind_softmax(nb::module_& module) {
  PartClass<Softmax>(module, "OnlineSoftmax")
      .init([](Builder& k, const Accumulator& scores,
               Arg<f32> scale) { return Softmax(k, scores.own_rows(), scale); },
            "k"_a, "scores"_a, "scale"_a)
      .def(
          "absorb",
          [](Softmax& self, Accumulator& scores, Accumulator& results) {
            if (scores.own_rows() != self.rows || results.own_rows() != self.rows)
              fail("the scores and the results must have the rows that the softmax began with");
            self.own.absorb(scores, results);
          },
          "scores"_a, "results"_a)
      .def(
          "finish",
          [](Softmax& self, Known i) {
            const OnlineSoftmax::Total total = self.own.finish(own_index(i, self.rows));
            return nb::make_tuple(total.reciprocal, total.log_sum_exp);
          },
          "i"_a);
}

/// What a launch needs is worked out on the host, from the kernel's own values.
Split split_of(PythonBuilder& k, Arg<u32> parts, Arg<u32> tiles, Arg<u32> floats) {
  detail::Emitter& emitter = detail::Emitter::of(k);
  const auto formula = [&](const Use& amount) { return emitter.formula(emitter.atom(amount), {}); };
  k.needs_of_split = [parts = formula(parts), tiles = formula(tiles),
                      floats = formula(floats)](const Call& call) {
    std::size_t all = 0;
    if (parts(call) == 0 || __builtin_mul_overflow(parts(call) * tiles(call), floats(call), &all) ||
        all > SIZE_MAX / 8)
      throw ShapeError(
          fmt::format("{} tiles cannot be split in {} parts", tiles(call), parts(call)));
    return Split::Needs{static_cast<u32>(parts(call)), tiles(call), all};
  };
  return Split(k, "split_k_");
}

void bind_split(nb::module_& module) {
  PartClass<Split>(module, "Split")
      .init([](PythonBuilder& k, Arg<u32> parts, Arg<u32> tiles,
               Arg<u32> floats) { return split_of(k, parts, tiles, floats); },
            "k"_a, "parts"_a, "tiles"_a, "floats"_a)
      .get("scratch", [](const Split& self) { return TypedPointer::to(self.scratch(), Type::F32); })
      .def("arrive", &Split::arrive, "tile"_a, "consumer"_a = nb::none())
      .def(
          "add_up",
          [](const Split& self, RegisterTile& sums, Arg<u32> tile, Arg<u32> part,
             const Consumer* consumer) {
            return self.add_up(
                sums, [](int /*i*/) { return constant<bool>(true); }, tile, part, consumer);
          },
          "accumulator"_a, "tile"_a, "part"_a, "consumer"_a = nb::none());
}

}  // namespace

void bind_register_tiles(nb::module_& module) {
  bind_layouts(module);
  bind_tile(module);
  bind_products(module);
  bind_softmax(module);
  bind_split(module);
}

}  // namespace ptxgen::python
