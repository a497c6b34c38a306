#include "ordering/abroad.hpp"

#include <algorithm>
#include <array>

namespace ptxgen::validator {
namespace {

constexpr u32 kDigitBits = 3;
constexpr u32 kRadix = 1U << kDigitBits;

using Leaf = std::shared_ptr<const std::vector<Time>>;

bool covers(const std::vector<Time>& a, const std::vector<Time>& b) {
  return a.size() >= b.size() && std::equal(b.begin(), b.end(), a.begin(), std::less_equal());
}

Leaf later_of(const Leaf& a, const Leaf& b) {
  if (b == nullptr || a == b || (a != nullptr && covers(*a, *b))) return a;
  if (a == nullptr || covers(*b, *a)) return b;
  std::vector<Time> times = *a;
  times.resize(std::max(a->size(), b->size()));
  for (std::size_t i = 0; i < b->size(); ++i) times[i] = std::max(times[i], (*b)[i]);
  return std::make_shared<const std::vector<Time>>(std::move(times));
}

}  // namespace

/// The digits of a cluster's number, lowest first, lead from the root to its node.
struct Abroad::Node {
  Leaf times{};
  std::array<Branch, kRadix> children{};

  bool operator==(const Node&) const = default;
};

Abroad::Abroad(u32 cluster, std::vector<Time> times) {
  Branch* branch = &root_;
  for (;; cluster >>= kDigitBits) {
    const auto node = std::make_shared<Node>();
    *branch = node;
    if (cluster == 0) {
      node->times = std::make_shared<const std::vector<Time>>(std::move(times));
      return;
    }
    branch = &node->children[cluster % kRadix];
  }
}

Abroad Abroad::all_before(u32 cluster) {
  Abroad known;
  known.floor_ = cluster;
  return known;
}

const std::vector<Time>* Abroad::find(u32 cluster) const {
  const Node* node = root_.get();
  for (; node != nullptr && cluster != 0; cluster >>= kDigitBits)
    node = node->children[cluster % kRadix].get();
  return node != nullptr ? node->times.get() : nullptr;
}

Time Abroad::time_of(u32 cluster, Agent agent) const {
  const std::vector<Time>* times = find(cluster);
  return times != nullptr && agent < times->size() ? (*times)[agent] : 0;
}

Abroad::Branch Abroad::joined(const Branch& a, const Branch& b) {
  if (a == nullptr) return b;
  if (b == nullptr || a == b) return a;
  Node both{later_of(a->times, b->times)};
  for (u32 digit = 0; digit < kRadix; ++digit)
    both.children[digit] = joined(a->children[digit], b->children[digit]);
  if (both == *b) return b;
  return both == *a ? a : std::make_shared<const Node>(std::move(both));
}

}  // namespace ptxgen::validator
