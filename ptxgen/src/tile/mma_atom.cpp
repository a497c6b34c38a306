#include <fmt/format.h>

#include <ptxgen/tile/mma_atom.hpp>

namespace ptxgen {
namespace {

using enum Type;
using enum MmaAtom::Team;
using enum MmaAtom::Source;

constexpr Target kHopper{90, Target::Reach::Exact};

constexpr MmaAtom kAtoms[] = {
    {Warpgroup, 64, 256, 16, F16, F16, F32, Either, Shared, kHopper},
    {Warpgroup, 64, 256, 16, BF16, BF16, F32, Either, Shared, kHopper},
    {Warp, 16, 8, 16, F16, F16, F32, Registers, Registers, {80}},
    {Warp, 16, 8, 16, BF16, BF16, F32, Registers, Registers, {80}},
    {Warp, 16, 8, 8, F16, F16, F32, Registers, Registers, {75}},
};

}  // namespace

std::span<const MmaAtom> MmaAtom::all() { return kAtoms; }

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
