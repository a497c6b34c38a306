#pragma once

#include <functional>
#include <memory>
#include <ptxgen/dsl/memory.hpp>
#include <ptxgen/dsl/value.hpp>
#include <ptxgen/kernel.hpp>
#include <ptxgen/target.hpp>
#include <string_view>

namespace ptxgen {

namespace detail {

/// Text, with the line that passed it.
struct Text {
  std::string_view text;
  Site site;

  template <std::convertible_to<std::string_view> S>
  Text(const S& words, Site line = Site::current()) : text(words), site(line) {}
};

/// An operand of Builder::op().
struct AnyOperand {
  std::vector<Value> values{};
  bool is_vector = false;
  std::optional<Pointer> address{};

  template <Expression E>
  AnyOperand(const E& x) : values{x.untyped()} {}
  template <Scalar T>
  AnyOperand(T number) : values{Value::constant(type_of<T>(), bits_of(number))} {}
  template <Scalar T>
  AnyOperand(const Vals<T>& vector) : values(untyped(vector)), is_vector(true) {}
  template <Space S, class T>
  AnyOperand(const Ptr<S, T>& pointer) : address(pointer.untyped()) {}
  AnyOperand() = default;
};

std::vector<Value> instruction(Emitter& emitter, Text mnemonic, Type result, int results,
                               const std::vector<AnyOperand>& sources);
void print(Emitter& emitter, Text format, const std::vector<Value>& values);

}  // namespace detail

/// Writes one kernel.
///
/// C++ `for` and `if` run now, and so unroll and specialise; for_() and if_() emit code. A builder
/// must outlive its values. It shares nothing with other builders: use one per thread. A misuse
/// throws BuildError, after which the builder is good only for destroying.
class Builder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(Val<u32>)>;
  /// Works out one call's grid, in blocks. It may throw to refuse the call.
  using Grid = std::function<Dim3(const Call&)>;

  /// `name` names the entry; every launch will have blocks of the shape `block`. From sm_90, up to
  /// 8 blocks that are neighbours along x can make a cluster, and reach each other's shared memory.
  Builder(detail::Text name, Target target, Dim3 block, int cluster_blocks = 1);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Target target() const;
  Dim3 block() const;
  int threads() const { return static_cast<int>(block().volume()); }
  int cluster_blocks() const { return cluster_blocks_; }

  // Inputs. A launch passes them in the order in which they are declared.

  template <Scalar T>
  Global<T> buffer(detail::Text name) {
    return buffer(name, type_of<T>()).template as<T>();
  }
  Global<std::byte> buffer(detail::Text name, Type element);
  template <detail::Arithmetic T>
  Val<T> scalar(detail::Text name) {
    return Val<T>(scalar(name, type_of<T>()));
  }
  /// A parameter that each launch makes from the call, so that the caller passes nothing for it.
  /// Returns its generic address. MappedMatrices is the easy way to use one.
  Val<u64> tensor_map(detail::Text name, std::function<TensorMap(const Call&)> make);

  // Where a thread is.

  Val<u32> thread_x();
  Val<u32> thread_y();
  Val<u32> thread_z();
  Val<u32> block_x();
  Val<u32> block_y();
  Val<u32> block_z();
  Val<u32> grid_x();
  Val<u32> grid_y();
  Val<u32> grid_z();
  /// The thread's rank in its block, x fastest.
  Val<u32> thread_index();
  Val<u32> warp_index();
  Val<u32> lane();
  /// The block's rank in its cluster.
  Val<u32> cluster_rank();

  // Storage.

  template <Scalar T>
  Var<T> var(Arg<T> initial, std::string_view name = {}) {
    return Var<T>(variable(initial, name));
  }
  /// An uninitialised array in shared memory, aligned to 16 bytes.
  template <Scalar T>
  Shared<T> shared(detail::Text name, std::size_t count) {
    return shared_bytes(name, count, sizeof(T), 16).template as<T>();
  }
  Shared<std::byte> shared_bytes(detail::Text name, std::size_t count, std::size_t element_bytes,
                                 std::size_t alignment);
  /// Runs `body` and a barrier; later arrays then reuse the memory of those that `body` declared.
  /// In a loop, those later arrays lose their contents at each turn.
  void shared_scope(const Body& body);

