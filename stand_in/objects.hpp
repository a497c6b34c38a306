// What the driver's handles stand for.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ptxgen/module.hpp>
#include <set>
#include <vector>

#include "failure.hpp"

namespace ptxgen::cpu {
class History;
}

namespace ptxgen::standin {

class Block;
class Interpreted;

/// The objects of one kind that the program holds.
template <class T>
class Handles {
 public:
  T* add(T object) {
    auto owned = std::make_shared<T>(std::move(object));
    return all_.emplace(owned.get(), owned).first->second.get();
  }
  bool contains(const void* handle) const { return all_.contains(handle); }
  /// These throw Result::InvalidHandle.
  T& at(const void* handle) const { return *share(handle); }
  const std::shared_ptr<T>& share(const void* handle) const {
    require(contains(handle), Result::InvalidHandle);
    return all_.at(handle);
  }
  void remove(const void* handle) { all_.erase(&at(handle)); }

  template <class Test>
  void remove_if(Test test) {
    std::erase_if(all_, [&](const auto& entry) { return test(*entry.second); });
  }
  template <class Test>
  std::vector<T*> where(Test test) const {
    std::vector<T*> found;
    for (const auto& entry : all_) {
      if (test(*entry.second)) found.push_back(entry.second.get());
    }
    return found;
  }
  std::size_t size() const { return all_.size(); }

 private:
  std::map<const void*, std::shared_ptr<T>> all_;
};

struct Gpu {
  int ordinal;
  Version capability;
  std::size_t used_bytes = 0;
  Context* primary = nullptr;
  int holders = 0;  ///< of the primary context
  Pool* default_pool = nullptr;
  Pool* current_pool = nullptr;

  Target target() const { return {10 * capability.major + capability.minor}; }
};

/// One that is destroyed stays, since threads may still have it current.
struct Context {
  Gpu* gpu;
  u64 id;
  unsigned flags = 0;
  bool is_alive = false;
  Result fault = Result::Success;
  /// The legacy stream at key 0, and each thread's default stream at its number.
  std::map<u64, Stream*> default_streams{};
  std::map<int, std::size_t> limits{};
  int cache_preference = 0;
  std::set<Context*> peers{};

  void require_sound() const { require(fault == Result::Success, fault); }
};

struct Pool {
  Gpu* gpu;
  std::size_t max_bytes = SIZE_MAX;
  u64 release_threshold = 0;
  u64 used = 0;
  u64 reserved = 0;
  u64 most_used = 0;
  u64 most_reserved = 0;
  std::array<int, 3> reuse_policies{1, 1, 1};

  void trim_to(u64 bytes) { reserved = std::max(used, std::min(reserved, bytes)); }
};

/// Something for a GPU to do. It may throw WorkFault.
using Work = std::function<void()>;

/// Work that has been queued.
struct Task {
  Context* context;
  Work work;
  std::vector<std::shared_ptr<Task>> after;
  std::optional<std::chrono::steady_clock::time_point> finished{};
};

/// Work that has been captured.
struct Node {
  NodeType type;
  Work work;
  std::shared_ptr<Block> block{};  ///< what it allocates or frees
};

/// A destructor of the program's, which runs when no graph has it and the program holds it no more.
struct UserObject {
  /// Copies of this are the references of graphs. Its deleter is the destructor.
  std::weak_ptr<void> life;
  std::shared_ptr<void> held;  ///< while the program has references
  u64 references;
};

/// A graph's references to user objects, which its executables and their launches share.
using References = std::map<const UserObject*, std::pair<std::shared_ptr<void>, u64>>;

struct Graph {
  /// In the order of their capture, which is one that their dependencies allow.
  std::vector<std::shared_ptr<Node>> nodes{};
  std::weak_ptr<GraphInstance> instance{};
  bool is_being_captured = true;
  References references{};
};

struct GraphInstance {
  std::vector<std::shared_ptr<Node>> nodes;
  bool frees_on_launch;
  References references;
  std::shared_ptr<Task> last_launch{};
};

struct Capture {
  u64 id;
  CaptureMode mode;
  u64 thread;
  Stream* origin;
  Graph* graph;
  CaptureStatus status = CaptureStatus::Active;
  /// The nodes that no other follows yet. The origin must follow them all in the end.
  std::set<Node*> leaves{};
};

/// A point in a stream's work: a task, or while it is captured, the nodes that came last.
struct Point {
  std::shared_ptr<Task> task{};
  std::shared_ptr<Capture> capture{};
  std::vector<Node*> nodes{};
};

struct Stream {
  enum class Kind { Legacy, PerThread, Blocking, NonBlocking };

  Context* context;
  u64 id;
  Kind kind;
  int priority = 0;
  Point end{};
  /// For the sanitizer, if its latest work is a kernel that a dependent launch could overlap.
  std::shared_ptr<cpu::History> history{};

  bool is_default() const { return kind == Kind::Legacy || kind == Kind::PerThread; }
};

struct Event {
  Context* context;
  bool is_timed;
  Point point{};
};

/// What a program may change of a function.
struct FunctionSettings {
  std::size_t dynamic_shared_limit;
  int carveout = -1;
  std::array<int, 3> cluster{};
  int allows_large_clusters = 0;
  int cluster_policy = 0;
};

struct LoadedModule {
  Context* context;
  std::shared_ptr<Interpreted> code;
  bool is_of_library;
  std::vector<Function*> functions{};  ///< one for each entry
  std::map<Address, std::shared_ptr<Block>> variables{};
};

struct Function {
  LoadedModule* module;
  const Entry* entry;
  std::shared_ptr<FunctionSettings> settings;
};

/// A module that is loaded into each context that first uses it.
struct Library {
  Module module;
  std::vector<LibraryKernel*> kernels{};  ///< one for each entry
  std::map<Context*, LoadedModule*> loaded{};
};

struct LibraryKernel {
  Library* library;
  std::size_t index;
  std::map<const Gpu*, std::shared_ptr<FunctionSettings>> settings{};

  const Entry& entry() const { return library->module.entries()[index]; }
};

/// The caller's buffers for the compiler's logs, among the options of a load or a link.
class JitLogs {
 public:
  JitLogs(unsigned count, const int* options, void** values);

  /// Writes the error log, and throws the result.
  [[noreturn]] void fail(Result result, std::string_view message) const;
  /// Leaves both logs empty.
  void succeed() const;

 private:
  struct Log {
    char* text = nullptr;
    std::size_t capacity = 0;
    void** length = nullptr;

    void write(std::string_view message) const;
  };

  Log info_;
  Log error_;
};

struct Link {
  Context* context;
  JitLogs logs;
  std::optional<Module> input{};
  std::string binary{};
};

/// What each host thread has for itself.
struct Thread {
  u64 number;
  std::vector<Context*> contexts{};  ///< the current one last
  CaptureMode capture_mode = CaptureMode::Global;
};

}  // namespace ptxgen::standin
