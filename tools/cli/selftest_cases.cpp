#include "cli/selftest_cases.hpp"

#include <fmt/format.h>

#include <set>

namespace ptxgen::tools {
namespace {

struct NamedCard {
  std::string name;
  Card card;
};

/// The interpreter stands for the well-known cards, unless it was told which to be.
std::vector<NamedCard> cards_of(const Device& device) {
  if (device.is_gpu() || device.options().processors != 0)
    return {{fmt::format("{} SMs", device.processors()), {device.target(), device.processors()}}};
  std::vector<NamedCard> cards{{"A100", {Target{80}, 108}},
                               {"RTX 4090", {Target{89}, 128}},
                               {"H100", {Target{90, Target::Reach::Exact}, 132}},
                               {"B200", {Target{100, Target::Reach::Exact}, 148}},
                               {"RTX 5090", {Target{120, Target::Reach::Exact}, 170}}};
  if (const std::optional<Target> target = device.options().target)
    std::erase_if(cards, [&](const NamedCard& each) { return each.card.target != *target; });
  return cards;
}

}  // namespace

std::vector<SelftestCase> selftest_cases(const Device& device) {
  std::vector<SelftestCase> cases;
  for (const Family& family : all_families()) {
    for (std::unique_ptr<Problem>& problem : family.test_cases(device.target())) {
      std::string name = problem->name();
      cases.push_back({std::move(name), std::move(problem), {device.target(), kAssumedProcessors}});
    }
  }
  std::set<std::string> seen;
  for (const auto& [card_name, card] : cards_of(device)) {
    for (const Family& family : all_families()) {
      for (std::unique_ptr<Problem>& problem : family.model_cases(card)) {
        std::string name = fmt::format("{} on {}", problem->name(), card_name);
        if (seen.insert(name).second) cases.push_back({std::move(name), std::move(problem), card});
      }
    }
  }
  return cases;
}

}  // namespace ptxgen::tools
