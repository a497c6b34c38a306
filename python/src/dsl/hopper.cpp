// Warp specialisation, TMA and `wgmma`.
#include "dsl/parts.hpp"

namespace ptxgen::python {
namespace {

void bind_roles(nb::module_& module) {
  PartClass<Consumer>(module, "Consumer")
      .get("index", &Consumer::index)
      .get("count", &Consumer::count)
      .def("barrier", &Consumer::barrier)
      .def("barrier_with_all", &Consumer::barrier_with_all)
      .def("any", &Consumer::any, "condition"_a)
      .def(
          "in_one_thread",
          [](const Consumer& self, const nb::callable& body) {
            watching(false, nb::make_tuple(body), [&] { self.in_one_thread([&] { body(); }); });
          },
          "body"_a)
      .def("await_turn", &Consumer::await_turn, "when"_a = true)
      .def("pass_turn", &Consumer::pass_turn, "when"_a = true);
  define(
      module, "run_roles",
      [](Builder& k, const nb::callable& producer, const nb::callable& consumer,
         Known producer_registers, bool starts_early) {
        Roles{[&] { producer(); }, [&](const Consumer& own) { consumer(as_part(own)); },
              producer_registers, starts_early}
            .run(k);
      },
      "k"_a, "producer"_a, "consumer"_a, "producer_registers"_a = Roles().producer_registers,
      "starts_early"_a = false);
}

void bind_tensor_maps(nb::module_& module) {
  PartClass<AsyncTile, SharedTile>(module, "AsyncTile")
      .init([](Builder& k, const TileFormat& format, std::string_view name,
               Known count) { return AsyncTile(k, named(name), format, count); },
            "k"_a, "format"_a, "name"_a = "tile", "count"_a = 1)
      .def("nth", &AsyncTile::operator[], "index"_a)
      .def("transposed", &AsyncTile::transposed);
  define(
      module, "publish_stores", [](Builder& k) { publish_stores(k); }, "k"_a);
  const PartClass<MappedWindow> windows(module, "MappedWindow");
  using Reach = MappedMatrices::Reach;
  PartClass<MappedMatrices>(module, "MappedMatrices")
      .init(
          [](Builder& k, const View& view, Extent tile, Layout layout, bool multicast) {
            return MappedMatrices(k, view, {view.element(), tile, layout},
                                  multicast ? Reach::Cluster : Reach::Block);
          },
          "k"_a, "view"_a, "tile"_a, "layout"_a = "row-major", "multicast"_a = false)
      .get("format", &MappedMatrices::format)
      .def("evicted", &MappedMatrices::evicted, "when"_a)
      .def("at", &MappedMatrices::at, "row"_a, "col"_a, "in_stack"_a = nb::tuple());
}

/// `(tiles, source)`, where the source is a window, a list of them, or a Buffer.
Channel::Load load_in(nb::handle object) {
  const nb::tuple both = items_in(object);
  if (both.size() != 2) fail("a load is (tiles, window)");
  const auto& tiles = part_in<Channel::Tiles>(both[0]);
  const nb::handle from = both[1];
  if (nb::isinstance<TypedPointer>(from))
    return {tiles, part_in<TypedPointer>(from).in<Space::Global>()};
  if (!nb::isinstance<nb::list>(from)) return {tiles, part_in<MappedWindow>(from)};
  std::vector<MappedWindow> windows;
  for (const nb::handle window : from) windows.push_back(part_in<MappedWindow>(window));
  return {tiles, std::move(windows)};
}

void bind_channels(nb::module_& module) {
  PartClass<Channel::Tiles>(module, "ChannelTiles")
      .def("__getitem__",
           [](const Channel::Tiles& self, const Val<u32>& stage) { return self[{stage}]; });
  PartClass<Channel::Sender>(module, "Sender")
      .def(
          "send",
          [](Channel::Sender& self, const nb::args& given) {
            std::vector<Channel::Load> loads;
            for (const nb::handle load : given) loads.push_back(load_in(load));
            self.send(loads);
          },
          "loads"_a)
      .def("close", [](Channel::Sender& self) { self.close(); });
  PartClass<Channel::Receiver>(module, "Receiver")
      .def("receive", [](Channel::Receiver& self) { return self.receive().index; })
      .def("release", [](Channel::Receiver& self) { self.release(); })
      .def("skip", &Channel::Receiver::skip, "count"_a);
  PartClass<Channel>(module, "Channel")
      .init([](Builder& k, Known stages, Known readers,
               std::string_view name) { return Channel(k, named(name), stages, readers); },
            "k"_a, "stages"_a, "readers"_a, "name"_a = "mbarriers")
      .def(
          "tiles",
          [](Channel& self, const TileFormat& format, std::string_view name) {
            return self.tiles(named(name), format);
          },
          "format"_a, "name"_a = "tiles")
      .def("sender", [](const Channel& self) { return Channel::Sender(self); })
      .def("receiver", [](const Channel& self) { return Channel::Receiver(self); });
}

void start_mma(WarpgroupSums& sums, nb::handle a, const AsyncTile& b, Arg<u32> first_row,
               bool accumulate) {
  const auto update = accumulate ? WarpgroupSums::Update::Add : WarpgroupSums::Update::Replace;
  if (!nb::isinstance<nb::list>(a))
    return sums.start_product(part_in<AsyncTile>(a), first_row, b, update);
  if (!first_row.value.is_constant() || first_row.value.bits != 0)
    fail("fragments have no first_row");
  std::vector<Fragment> fragments;
  for (const nb::handle fragment : a) fragments.push_back(part_in<Fragment>(fragment).alias());
  sums.start_product(fragments, b, update);
}

void bind_warpgroups(nb::module_& module) {
  PartClass<WarpgroupSums>(module, "WarpgroupAccumulator")
      .init([](Builder& k, Extent extent) { return WarpgroupSums(k, extent); }, "k"_a, "shape"_a)
      .get("shape", &WarpgroupSums::extent)
      .def("of_warp", &WarpgroupSums::of_warp, nb::rv_policy::reference_internal)
      .def("start_mma", start_mma, "a"_a, "b"_a, "first_row"_a = 0, "accumulate"_a = true);
  define(
      module, "await_mmas", [](Builder& k, Known unfinished) { await_products(k, unfinished); },
      "k"_a, "unfinished"_a = 0);
  PartClass<TileWriter>(module, "TileWriter")
      .init(
          [](const Consumer& consumer, const TileFormat& format, Known buffers,
             std::string_view name) { return TileWriter(consumer, named(name), format, buffers); },
          "consumer"_a, "format"_a, "buffers"_a = 1, "name"_a = "results")
      .def(
          "write",
          [](TileWriter& self, WarpgroupSums& sums, const MappedWindow& to, nb::handle element) {
            if (element.is_none()) return self.write(sums, to);
            self.write(
                sums, [&](int i, int j) { return read<Val<f32>>(element(i, j)); }, to);
          },
          "accumulator"_a, "to"_a, "element"_a = nb::none())
      .def("close", [](TileWriter& self) { self.close(); });
}

}  // namespace

void bind_hopper(nb::module_& module) {
  bind_roles(module);
  bind_tensor_maps(module);
  bind_channels(module);
  bind_warpgroups(module);
}

}  // namespace ptxgen::python
