#pragma once

#include <functional>
#include <ptxgen/argument.hpp>
#include <ptxgen/module.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ptxgen {

/// One launch of one entry.
struct Launch {
  std::string entry{};  ///< may be empty if the module has only one
  Dim3 grid{};          ///< in blocks, also with clusters
  Dim3 block{};
  Dim3 cluster{};
  std::size_t shared_bytes = 0;  ///< dynamic shared memory
  Arguments arguments{};
  /// The entry runs `griddepcontrol.wait` before it touches what earlier kernels use, so a GPU
  /// that can may start it while they are ending. The sanitizer checks that.
  bool may_start_early = false;
  /// So many bytes at the start of the workspace are set to zero first. Reach them and the rest
  /// through different pointers, since Device::capture() may put them apart.
  std::size_t cleared_bytes = 0;
};

/// The launches that carry out one call, in order. An empty problem has none.
struct Plan {
  std::vector<Launch> launches;
  std::size_t workspace_bytes = 0;  ///< scratch memory, reached through WorkspacePointer

  /// Adds another plan's launches, which share this one's workspace.
  void append(Plan later);
};

/// One thing that the caller of a kernel supplies.
struct Input {
  std::string name;
  Type type = Type::U32;  ///< for a buffer, its element
  bool is_buffer = false;
};

/// The arguments of one call, checked against a kernel's inputs and converted to their types.
class Call {
 public:
  template <Scalar T>
  T get(std::string_view name) const {
    const u64 bits = number(name, type_of<T>());
    T value;
    __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof value);
    return value;
  }
  /// A WorkspacePointer shows as a span of unknown size, at an address that is aligned as it is.
  DeviceSpan buffer(std::string_view name) const;
  /// Throws ShapeError if the buffer is null, or is known to hold fewer elements than that.
  void require_elements(std::string_view name, u64 count) const;

  const Arguments& arguments() const { return arguments_; }

 private:
  friend class Kernel;
  /// Throws ArgumentError, naming the input at fault. `inputs` must outlive the call.
  Call(std::string_view kernel, const std::vector<Input>& inputs, Arguments arguments);

  std::size_t position(std::string_view name, bool is_buffer) const;
  u64 number(std::string_view name, Type type) const;

  std::string_view kernel_;
  const std::vector<Input>* inputs_;
  Arguments arguments_;
};

/// A module that knows how it is launched. Code is compiled once; a plan is made for each call.
class Kernel {
 public:
  using Planner = std::function<Plan(const Call&)>;

  Kernel(Module module, std::vector<Input> inputs, Planner planner);

  const Module& module() const { return module_; }
  const std::string& ptx() const { return module_.text(); }
  const std::vector<Input>& inputs() const { return inputs_; }

  /// Checks one call's arguments and works out its launches. Throws ArgumentError.
  Plan plan(Arguments arguments) const;

 private:
  Module module_;
  std::vector<Input> inputs_;
  Planner planner_;
};

}  // namespace ptxgen
