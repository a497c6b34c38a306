#include <bit>
#include <ptxgen/dsl/builder.hpp>

#include "dsl/emitter.hpp"
#include "dsl/host_view.hpp"

namespace ptxgen {

using isa::Mod;
using isa::Op;
using isa::Special;

Builder::Builder(detail::Text name, Target target, Dim3 block, int cluster_blocks)
    : emitter_(std::make_unique<detail::Emitter>(name.text, target, block, name.site)),
      cluster_blocks_(cluster_blocks) {
  if (cluster_blocks == 1) return;
  if (cluster_blocks < 1 || cluster_blocks > 8)
    emitter_->fail(name.site, "a cluster has 1 to 8 blocks, not {}", cluster_blocks);
  if (target.sm < 90)
    emitter_->fail(name.site, "clusters need sm_90, and the target is {}", target.name());
  emitter_->tune(".explicitcluster", {});
  emitter_->tune(".reqnctapercluster", {static_cast<u32>(cluster_blocks), 1, 1});
}

Builder::~Builder() = default;

Target Builder::target() const { return emitter_->target(); }
Dim3 Builder::block() const { return emitter_->block(); }

Global<std::byte> Builder::buffer(detail::Text name, Type element) {
  return Global<std::byte>(
      {Space::Global, emitter_->input({std::string(name.text), element, true}, name.site)});
}

detail::Value Builder::scalar(detail::Text name, Type type) {
  return emitter_->input({std::string(name.text), type, false}, name.site);
}

Val<u64> Builder::tensor_map(detail::Text name, std::function<TensorMap(const Call&)> make) {
  if (!make) emitter_->fail(name.site, "a tensor map needs a function that makes it");
  tensor_maps_.push_back({emitter_->parameter_count(), std::move(make)});
  return Val<u64>(emitter_->tensor_map(name.text, name.site));
}

Val<u32> Builder::thread_x() { return Val<u32>(emitter_->special(Special::Tid, 0)); }
Val<u32> Builder::thread_y() { return Val<u32>(emitter_->special(Special::Tid, 1)); }
Val<u32> Builder::thread_z() { return Val<u32>(emitter_->special(Special::Tid, 2)); }
Val<u32> Builder::block_x() { return Val<u32>(emitter_->special(Special::Ctaid, 0)); }
Val<u32> Builder::block_y() { return Val<u32>(emitter_->special(Special::Ctaid, 1)); }
Val<u32> Builder::block_z() { return Val<u32>(emitter_->special(Special::Ctaid, 2)); }
Val<u32> Builder::grid_x() { return Val<u32>(emitter_->special(Special::Nctaid, 0)); }
Val<u32> Builder::grid_y() { return Val<u32>(emitter_->special(Special::Nctaid, 1)); }
Val<u32> Builder::grid_z() { return Val<u32>(emitter_->special(Special::Nctaid, 2)); }
Val<u32> Builder::thread_index() { return Val<u32>(emitter_->thread_index()); }
Val<u32> Builder::warp_index() { return thread_index() / kWarpSize; }
Val<u32> Builder::lane() { return thread_index() % kWarpSize; }
Val<u32> Builder::cluster_rank() { return block_x() % cluster_blocks_; }

detail::Value Builder::variable(const detail::Use& initial, std::string_view name) {
  const detail::Value variable = emitter_->variable(initial.value.type, name);
  emitter_->move(variable, initial);
  return variable;
}

Shared<std::byte> Builder::shared_bytes(detail::Text name, std::size_t count,
                                        std::size_t element_bytes, std::size_t alignment) {
  constexpr std::size_t kBeyondAnyGpu = std::size_t{1} << 31;
  if (count == 0 || element_bytes == 0 || count > kBeyondAnyGpu || element_bytes > kBeyondAnyGpu) {
    emitter_->fail(name.site, "shared memory cannot hold {} elements of {} bytes for '{}'", count,
                   element_bytes, name.text);
  }
  if (!std::has_single_bit(alignment) || alignment > 1024) {
    emitter_->fail(name.site, "an alignment is a power of two up to 1024, not {}", alignment);
  }
  return Shared<std::byte>(
      emitter_->allocate_shared(name.text, count * element_bytes, alignment, name.site));
}

void Builder::barrier() { emitter_->emit({}, Op::Bar, {Mod::Sync}, {ir::Atom::integer(0)}); }
void Builder::warp_barrier() { emitter_->emit({}, Op::BarWarp, {Mod::Sync}, {detail::kAllLanes}); }
void Builder::cluster_barrier() {
  emitter_->emit({}, Op::BarrierClusterArrive, {Mod::Aligned});
  emitter_->emit({}, Op::BarrierClusterWait, {Mod::Aligned});
}
void Builder::fence() { emitter_->emit({}, Op::Fence, {Mod::AcqRel, Mod::Gpu}); }

void Builder::await_earlier_kernel(Site site) {
  if (emitter_->current_block() != 0) emitter_->fail(site, "await the earlier kernel in no block");
  await_earlier_kernel([] {}, site);
}

void Builder::await_earlier_kernel(const Body& meanwhile, Site site) {
  if (emitter_->has_touched_global_memory())
    emitter_->fail(site, "await the earlier kernel before using global memory");
  meanwhile();
  if (target().sm < 90) return;
  emitter_->emit(site, "griddepcontrol.wait");
  // The next kernel may now start too, if it is one that waits like this.
  emitter_->emit(site, "griddepcontrol.launch_dependents");
  may_start_early_ = true;
}

Val<u32> Builder::ballot(Arg<bool> condition) {
  return Val<u32>(
      emitter_->compute(Type::U32, condition.site, Op::Vote, {Mod::Sync, Mod::Ballot, Mod::B32},
                        std::array{emitter_->register_for(condition), detail::kAllLanes}));
}

void Builder::comment(std::string_view text) { emitter_->comment(text); }
void Builder::describe(std::string_view text) { emitter_->describe(text); }

void Builder::min_blocks_per_sm(int blocks, Site site) {
  if (blocks < 1 || blocks > 32)
    emitter_->fail(site, "a multiprocessor holds 1 to 32 blocks, not {}", blocks);
  emitter_->tune(".minnctapersm", {static_cast<u32>(blocks)});
}

Kernel Builder::finish(Grid grid, Site site) {
  if (!grid) emitter_->fail(site, "finish() needs a grid, or a function that works one out");
  detail::Emitter::Finished done = emitter_->finish(site);
  const Launch fixed{.entry = done.module.entry().name,
                     .block = block(),
                     .cluster = {static_cast<u32>(cluster_blocks_)},
                     .shared_bytes = done.dynamic_shared_bytes,
                     .may_start_early = may_start_early_};
  auto planner = [fixed, grid = std::move(grid), views = std::move(done.views),
                  maps = std::move(tensor_maps_)](const Call& call) {
    Launch launch = fixed;
    launch.grid = grid(call);
    Plan plan;
    if (launch.grid.volume() == 0) return plan;
    detail::check_views(fixed.entry, views, call);
    launch.arguments.reserve(call.arguments().size() + maps.size());
    launch.arguments = call.arguments();
    for (const auto& [position, make] : maps) {
      launch.arguments.emplace(launch.arguments.begin() + static_cast<std::ptrdiff_t>(position),
                               make(call));
    }
    plan.launches.push_back(std::move(launch));
    return plan;
  };
  return {std::move(done.module), std::move(done.inputs), std::move(planner)};
}

Kernel Builder::finish(Dim3 grid, Site site) {
  return finish([grid](const Call&) { return grid; }, site);
}

}  // namespace ptxgen
