// Loads and `fma.f32` that add to a tile of sums in registers. Each address is checked once, and
// the factors of one warp at a time are set aside, so that each sum is read and written once.
#include <map>

#include "cpu/shortcuts/shortcut.hpp"
#include "cpu/steps/addressing.hpp"

namespace ptxgen::cpu {
namespace {

constexpr std::size_t kMostBases = 4;
constexpr std::size_t kFewestTerms = 8;

/// The loads from one base register.
struct Stream {
  Address lowest;
  u32 bytes;
  u32 beyond = 0;
};

class Tile final : public Shortcut {
 public:
  Tile(TileOfSums tile, std::vector<Stream> streams)
      : tile_(std::move(tile)), streams_(std::move(streams)) {}

  bool take(Group& group) const override {
    if (!streams_.empty() && group.cluster().is_watched()) return false;
    std::array<Spread, kMostBases> room;
    std::array<const Spread*, kMostBases> spreads{};
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      const auto& [lowest, bytes, beyond] = streams_[i];
      spreads[i] = survey(lowest, group, group.live(), bytes, Access::Read, room[i], beyond);
      if (spreads[i] == nullptr) return false;
    }
    group.simd().add_tile(group.registers(), tile_, spreads.data(), group.live().width());
    return true;
  }

 private:
  TileOfSums tile_;
  std::vector<Stream> streams_;
};

/// Follows what each register holds, for as long as the steps fit the pattern.
class Tracer {
 public:
  bool add(const Step& step) {
    if (step.is_hoisted) return true;
    if (factors_ + 4 > TileOfSums::kMostFactors) return false;
    return is_plain_load(step) ? add_load(step) : is_plain_fma(step) && add_term(step);
  }

  bool is_worthwhile() const { return terms_ >= std::max(kFewestTerms, 2 * tile_.inputs.size()); }

  std::shared_ptr<const Shortcut> finish() && {
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      for (TileOfSums::Copy& load : tile_.sources[i].loads) {
        load.place -= static_cast<u32>(streams_[i].lowest.offset);
        streams_[i].beyond = std::max(streams_[i].beyond, load.place);
      }
    }
    for (const auto& [place, held] : held_) {
      if (held.kind == Held::Loaded) tile_.outputs.push_back({place, held.index});
    }
    tile_.bands = bands_by(0);
    if (auto others = bands_by(1); others.size() < tile_.bands.size())
      tile_.bands = std::move(others);
    return std::make_shared<Tile>(std::move(tile_), std::move(streams_));
  }

 private:
  struct Held {
    enum Kind : std::uint8_t { Original, Loaded, Sum, Dead };

    Kind kind;
    u32 index;  ///< of the factor or the chain
  };
  struct Chain {
    TileOfSums::Sum sum;
    std::array<std::vector<u32>, 2> factors{};
  };

  bool holds(Slot slot, Held::Kind kind) const {
    const auto found = held_.find(slot.offset);
    return found != held_.end() && found->second.kind == kind;
  }
  bool is_unchanged(Slot slot) const {
    return !held_.contains(slot.offset) || holds(slot, Held::Original);
  }

  bool add_load(const Step& load) {
    const Address& address = load.addresses[0];
    const auto bytes = static_cast<u32>(4 * load.out.size());
    const auto index = static_cast<std::size_t>(
        std::find_if(streams_.begin(), streams_.end(),
                     [&](const Stream& each) {
                       return each.bytes == bytes && has_same_base(each.lowest, address);
                     }) -
        streams_.begin());
    if (index == kMostBases || !is_unchanged(address.base) ||
        std::any_of(load.out.begin(), load.out.end(),
                    [&](Slot result) { return holds(result, Held::Sum); }))
      return false;

    if (index == streams_.size()) {
      streams_.push_back({address, bytes});
      tile_.sources.push_back({load.out.size(), {}});
    }
    u64& least = streams_[index].lowest.offset;
    least = std::min(least, address.offset);
    tile_.sources[index].loads.push_back({static_cast<u32>(address.offset), factors_});
    for (const Slot result : load.out) held_[result.offset] = {Held::Loaded, factors_++};
    return true;
  }

