#include <algorithm>
#include <numeric>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/split.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {
namespace {

constexpr std::ptrdiff_t kInputs = 3;
constexpr std::size_t kMostConsumers = 3;
/// The last block has about this many floats in flight for each thread, so that it seldom waits.
constexpr int kFloatsAtOnce = 64;
constexpr int kMostPartsAtOnce = 8;

Val<u32> rank_in_team(Builder& k, const Consumer* consumer) {
  return consumer != nullptr ? k.thread_index() % kWarpgroupSize : k.thread_index();
}

}  // namespace

Split::Split(Builder& k, const std::string& prefix)
    : k_(&k),
      parts_(k.scalar<u32>(prefix + "splits")),
      tickets_(k.buffer<u32>(prefix + "tickets")),
      scratch_(k.buffer<f32>(prefix + "parts")),
      drawn_(k.shared<u32>("drawn_tickets", kMostConsumers)) {}

Kernel Split::supply(Kernel kernel, std::function<Needs(const Call&)> needs) {
  const std::vector<Input>& all = kernel.inputs();
  if (std::ssize(all) < kInputs || !all.back().name.ends_with("parts") || !needs)
    throw ArgumentError("a split kernel needs a Split's inputs last, and a function for its needs");
  std::vector<Input> inputs(all.begin(), all.end() - kInputs);
  Module module = kernel.module();
  auto planner = [kernel = std::move(kernel), needs = std::move(needs)](const Call& call) {
    const auto [parts, meetings, floats] = needs(call);
    const auto ticket_bytes =
        round_up<std::size_t>(meetings * sizeof(u32), WorkspacePointer::kAlignment);
    Arguments arguments = call.arguments();
    arguments.insert(arguments.end(), {parts, WorkspacePointer{}, WorkspacePointer{ticket_bytes}});
    Plan plan = kernel.plan(std::move(arguments));
    if (plan.launches.empty() || meetings == 0) return plan;
    plan.workspace_bytes = ticket_bytes + floats * sizeof(f32);
    plan.launches[0].cleared_bytes = ticket_bytes;
    return plan;
  };
  return {std::move(module), std::move(inputs), std::move(planner)};
}

Val<bool> Split::arrive(Arg<u32> meeting, const Consumer* consumer) const {
  Builder& k = *k_;
  const detail::Emitter::Blame blame(detail::Emitter::of(k), meeting.site);
  const auto barrier = [&] { consumer != nullptr ? consumer->barrier() : k.barrier(); };
  const Shared<u32> drawn = consumer != nullptr ? drawn_ + consumer->index() : drawn_;
  const Global<u32> counter = tickets_ + Val<u32>(meeting);
  const Val<u32> last = parts_ - 1;
  barrier();
  // The last ticket wraps the counter round to zero.
  k.if_(rank_in_team(k, consumer) == 0,
        [&] { store(drawn, k.op<u32>("atom.acq_rel.gpu.global.inc.u32", counter, last)); });
  barrier();
  return load(drawn) == last;
}

Val<bool> Split::add_up(RegisterTile& sums, const HasRow& has_row, Arg<u32> meeting, Arg<u32> part,
                        const Consumer* consumer) const {
  Builder& k = *k_;
  detail::Emitter& emitter = detail::Emitter::of(k);
  const detail::Emitter::Blame blame(emitter, meeting.site);
  // A part lies as the registers do, with neighbouring threads' vectors side by side.
  const int threads = consumer != nullptr ? kWarpgroupSize : k.threads();
  const int width = std::gcd(sums.own_cols(), 4);
  const int own = sums.own_rows() * sums.own_cols();
  const int part_bytes = own * threads * size_of(Type::F32);
  const Global<f32> first = (scratch_ + rank_in_team(k, consumer) * width)
                                .advanced(mul_wide(meeting, parts_), part_bytes);
  const auto for_each_vector = [&](const auto& visit) {
    for (int i = 0; i < sums.own_rows(); ++i) {
      const Val<bool> exists = has_row(i);
      for (int j = 0; j < sums.own_cols(); j += width)
        visit(i, j, (i * sums.own_cols() + j) * threads, exists);
    }
  };

  const Global<f32> own_part = first.advanced(Val<u32>(part), part_bytes);
  for_each_vector([&](int i, int j, int offset, const Val<bool>& exists) {
    Vals<f32> values;
    for (int l = 0; l < width; ++l)
      values.emplace_back(emitter.pinned(sums.own(i, j + l).untyped()));
    store_vector(own_part + offset, values, exists);
  });
  const Val<bool> is_last = arrive(meeting, consumer);
  k.if_(is_last, [&] {
    sums.clear();
    const int at_once = std::clamp(kFloatsAtOnce / own, 1, kMostPartsAtOnce);
    k.for_(0, parts_, at_once, [&](const Val<u32>& next) {
      k.no_unroll();
      const Global<f32> start = first.advanced(next, part_bytes);
      for (int ahead = 0; ahead < at_once; ++ahead) {
        const Val<bool> has_part = ahead == 0 ? constant<bool>(true) : next + ahead < parts_;
        for_each_vector([&](int i, int j, int offset, const Val<bool>& exists) {
          for (const Val<f32>& value :
               load_vector(start + (ahead * own * threads + offset), width, exists & has_part))
            sums.own(i, j++) += value;
        });
      }
    });
  });
  return is_last;
}

}  // namespace ptxgen
