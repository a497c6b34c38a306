#include "replays.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <unordered_map>

namespace ptxgen::ops {
namespace {

/// No kernel tells apart addresses that agree modulo this, and new tensors are aligned to it.
constexpr u64 kAlignment = 256;
constexpr std::size_t kMostReplays = 1024;

/// Counts the calls of forget_replays(). It is the first word of a signature.
std::atomic<u64> epoch = 0;

thread_local bool is_in_use = false;

class Table {
 public:
  struct Entry {
    std::vector<u64> words;
    Replay replay;
  };
  using Entries = std::unordered_map<u64, Entry>;

  /// Null while one is in use, and once they are destroyed, for an op that a later destructor
  /// calls.
  static Entries* of_this_thread() {
    if (is_gone || is_in_use) return nullptr;
    thread_local Table table;
    if (const u64 now = epoch; table.epoch_ != now) {
      table.entries_.clear();
      table.epoch_ = now;
    }
    return &table.entries_;
  }

  ~Table() { is_gone = true; }

 private:
  static inline thread_local bool is_gone = false;

  Entries entries_;
  u64 epoch_ = 0;
};

u64 pair_of(int high, int low) { return u64{static_cast<u32>(high)} << 32 | static_cast<u32>(low); }

}  // namespace

Signature::Signature(std::span<const u64> options, std::span<const Tensor* const> tensors) {
  const Device& device = tensors.front()->device();
  const Target target = device.target();
  u64* next = words_.data();
  *next++ = epoch;
  *next++ = pair_of(device.processors(), target.sm << 8 | static_cast<int>(target.reach));
  next = std::copy(options.begin(), options.end(), next);

  std::array<u64, kMostTensors> ends;
  const u64* const last = words_.data() + words_.size();
  for (const Tensor* tensor : tensors) {
    if (next == last) return;
    if (tensor == nullptr) {
      *next++ = 0;
      continue;
    }
    const DeviceSpan& span = tensor->span();
    const Shape& shape = tensor->shape();
    const Shape& strides = tensor->strides();
    if (span.bytes == 0 || last - next < 2 + 2 * std::ssize(shape)) return;

    const u64 end = span.address + span.bytes.value();
    u64 relations = 1;  // then for each earlier tensor: apart, overlapping, or at the same address
    for (std::size_t other = 0; other < tensors_; ++other) {
      const bool overlaps = addresses_[other] < end && span.address < ends[other];
      relations = relations * 3 + u64{overlaps} + u64{addresses_[other] == span.address};
    }
    ends.at(tensors_) = end;
    addresses_[tensors_++] = span.address;

    *next++ =
        relations << 32 | span.address % kAlignment << 16 | static_cast<u64>(span.element.value());
    *next++ = pair_of(span.device.value(), static_cast<int>(shape.size()));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      *next++ = static_cast<u64>(shape[axis]);
      *next++ = static_cast<u64>(strides[axis]);
    }
  }
  size_ = static_cast<std::size_t>(next - words_.data());
}

u64 Signature::hash() const {
  // The multiplications do not wait for each other. A collision costs only a replay.
  u64 hash = 0;
  for (const u64 word : words()) hash = std::rotl(hash, 5) + word * 0x9e3779b97f4a7c15;
  return hash;
}

Replay* find_replay(const Signature& signature) {
  Table::Entries* entries = Table::of_this_thread();
  if (entries == nullptr) return nullptr;
  const auto found = entries->find(signature.hash());
  if (found == entries->end()) return nullptr;
  const std::span<const u64> wanted = signature.words();
  auto& [words, replay] = found->second;
  return std::equal(words.begin(), words.end(), wanted.begin(), wanted.end()) ? &replay : nullptr;
}

void keep_replay(const Signature& signature, Replay replay) {
  Table::Entries* entries = Table::of_this_thread();
  const std::span<const u64> words = signature.words();
  if (entries == nullptr || words.empty()) return;
  if (entries->size() == kMostReplays) entries->clear();
  entries->insert_or_assign(signature.hash(),
                            Table::Entry{{words.begin(), words.end()}, std::move(replay)});
}

ReplayInUse::ReplayInUse() { is_in_use = true; }
ReplayInUse::~ReplayInUse() { is_in_use = false; }

void forget_replays() { ++epoch; }

}  // namespace ptxgen::ops