  /// The chain that the step extends, or the next one's number; or nothing if it fits none.
  std::optional<u32> chain_of(const Step& fma) const {
    const Slot addend = fma.in[2];
    const Slot sum = fma.out[0];
    const bool is_in_place = sum.offset == addend.offset;
    const bool extends = holds(addend, Held::Sum) && (is_in_place || addend.is_last_use);
    if (addend.uniform || !(extends || is_unchanged(addend)) ||
        (!is_in_place && holds(sum, Held::Sum)))
      return std::nullopt;
    const u32 own = extends ? held_.at(addend.offset).index : static_cast<u32>(chains_.size());
    // The chains are worked out in any order, so none may overwrite what another begins with.
    for (u32 other = 0; other < chains_.size(); ++other) {
      if (other != own && chains_[other].sum.from == sum.offset) return std::nullopt;
    }
    return own;
  }

  u32 factor_in(Slot slot) {
    const auto [held, is_new] = held_.try_emplace(slot.offset, Held{Held::Original, factors_});
    if (is_new) tile_.inputs.push_back({slot.offset, factors_++});
    return held->second.index;
  }

  bool add_term(const Step& fma) {
    const std::span<const Slot> factors = std::span(fma.in).first(2);
    const std::optional<u32> index = chain_of(fma);
    if (!index || !std::all_of(factors.begin(), factors.end(), [&](Slot factor) {
          return !factor.uniform && (is_unchanged(factor) || holds(factor, Held::Loaded));
        }))
      return false;

    if (*index == chains_.size()) chains_.push_back({{fma.in[2].offset, 0}});
    Chain& chain = chains_[*index];
    for (std::size_t side = 0; side < 2; ++side)
      chain.factors[side].push_back(factor_in(factors[side]));
    for (const Slot source : fma.in) {
      if (source.is_last_use) held_[source.offset] = {Held::Dead, 0};
    }
    chain.sum.to = fma.out[0].offset;
    held_[chain.sum.to] = {Held::Sum, *index};
    ++terms_;
    return true;
  }

  /// Gathers the chains that have the same first factors, or the same second ones.
  std::vector<TileOfSums::Band> bands_by(std::size_t side) const {
    std::map<std::vector<u32>, std::vector<const Chain*>> alike;
    for (const Chain& chain : chains_) alike[chain.factors[side]].push_back(&chain);
    std::vector<TileOfSums::Band> bands;
    for (const auto& [shared, chains] : alike) {
      for (std::span<const Chain* const> rest = chains; !rest.empty();) {
        const auto some = rest.first(std::bit_floor(std::min<std::size_t>(rest.size(), 4)));
        rest = rest.subspan(some.size());
        TileOfSums::Band& band = bands.emplace_back();
        for (const Chain* chain : some) band.sums.push_back(chain->sum);
        for (std::size_t term = 0; term < shared.size(); ++term) {
          band.factors.push_back(shared[term]);
          for (const Chain* chain : some) band.factors.push_back(chain->factors[1 - side][term]);
        }
      }
    }
    return bands;
  }

  TileOfSums tile_;
  std::vector<Stream> streams_;
  std::vector<Chain> chains_;
  std::map<u32, Held> held_;  ///< by the slot's offset
  u32 factors_ = 0;
  std::size_t terms_ = 0;
};

}  // namespace

Match match_tile_of_sums(std::span<const Step> steps) {
  // A chain that begins after it would be quicker as a dot product.
  if (steps.front().is_hoisted) return {};
  const auto end = std::find_if_not(steps.begin(), steps.end(), [](const Step& step) {
    return step.is_hoisted || is_plain_load(step) || is_plain_fma(step);
  });
  if (std::count_if(steps.begin(), end, is_plain_fma) < std::ptrdiff_t{kFewestTerms}) return {};
  Tracer tracer;
  std::size_t count = 0;
  while (count < steps.size() && tracer.add(steps[count])) ++count;
  return tracer.is_worthwhile() ? Match{std::move(tracer).finish(), count} : Match{};
}

}  // namespace ptxgen::cpu
