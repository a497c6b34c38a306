// What bulk copies and tensor copies share.
#pragma once

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/addressing.hpp"

namespace ptxgen::cpu {

/// One thread's transfer, while it is being issued.
class TransferIssuer {
 public:
  /// `lane` is one of the `lanes` that are at the step. Without an mbarrier, the transfer joins the
  /// thread's bulk group.
  TransferIssuer(const Step& step, Group& group, LaneMask lanes, unsigned lane,
                 const std::optional<Pointer>& mbarrier);

  /// Tells the sanitizer and the profiler of memory that the transfer will touch.
  void will_touch(std::byte* place, u32 bytes, Access access) const;
  /// Due after that for a load. `for_each_piece` calls its argument with each destination, source
  /// and size.
  template <class ForEachPiece>
  void carry_padding(const ForEachPiece& for_each_piece) const {
    Sanitizer* sanitizer = group_.sanitizer();
    if (sanitizer == nullptr || !sanitizer->has_copied_padding()) return;
    for_each_piece([&](const std::byte* to, const std::byte* from, u32 bytes) {
      sanitizer->carry_copy(group_, to, from, bytes);
    });
    sanitizer->finish_copy();
  }
  /// `bytes` is what the mbarrier is told when `move` has run.
  void start(u32 bytes, std::function<void()> move) const;

 private:
  const Step& step_;
  Group& group_;
  unsigned lane_;
  bool is_repeat_;
  validator::Mbarrier* mbarrier_ = nullptr;
  validator::Deed reading_;
  validator::Deed writing_;
};

/// Calls `issue(destination, mbarrier)` for each block that a copy into shared memory goes to.
void for_each_recipient(const Step& step, Group& group, unsigned lane,
                        const std::function<void(const Pointer&, const Pointer&)>& issue);

}  // namespace ptxgen::cpu
