#pragma once

#include <algorithm>
#include <memory>

#include "prepared_plan.hpp"

namespace ptxgen::python {

/// One trace's last few launches, checked and packed. A launch that differs from one of them only
/// in its addresses needs no more than those patched. The GIL guards it.
class RecentLaunches {
 public:
  /// What a launch is checked and packed from. The trace has already fixed types and alignments.
  struct Key {
    Key(int device, Dim3 grid, const Arguments& arguments) {
      words.reserve(arguments.size() + 4);
      addresses.reserve(arguments.size());
      words = {static_cast<u64>(device), grid.x, grid.y, grid.z};
      for (const Argument& argument : arguments) {
        const auto* span = std::get_if<DeviceSpan>(&argument.value);
        if (span != nullptr) addresses.push_back(span->address);
        words.push_back(span != nullptr ? span->bytes.value()
                                        : std::get<Number>(argument.value).bits);
      }
    }

    std::vector<u64> words;
    std::vector<u64> addresses;
  };

  struct Entry {
    std::vector<u64> words;
    PreparedPlan plan;
    std::vector<bool> is_written;  ///< for each array
  };

  /// It leaves the list, since a plan is for one thread at a time.
  std::unique_ptr<Entry> take(const Key& key) {
    const auto found = std::find_if(entries_.rbegin(), entries_.rend(),
                                    [&](const auto& entry) { return entry->words == key.words; });
    if (found == entries_.rend()) return nullptr;
    std::unique_ptr<Entry> entry = std::move(*found);
    entries_.erase(std::next(found).base());
    entry->plan.retarget(key.addresses);
    return entry;
  }

  void keep(std::unique_ptr<Entry> entry) {
    if (entries_.size() == kMost) entries_.erase(entries_.begin());
    entries_.push_back(std::move(entry));
  }

  /// A plan tells its arrays apart by their addresses.
  static bool can_keep(std::vector<u64> addresses) {
    addresses.push_back(0);
    std::sort(addresses.begin(), addresses.end());
    return std::adjacent_find(addresses.begin(), addresses.end()) == addresses.end();
  }

 private:
  static constexpr std::size_t kMost = 16;

  std::vector<std::unique_ptr<Entry>> entries_;
};

}  // namespace ptxgen::python
