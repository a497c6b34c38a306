#include <fmt/format.h>

#include <ptxgen/tile/mma_atom.hpp>

namespace ptxgen {
namespace {

using enum Type;
using enum MmaAtom::Team;

constexpr Target kHopper{90, Target::Reach::Exact};
constexpr Target kBlackwell{100, Target::Reach::Exact};

/// The fastest first.
constexpr MmaAtom kAtoms[] = {
    {Thread, 128, 256, 16, F16, F16, F32, kBlackwell},
    {Thread, 128, 256, 16, BF16, BF16, F32, kBlackwell},
    {Thread, 128, 256, 32, E4M3, E4M3, F32, kBlackwell},
    {Thread, 128, 256, 32, E4M3, E5M2, F32, kBlackwell},
    {Thread, 128, 256, 32, E5M2, E4M3, F32, kBlackwell},
    {Thread, 128, 256, 32, E5M2, E5M2, F32, kBlackwell},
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

bool is_of_generation(Target target, int sm) {
  return target.reach != Target::Reach::Forward && target.sm / 10 == sm / 10;
}

}  // namespace

std::optional<MmaAtom::Team> MmaAtom::team_with_tma(Target target) {
  if (target == kHopper) return Warpgroup;
  if (is_of_generation(target, 100)) return Thread;
  return is_of_generation(target, 120) ? std::optional(Warp) : std::nullopt;
}

const MmaAtom* MmaAtom::find(Team team, Type a, Type b, Target target) {
  for (const MmaAtom& atom : kAtoms) {
    const Target first = atom.first_target;
    const bool runs = first.reach == Target::Reach::Forward ? target.sm >= first.sm
                                                            : is_of_generation(target, first.sm);
    if (atom.team == team && atom.a == a && atom.b == b && runs) return &atom;
  }
  return nullptr;
}

const MmaAtom& MmaAtom::require(Team team, Type a, Type b, Target target, Site site) {
  if (const MmaAtom* atom = find(team, a, b, target)) return *atom;
  const MmaAtom* later = find(team, a, b, team == Thread ? kBlackwell : kHopper);
  if (later == nullptr)
    throw BuildError(site, fmt::format("cannot multiply {} by {}", name_of(a), name_of(b)));
  throw BuildError(site, fmt::format("{} needs {}, and the target is {}", later->mnemonic(8),
                                     later->first_target.name(), target.name()));
}

std::string MmaAtom::mnemonic(int cols, int blocks) const {
  if (team == Thread)
    return fmt::format("tcgen05.mma.cta_group::{}.kind::{}", blocks, is_fp8(a) ? "f8f6f4" : "f16");
  return fmt::format(
      fmt::runtime(team == Warp ? "mma.sync.aligned.m{0}n{1}k{2}.row.col.{3}.{4}.{5}.{3}"
                                : "wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3}.{4}.{5}"),
      rows, cols, depth, name_of(accumulator), name_of(a), name_of(b));
}

}  // namespace ptxgen
