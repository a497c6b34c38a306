#include <fmt/format.h>

#include <ptxgen/tile/mma_atom.hpp>

namespace ptxgen {
namespace {

using enum Type;
using enum MmaAtom::Team;

constexpr Target kHopper{90, Target::Reach::Exact};

/// The fastest first.
constexpr MmaAtom kAtoms[] = {
    {Warpgroup, 64, 256, 16, F16, F16, F32, kHopper},
    {Warpgroup, 64, 256, 16, BF16, BF16, F32, kHopper},
    {Warpgroup, 64, 256, 32, E4M3, E4M3, F32, kHopper},
    {Warpgroup, 64, 256, 32, E4M3, E5M2, F32, kHopper},
    {Warpgroup, 64, 256, 32, E5M2, E4M3, F32, kHopper},
    {Warpgroup, 64, 256, 32, E5M2, E5M2, F32, kHopper},
    {Warp, 16, 8, 16, F16, F16, F32, {80}},
    {Warp, 16, 8, 16, BF16, BF16, F32, {80}},
    {Warp, 16, 8, 32, E4M3, E4M3, F32, {89}},
    {Warp, 16, 8, 32, E4M3, E5M2, F32, {89}},
    {Warp, 16, 8, 32, E5M2, E4M3, F32, {89}},
    {Warp, 16, 8, 32, E5M2, E5M2, F32, {89}},
    {Warp, 16, 8, 8, F16, F16, F32, {75}},
};

}  // namespace

const MmaAtom* MmaAtom::find(Team team, Type a, Type b, Target target) {
  for (const MmaAtom& atom : kAtoms) {
    const Target first = atom.first_target;
    const bool runs = first.reach == Target::Reach::Exact ? target == first : target.sm >= first.sm;
    if (atom.team == team && atom.a == a && atom.b == b && runs) return &atom;
  }
  return nullptr;
}

const MmaAtom& MmaAtom::require(Team team, Type a, Type b, Target target, Site site) {
  if (const MmaAtom* atom = find(team, a, b, target)) return *atom;
  const MmaAtom* later = find(team, a, b, kHopper);
  if (later == nullptr)
    throw BuildError(site, fmt::format("cannot multiply {} by {}", name_of(a), name_of(b)));
  throw BuildError(site, fmt::format("{} needs {}, and the target is {}", later->mnemonic(8),
                                     later->first_target.name(), target.name()));
}

std::string MmaAtom::mnemonic(int cols) const {
  return fmt::format(
      fmt::runtime(team == Warp ? "mma.sync.aligned.m{0}n{1}k{2}.row.col.{3}.{4}.{5}.{3}"
                                : "wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3}.{4}.{5}"),
      rows, cols, depth, name_of(accumulator), name_of(a), name_of(b));
}

}  // namespace ptxgen
