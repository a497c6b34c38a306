#include "schedule.hpp"

#include "state.hpp"
#include "streams.hpp"
#include "support/stand_in_log.hpp"

namespace ptxgen::standin {
namespace {

/// A real queue is finite too, and holds up the host when it is full.
constexpr std::size_t kMaxPending = 1024;

void run(Task& task) {
  Context& context = *task.context;
  try {
    if (task.work && context.fault == Result::Success) task.work();
  } catch (const WorkFault& fault) {
    context.fault = fault.result;
    State::report(fault.report);
    State::instance().log(kFaultLine);
  }
  task.finished = std::chrono::steady_clock::now();
  task.work = {};
  task.after.clear();
}

}  // namespace

std::shared_ptr<Task> Schedule::add(Stream& stream, Work work, std::shared_ptr<Task> also) {
  auto task = std::make_shared<Task>(Task{stream.context, std::move(work), {}});
  stream.history = nullptr;
  if (State::instance().settings.inspection.sanitize) {
    for (Stream* other : implicitly_ordered_with(stream)) other->history = nullptr;
  }
  if (!State::instance().settings.is_late) {
    run(*task);
    return stream.end.task = task;
  }
  task->after = {stream.end.task, std::move(also)};
  for (const Stream* other : implicitly_ordered_with(stream))
    task->after.push_back(other->end.task);
  pending_.push_back(task);
  if (pending_.size() > kMaxPending) finish(pending_.front());
  return stream.end.task = task;
}

std::shared_ptr<Task> Schedule::add_launch(Stream& stream, Work work, std::shared_ptr<Task> also) {
  std::shared_ptr<Task> task = add(stream, std::move(work), std::move(also));
  if (task->finished) return task;
  if (pending_launches_.empty()) State::instance().log(kBehindLine);
  pending_launches_.insert(task.get());
  return task;
}

void Schedule::finish(const std::shared_ptr<Task>& task) {
  if (task && !task->finished) finish(std::set<const Task*>{task.get()});
}

void Schedule::finish(const Context& context) {
  std::set<const Task*> needed;
  for (const std::shared_ptr<Task>& task : pending_) {
    if (task->context == &context) needed.insert(task.get());
  }
  finish(std::move(needed));
}

void Schedule::finish(std::set<const Task*> needed) {
  for (auto task = pending_.rbegin(); task != pending_.rend(); ++task) {
    if (!needed.contains(task->get())) continue;
    for (const std::shared_ptr<Task>& earlier : (*task)->after) needed.insert(earlier.get());
  }
  for (const std::shared_ptr<Task>& task : pending_) {
    if (!needed.contains(task.get())) continue;
    run(*task);
    if (pending_launches_.erase(task.get()) == 1 && pending_launches_.empty())
      State::instance().log(kCaughtUpLine);
  }
  std::erase_if(pending_,
                [](const std::shared_ptr<Task>& task) { return task->finished.has_value(); });
}

}  // namespace ptxgen::standin
