#pragma once

#include <algorithm>
#include <memory>

#include "dsl/guards.hpp"
#include "dsl/kernel_function.hpp"
#include "prepared_plan.hpp"

namespace ptxgen::python {

/// All that a launch is checked, traced and packed from, but for its addresses.
struct LaunchKey {
  std::vector<u64> words;
  std::vector<nb::object> constants;

  bool operator==(const LaunchKey& other) const {
    return words == other.words && are_same(constants, other.constants);
  }
};

struct ReadyLaunch {
  LaunchKey key;
  /// It also keeps the plan's program alive.
  std::shared_ptr<const Guards> guards;
  PreparedPlan plan;
  std::vector<std::size_t> written;  ///< places among the function's parameters
};

/// A kernel's last launches. To repeat one, only its addresses need patching. The GIL guards it.
class RecentLaunches {
 public:
  RecentLaunches() = default;
  RecentLaunches(const RecentLaunches&) = delete;
  RecentLaunches& operator=(const RecentLaunches&) = delete;

  /// It leaves the list, since a plan is for one thread at a time.
  std::unique_ptr<ReadyLaunch> take(const LaunchKey& key) {
    const auto found = std::find_if(all_.rbegin(), all_.rend(),
                                    [&](const auto& launch) { return launch->key == key; });
    if (found == all_.rend()) return nullptr;
    std::unique_ptr<ReadyLaunch> launch = std::move(*found);
    all_.erase(std::next(found).base());
    return launch->guards->hold() ? std::move(launch) : nullptr;
  }

  void keep(std::unique_ptr<ReadyLaunch> launch) {
    all_.push_back(std::move(launch));
    if (all_.size() <= kMost) return;
    // Dropping it may run Python, so that waits until the list is whole.
    const std::unique_ptr<ReadyLaunch> oldest = std::move(all_.front());
    all_.erase(all_.begin());
  }

 private:
  static constexpr std::size_t kMost = 64;

  std::vector<std::unique_ptr<ReadyLaunch>> all_;
};

}  // namespace ptxgen::python