  // Control flow. Each body is a block: values made in it end with it.

  void if_(Arg<bool> condition, const Body& then, const Body& otherwise = {});
  /// `for (i = begin; i < end; i += step)`. The bounds are read once; `end + step` must fit 32
  /// bits.
  void for_(Arg<u32> begin, Arg<u32> end, Arg<u32> step, const LoopBody& body);
  void while_(const std::function<Val<bool>()>& condition, const Body& body);
  /// Keeps the assembler from unrolling a for_(), whose body it must begin.
  void no_unroll(Site site = Site::current());
  void break_if(Arg<bool> condition);
  void continue_if(Arg<bool> condition);
  /// Ends the threads for which the condition holds.
  void return_if(Arg<bool> condition);
  /// Ends the whole launch with a KernelFault if the condition holds for any thread.
  void trap_if(Arg<bool> condition);

  // Debugging.

  /// Prints from each thread, as C does. A conversion suits any width, so `%d` prints an s64 too.
  template <detail::Expression... Values>
  void printf(detail::Text format, const Values&... values) {
    detail::print(*emitter_, format, {values.untyped()...});
  }
  /// As trap_if() where the condition is false. The fault has the message, the line, and the name
  /// of the file without its folders.
  void assert_(Arg<bool> condition, std::string_view message);

  // Synchronisation.

  /// Waits for the block's live threads, and orders their memory accesses.
  void barrier();
  /// The same for the warp.
  void warp_barrier();
  /// The same for the cluster.
  void cluster_barrier();
  /// Orders this thread's memory accesses as the whole device sees them.
  void fence();
  /// From sm_90, lets the kernel be launched while the one before it in the stream is still ending,
  /// and waits here for that one's results. Call it in no block, before any access to global
  /// memory.
  void await_earlier_kernel(Site site = Site::current());
  /// The same, after `meanwhile`, which may read what no earlier kernel writes. It may be in a
  /// shared_scope(), but every thread must come to it.
  void await_earlier_kernel(const Body& meanwhile, Site site = Site::current());
  /// One bit for each lane of the warp, all of which must take part.
  Val<u32> ballot(Arg<bool> condition);

  /// The escape hatch: any instruction of the table, as in `k.op<f32>("tanh.approx.f32", x)`.
  /// The destination is left out; T is its type, or void. A pointer stands for `[address]`, and
  /// Vals for `{a, b}`.
  template <class T, class... Operands>
  auto op(detail::Text mnemonic, const Operands&... operands) {
    if constexpr (std::is_void_v<T>) {
      detail::instruction(*emitter_, mnemonic, Type::B32, 0, {detail::AnyOperand(operands)...});
    } else {
      return op_vector<T>(1, mnemonic, operands...).front();
    }
  }
  /// As op(), for an instruction whose destination is `count` registers.
  template <Scalar T, class... Operands>
  Vals<T> op_vector(int count, detail::Text mnemonic, const Operands&... operands) {
    return detail::typed<T>(detail::instruction(*emitter_, mnemonic, type_of<T>(), count,
                                                {detail::AnyOperand(operands)...}));
  }

  // The text, and the assembler.

  void comment(std::string_view text);
  /// Adds a line to the comment at the top of the module: say there how to work out the grid.
  void describe(std::string_view text);
  /// Has the assembler keep registers few enough for that many blocks to share a multiprocessor.
  void min_blocks_per_sm(int blocks, Site site = Site::current());

  /// Ends the kernel. A call is one launch of the grid given, or none if that is empty.
  Kernel finish(Grid grid, Site site = Site::current());
  Kernel finish(Dim3 grid, Site site = Site::current());

 private:
  friend detail::Emitter;

  detail::Value scalar(detail::Text name, Type type);
  detail::Value variable(const detail::Use& initial, std::string_view name);

  struct MadeParameter {
    std::size_t position;
    std::function<TensorMap(const Call&)> make;
  };

  std::unique_ptr<detail::Emitter> emitter_;
  int cluster_blocks_;
  bool may_start_early_ = false;
  std::vector<MadeParameter> tensor_maps_;
};

}  // namespace ptxgen
