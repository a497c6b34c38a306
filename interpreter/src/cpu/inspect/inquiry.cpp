#include "cpu/inspect/inquiry.hpp"

#include <ptxgen/runtime/errors.hpp>

namespace ptxgen::cpu {
namespace {

/// On several host threads, blocks may share their work out differently each time. On one, a run
/// finds no load that the last did not, unless the kernel goes by the clock or by the host.
constexpr int kFirstSerialRun = 2;
constexpr int kMostRuns = 4;

}  // namespace

void inquire(const Job& job, const std::function<void(const Job&, Inquiry&, bool)>& run) {
  backend::PackedLaunch unprofiled = job.launch;
  unprofiled.inspection.profile = nullptr;
  const Job again = job.as(unprofiled, [](std::string_view) {});

  std::optional<History> own;
  History* history = job.history != nullptr ? job.history : &own.emplace();
  OvertakenLoads to_follow;
  std::exception_ptr fault;
  for (int turn = 0;; ++turn) {
    history->begin(job);
    Inquiry inquiry{*history, to_follow};
    try {
      run(turn == 0 ? job : again, inquiry, turn >= kFirstSerialRun);
    } catch (const KernelFault&) {
      fault = std::current_exception();
    } catch (...) {
      history->shadow().commit(job.heap);
      throw;
    }
    const bool is_settled = !to_follow.merge(inquiry.found) || (fault && turn > 0);
    if (is_settled || turn + 1 == kMostRuns) break;
    history->shadow().roll_back(job.heap);
    // The stream's keeps the marks of the first run, which was held against earlier launches.
    history = &own.emplace(u32{history->current().first_cluster});
  }
  history->shadow().commit(job.heap);
  if (fault) std::rethrow_exception(fault);
}

}  // namespace ptxgen::cpu
