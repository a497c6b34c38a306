// Matrices in global and shared memory, and the pipeline between them.
#include "dsl/parts.hpp"
#include "tile/axes.hpp"

namespace ptxgen::python {
namespace {

void bind_formats(nb::module_& module) {
  nb::class_<TileFormat>(module, "TileFormat")
      .def(
          "__init__",
          [](TileFormat* self, Type element, Extent extent, Layout layout,
             std::optional<int> padding) {
            new (self) TileFormat(check_format({element, extent, layout, padding}, {}));
          },
          "dtype"_a, "shape"_a, "layout"_a = "row-major", "padding"_a = nb::none())
      .def_ro("dtype", &TileFormat::element)
      .def_ro("shape", &TileFormat::extent)
      .def_ro("layout", &TileFormat::layout)
      .def_ro("padding", &TileFormat::padding)
      .def_prop_ro("bytes", &TileFormat::bytes);
}

void bind_matrices(nb::module_& module) {
  const PartClass<Window> windows(module, "Window");
  PartClass<GlobalMatrix>(module, "GlobalMatrix")
      .init(
          [](const TypedPointer& data, const Val<u32>& rows, const Val<u32>& cols,
             const Val<u32>& stride, Layout layout, std::optional<int> alignment,
             nb::handle gather) {
            GlobalMatrix matrix{data.in<Space::Global>(),
                                data.element,
                                layout,
                                rows,
                                cols,
                                stride,
                                alignment.value_or(size_of(data.element))};
            if (gather.is_none()) return matrix;
            matrix.gather = [find = nb::borrow(gather)](const Val<u32>& row,
                                                        const Val<bool>& exists) {
              return read<Val<u64>>(find(row, exists));
            };
            return matrix;
          },
          "data"_a, "rows"_a, "cols"_a, "stride"_a, "layout"_a = "row-major",
          "alignment"_a = nb::none(), "gather"_a = nb::none())
      .get("rows", [](const GlobalMatrix& self) { return self.rows; })
      .get("cols", [](const GlobalMatrix& self) { return self.cols; })
      .def("at", &GlobalMatrix::at, "row"_a, "col"_a);
}

TypedPointer element_of(const SharedTile& tile, Arg<u32> row, Arg<u32> col) {
  return TypedPointer::to(tile.at(row, col), tile.format().element);
}

void bind_shared_tiles(nb::module_& module) {
  const auto element_at = [](const SharedTile& tile, nb::handle at) {
    const Vals<u32> place = read<Vals<u32>>(indices_in(at));
    if (place.size() != 2) fail("a tile takes a row and a column");
    return as_part(element_of(tile, place[0], place[1]));
  };
  PartClass<SharedTile>(module, "SharedTile")
      .init([](Builder& k, const TileFormat& format,
               std::string_view name) { return SharedTile(k, named(name), format); },
            "k"_a, "format"_a, "name"_a = "tile")
      .get("format", &SharedTile::format)
      .get("data",
           [](const SharedTile& self) {
             return TypedPointer::to(self.data(), self.format().element);
           })
      .def("transposed", &SharedTile::transposed)
      .def("at", element_of, "row"_a, "col"_a)
      .def("__getitem__",
           [=](const SharedTile& self, nb::handle at) -> nb::object {
             return element_at(self, at)[nb::int_(0)];
           })
      .def("__setitem__", [=](const SharedTile& self, nb::handle at, nb::handle x) {
        element_at(self, at)[nb::int_(0)] = x;
      });
  define(
      module, "tile_at",
      [](const TypedPointer& data, const TileFormat& format) {
        return SharedTile(data.in<Space::Shared>(), format);
      },
      "data"_a, "format"_a);
  define(
      module, "copy",
      [](const SharedTile& to, nb::handle from) {
        nb::isinstance<SharedTile>(from) ? copy(to, part_in<SharedTile>(from))
                                         : copy(to, part_in<Window>(from));
      },
      "to"_a, "source"_a);
}

/// A Pipeline::Fill or a Pipeline::Compute. Python has a stage as its index.
Pipeline::Fill staged(nb::handle function) {
  if (function.is_none()) return {};
  return [own = nb::borrow(function)](const Stage& stage, const Val<u32>& step) {
    own(stage.index, step);
  };
}

void run_slices(Pipeline& pipeline, Arg<u32> steps, nb::handle fill, Known count,
                const nb::callable& fetch, const nb::callable& compute, nb::handle finish) {
  Pipeline::Slices slices{
      count, [&](const Stage& stage, int slice, int buffer) { fetch(stage.index, slice, buffer); },
      [&](int buffer) { compute(buffer); }};
  if (!finish.is_none()) slices.finish = [&](const Val<u32>& step) { finish(step); };
  watching(true, nb::make_tuple(fill, fetch, compute, finish),
           [&] { pipeline.run(steps, staged(fill), slices); });
}

void run_phases(Pipeline& pipeline, Arg<u32> steps, nb::handle pairs) {
  std::vector<Pipeline::Phase> phases;
  for (const nb::handle pair : items_in(pairs)) {
    const nb::tuple both = items_in(pair);
    if (both.size() != 2 || both[0].is_none() || both[1].is_none())
      fail("a phase is (fill, compute)");
    phases.push_back({staged(both[0]), staged(both[1])});
  }
  watching(true, items_in(pairs), [&] { pipeline.run(steps, phases); });
}

void bind_pipelines(nb::module_& module) {
  const PartClass<StageTile, SharedTile> stage_tiles(module, "StageTile");
  PartClass<Ring>(module, "Ring").def("__getitem__", [](const Ring& self, const Val<u32>& stage) {
    return self[{stage}];
  });
  define(
      module, "copy_async", [](const StageTile& to, const Window& from) { copy_async(to, from); },
      "to"_a, "source"_a);
  PartClass<Pipeline>(module, "Pipeline")
      .init([](Builder& k, Known stages) { return Pipeline(k, stages); }, "k"_a, "stages"_a)
      .def(
          "ring",
          [](Pipeline& self, const TileFormat& format, std::string_view name) {
            return self.ring(named(name), format);
          },
          "format"_a, "name"_a = "tiles")
      .def("keep_rings", &Pipeline::keep_rings)
      .def(
          "prefetch", [](Pipeline& self, const nb::callable& fill) { self.prefetch(staged(fill)); },
          "fill"_a)
      .def(
          "run",
          [](Pipeline& self, Arg<u32> steps, nb::handle fill, const nb::callable& compute) {
            watching(true, nb::make_tuple(fill, compute),
                     [&] { self.run(steps, staged(fill), staged(compute)); });
          },
          "steps"_a, "fill"_a.none(), "compute"_a)
      .def("run_slices", run_slices, "steps"_a, "fill"_a.none(), "count"_a, "fetch"_a, "compute"_a,
           "finish"_a = nb::none())
      .def("run_phases", run_phases, "steps"_a, "phases"_a);
}

void bind_schedulers(nb::module_& module) {
  PartClass<TileScheduler>(module, "TileScheduler")
      .init([](Builder& k, Arg<u32> tiles) { return TileScheduler(k, tiles); }, "k"_a, "tiles"_a)
      .get("rounds", &TileScheduler::rounds)
      .def("tile", &TileScheduler::tile, "round"_a);
  module.def(
      "place_in_bands",
      [](Arg<u32> rank, Arg<u32> rows, Arg<u32> cols, Arg<u32> band_rows) {
        const TilePlace place = place_in_bands(rank, rows, cols, band_rows);
        return nb::make_tuple(place.row, place.col);
      },
      "rank"_a, "rows"_a, "cols"_a, "band_rows"_a);
}

}  // namespace

void bind_tiles(nb::module_& module) {
  bind_formats(module);
  bind_matrices(module);
  bind_shared_tiles(module);
  bind_pipelines(module);
  bind_schedulers(module);
}

}  // namespace ptxgen::python
