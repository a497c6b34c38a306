// Seeds, and choices that follow from them in the same way on every system.
#pragma once

#include <cstdlib>
#include <ptxgen/error.hpp>
#include <ptxgen/type.hpp>
#include <random>

#include "support/text.hpp"
#include "testing/catch.hpp"

namespace ptxgen::test {

/// For GENERATE: the seeds from 1 to `usual`, or those that PTXGEN_SEEDS gives as N or FIRST-LAST.
inline auto seeds(u32 usual) {
  const char* chosen = std::getenv("PTXGEN_SEEDS");
  if (chosen == nullptr) return Catch::Generators::range<u32>(1, usual + 1);
  const auto ends = tools::split(chosen, '-');
  const auto first = tools::number_in<u32>(ends.front());
  const auto last = tools::number_in<u32>(ends.back());
  if (!first || !last || *first > *last) throw ArgumentError("PTXGEN_SEEDS is N or FIRST-LAST");
  return Catch::Generators::range<u32>(*first, *last + 1);
}

class Chance {
 public:
  explicit Chance(u32 seed) : engine_(seed) {}

  u64 bits() { return engine_(); }
  template <std::integral T>
  T below(T limit) {
    return static_cast<T>(bits() % static_cast<u64>(limit));
  }
  bool one_in(int count) { return below(count) == 0; }

  template <class Items>
  auto among(const Items& items) {
    return *std::next(items.begin(), below(std::ssize(items)));
  }
  template <class T>
  T among(std::initializer_list<T> items) {
    return among<std::initializer_list<T>>(items);
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left)
      std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace ptxgen::test
