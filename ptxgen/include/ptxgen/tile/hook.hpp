// Functions that a kernel's user writes, and that the kernel inlines wherever it needs them.
#pragma once

#include <compare>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/view.hpp>
#include <set>
#include <span>

namespace ptxgen {

/// What a hook knows of a tensor that it reads. Its sizes and strides are parameters.
struct HookInput {
  Type type = Type::F32;
  int rank = 0;

  auto operator<=>(const HookInput&) const = default;
};

/// That tensor in one call. Its strides count elements.
struct HookOperand {
  DeviceSpan data{};
  Type type = Type::F32;
  std::vector<s64> shape{};
  std::vector<s64> strides{};
};

namespace detail {
struct Recording;
class UntypedHook;
}  // namespace detail

/// That tensor as the hook's function sees it.
class HookTensor {
 public:
  /// The element at an s32 index for each axis, converted as by cast(). An index outside the
  /// tensor reads nothing, and ends the launch with a KernelFault.
  template <Scalar T = f32, class... Indices>
  Val<T> at(const Indices&... indices) const {
    return Val<T>(read(type_of<T>(), {Arg<s32>(indices)...}));
  }
  /// The same for a type and a number of indices that are not known until run time.
  detail::Value read(Type as, const std::vector<detail::Use>& indices) const;

 private:
  friend detail::UntypedHook;
  HookTensor(detail::Recording& recording, std::size_t number)
      : recording_(&recording), number_(number) {}

  detail::Recording* recording_;
  std::size_t number_;
};

using HookTensors = std::vector<HookTensor>;

/// The kernel's parameters for those tensors.
class HookViews {
 public:
  /// Declares them: for each, a buffer, its sizes and its strides.
  HookViews(Builder& k, const std::vector<HookInput>& inputs);
  /// Adds their arguments. Throws ArgumentError unless the operands are as the inputs say.
  static void append(Arguments& arguments, const std::vector<HookInput>& inputs,
                     const std::vector<HookOperand>& operands);

 private:
  friend class HookReader;

  Builder* k_;
  std::vector<View> views_;
};

/// Does the loads of some calls of hooks, in one block, and each distinct one only once.
class HookReader {
 public:
  explicit HookReader(const HookViews& views);
  /// For hooks that read no tensor.
  explicit HookReader(Builder& k);
  /// Says whether the results of the next calls are used. If not, their indices may be anything.
  HookReader& used_if(Arg<bool> is_used);
  /// Call it last. It traps if an index was out of range: one branch for each line that reads.
  void close();

 private:
  friend detail::UntypedHook;
  Builder& builder() const { return *k_; }
  detail::Value read(std::size_t number, const HookInput& input,
                     const std::vector<detail::Value>& indices, Site site);

  Builder* k_;
  std::span<const View> views_;
  detail::Value is_used_;
  /// For each line that reads, whether it has gone outside a tensor.
  std::vector<detail::Use> has_strayed_;
  /// Each element that has been read, and whether it lies outside its tensor.
  std::map<std::vector<u64>, std::pair<detail::Value, detail::Value>> known_;
  /// The registers of the conditions that `has_strayed_` has taken in.
  std::set<u64> counted_;
};

namespace detail {

class UntypedHook {
 public:
  explicit operator bool() const { return recording_ != nullptr; }
  const std::vector<HookInput>& inputs() const;

  /// Hooks are equal if they emit the same code.
  std::strong_ordering operator<=>(const UntypedHook& other) const;
  bool operator==(const UntypedHook& other) const { return std::is_eq(*this <=> other); }

 protected:
  using Body = std::function<Value(const std::vector<Value>&, const HookTensors&)>;

  UntypedHook() = default;
  UntypedHook(const Body& body, const std::vector<Type>& parameters, std::vector<HookInput> inputs,
              Target target, Site site);
  Value emit(HookReader& reader, const std::vector<Use>& arguments) const;

 private:
  std::shared_ptr<const Recording> recording_;
};

}  // namespace detail

template <class Signature>
class Hook;

/// A function of a few values, traced once and then plain data: it can be copied, compared and kept
/// in a cache's key. The function does arithmetic and reads its tensors, and nothing else.
template <Scalar Result, Scalar... Parameters>
class Hook<Result(Parameters...)> : public detail::UntypedHook {
 public:
  using Function = std::function<Val<Result>(const Val<Parameters>&..., const HookTensors&)>;

  Hook() = default;
  /// Calls the function now. What it emits suits `target` and later ones. Throws BuildError.
  explicit Hook(const Function& function, std::vector<HookInput> inputs = {}, Target target = {75},
                Site site = Site::current())
      : UntypedHook(untyped(function, std::index_sequence_for<Parameters...>()),
                    {type_of<Parameters>()...}, std::move(inputs), target, site) {}

  Val<Result> operator()(HookReader& reader, Arg<Parameters>... arguments) const {
    return Val<Result>(emit(reader, {arguments...}));
  }

 private:
  template <std::size_t... I>
  static Body untyped(const Function& function, std::index_sequence<I...> /*positions*/) {
    return [&function](const std::vector<detail::Value>& values, const HookTensors& tensors) {
      return function(Val<Parameters>(values[I])..., tensors).untyped();
    };
  }
};

}  // namespace ptxgen
