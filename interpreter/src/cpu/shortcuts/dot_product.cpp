// A chain of `fma.f32` whose factors come straight from loads, at constant offsets from two
// addresses. The addresses are checked once, and the factors never go through registers.
#include "cpu/shortcuts/shortcut.hpp"
#include "cpu/steps/addressing.hpp"

namespace ptxgen::cpu {
namespace {

constexpr std::size_t kFewestTerms = 2;

bool is_scalar_load(const Step& step) { return is_plain_load(step) && step.out.size() == 1; }

class DotProduct final : public Shortcut {
 public:
  using Factors = std::array<Address, 2>;

  DotProduct(std::span<const Factors> terms, Slot addend, Slot sum)
      : firsts_(terms.front()), terms_(terms.size()), addend_(addend), sum_(sum) {
    for (std::size_t side = 0; side < 2; ++side) {
      u64& least = firsts_[side].offset;
      for (const Factors& term : terms) least = std::min(least, term[side].offset);
      for (std::size_t i = 0; i < terms.size(); ++i) {
        terms_[i][side] = static_cast<u32>(terms[i][side].offset - least);
        beyond_[side] = std::max(beyond_[side], terms_[i][side]);
      }
    }
  }

  bool take(Group& group) const override {
    if (!group.is_whole() || group.cluster().is_watched()) return false;
    std::array<Spread, 2> room;
    std::array<const Spread*, 2> factors{};
    for (std::size_t side = 0; side < 2; ++side) {
      factors[side] =
          survey(firsts_[side], group, group.live(), 4, Access::Read, room[side], beyond_[side]);
      if (factors[side] == nullptr || factors[side]->pattern == Spread::Pattern::Scattered)
        return false;
    }
    group.simd().add_dot_product(group.bytes(sum_), group.row(addend_), *factors[0], *factors[1],
                                 terms_);
    return true;
  }

 private:
  Factors firsts_;  ///< the lowest address of each side
  std::array<u32, 2> beyond_{};
  std::vector<DotTerm> terms_;
  Slot addend_;
  Slot sum_;
};

/// Follows the steps for as long as they extend the chain.
class Chain {
 public:
  bool add(const Step& step) {
    if (step.is_hoisted) return true;
    if (!is_scalar_load(step) && !is_plain_fma(step)) return false;
    if (!(is_scalar_load(step) ? add_load(step) : add_term(step))) return false;
    written_.push_back(step.out[0]);
    return true;
  }

  /// Whether nothing but the sum is left in registers.
  bool is_closed() const { return loaded_.empty(); }
  std::size_t terms() const { return terms_.size(); }
  Slot sum() const { return sum_; }
  std::shared_ptr<const Shortcut> shortcut(std::size_t terms, Slot sum) const {
    return std::make_shared<DotProduct>(std::span(terms_).first(terms), addend_, sum);
  }

 private:
  bool is_written(Slot slot) const { return shares_slot({&slot, 1}, written_); }

  bool add_load(const Step& load) {
    const Slot result = load.out[0];
    if (is_written(load.addresses[0].base) || (sum_ && result.offset == sum_.offset) ||
        find_load(result) != loaded_.end())
      return false;
    loaded_.push_back(&load);
    return true;
  }

  bool add_term(const Step& fma) {
    const Slot addend = fma.in[2];
    if (terms_.empty() ? is_written(addend) : addend.offset != sum_.offset || !ends(addend, fma))
      return false;
    DotProduct::Factors factors;
    for (std::size_t side = 0; side < 2; ++side) {
      const auto load = find_load(fma.in[side]);
      if (load == loaded_.end() || !ends(fma.in[side], fma)) return false;
      factors[side] = (*load)->addresses[0];
      loaded_.erase(load);
      if (!terms_.empty() && !has_same_base(factors[side], terms_.front()[side])) return false;
    }
    if (find_load(fma.out[0]) != loaded_.end()) return false;
    if (terms_.empty()) addend_ = addend;
    terms_.push_back(factors);
    sum_ = fma.out[0];
    return true;
  }

  /// Whether nothing after a step can read the value that it takes from a slot.
  static bool ends(Slot source, const Step& step) {
    return source.is_last_use || source.offset == step.out[0].offset;
  }

  std::vector<const Step*>::iterator find_load(Slot slot) {
    return std::find_if(loaded_.begin(), loaded_.end(),
                        [&](const Step* load) { return load->out[0].offset == slot.offset; });
  }

  std::vector<const Step*> loaded_;  ///< whose values are not used yet
  std::vector<Slot> written_;
  std::vector<DotProduct::Factors> terms_;
  Slot addend_;
  Slot sum_;
};

}  // namespace

Match match_dot_product(std::span<const Step> steps) {
  if (!is_scalar_load(steps.front()) || std::none_of(steps.begin(), steps.end(), is_plain_fma))
    return {};
  Chain chain;
  std::size_t count = 0;
  std::size_t terms = 0;
  Slot sum;
  for (std::size_t i = 0; i < steps.size() && chain.add(steps[i]); ++i) {
    if (!chain.is_closed()) continue;
    count = i + 1;
    terms = chain.terms();
    sum = chain.sum();
  }
  return terms >= kFewestTerms ? Match{chain.shortcut(terms, sum), count} : Match{};
}

}  // namespace ptxgen::cpu
