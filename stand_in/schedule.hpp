// When queued work runs.
//
// It is done at one of the two extremes that CUDA allows: early, within the call that queues it, or
// late, when the host waits for it or for something that follows it. The second turns a missing
// wait into a wrong result every time, and not once in a while.
#pragma once

#include <deque>

#include "objects.hpp"

namespace ptxgen::standin {

class Schedule {
 public:
  /// Adds work to a stream, to follow the stream's own and `also`, if that is not null.
  std::shared_ptr<Task> add(Stream& stream, Work work, std::shared_ptr<Task> also = {});

  /// The same for kernels, which are logged until they have run, lest they pass unexamined.
  std::shared_ptr<Task> add_launch(Stream& stream, Work work, std::shared_ptr<Task> also = {});

  /// Runs a task, and only what must come before it.
  void finish(const std::shared_ptr<Task>& task);
  void finish(const Context& context);

 private:
  void finish(std::set<const Task*> needed);

  std::deque<std::shared_ptr<Task>> pending_;  ///< the oldest first
  std::set<const Task*> pending_launches_;
};

}  // namespace ptxgen::standin
