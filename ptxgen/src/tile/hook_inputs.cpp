// The kernel's side of the tensors that hooks read.
#include <fmt/format.h>

#include <algorithm>
#include <ptxgen/tile/hook.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {

HookViews::HookViews(Builder& k, const std::vector<HookInput>& inputs) : k_(&k) {
  for (const HookInput& input : inputs) {
    const std::string name = fmt::format("input{}", views_.size());
    const Global<std::byte> data = k.buffer(name, input.type);
    std::vector<View::Axis> axes;
    for (int axis = 0; axis < input.rank; ++axis) {
      const Val<u32> size = k.scalar<u32>(fmt::format("{}_size{}", name, axis));
      axes.push_back({size, k.scalar<u64>(fmt::format("{}_stride{}", name, axis))});
    }
    views_.emplace_back(k, data, std::move(axes));
  }
}

void HookViews::append(Arguments& arguments, const std::vector<HookInput>& inputs,
                       const std::vector<HookOperand>& operands) {
  if (operands.size() != inputs.size()) {
    throw ArgumentError(fmt::format("the hooks read {} inputs, and the call has {}", inputs.size(),
                                    operands.size()));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [data, type, shape, strides] = operands[i];
    if (type != inputs[i].type || std::ssize(shape) != inputs[i].rank ||
        strides.size() != shape.size()) {
      throw ArgumentError(fmt::format("the hooks' input {} must be {}, with {} sizes and strides",
                                      i, name_of(inputs[i].type), inputs[i].rank));
    }
    arguments.emplace_back(data);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      arguments.insert(arguments.end(), {shape[axis], strides[axis]});
  }
}

HookReader::HookReader(const HookViews& views) : HookReader(*views.k_) { views_ = views.views_; }

HookReader::HookReader(Builder& k) : k_(&k), is_used_(constant<bool>(true).untyped()) {}

HookReader& HookReader::used_if(Arg<bool> is_used) {
  is_used_ = Val<bool>(is_used).untyped();
  return *this;
}

detail::Value HookReader::read(std::size_t number, const HookInput& input,
                               const std::vector<detail::Value>& indices, Site site) {
  if (number >= views_.size() ||
      HookInput{views_[number].element(), views_[number].rank()} != input)
    throw ArgumentError("this hook was traced with other inputs than the kernel declared");
  const detail::Emitter::Blame blame(detail::Emitter::of(*k_), site);
  std::vector<u64> key{number};
  for (const detail::Value& index : indices)
    key.insert(key.end(), {static_cast<u64>(index.kind), index.registers, index.bits});
  if (!known_.contains(key)) {
    const View& view = views_[number];
    Vals<u32> place;
    Vals<bool> fits{constant<bool>(true)};
    for (const detail::Value& index : indices) {
      const Val<u32> size = view.size(static_cast<int>(place.size()));
      fits.push_back(fits.back() & (place.emplace_back(cast<u32>(Val<s32>(index))) < size));
    }
    const Arg<bool> exists = fits.back();
    const detail::Use zero{detail::Value::constant(input.type, 0), exists.site};
    const detail::Value element = detail::load(view.at(place).untyped(), 1, exists, zero).front();
    known_[key] = {element, (!fits.back()).untyped()};
  }

  const auto& [element, is_outside] = known_[key];
  const Val<bool> strays = Val<bool>(is_outside) & Val<bool>(is_used_);
  if (!strays.untyped().is_constant() && !counted_.insert(strays.untyped().bits).second)
    return element;
  const auto of_line = std::find_if(has_strayed_.begin(), has_strayed_.end(), [&](const auto& use) {
    return use.site.file == site.file && use.site.line == site.line;
  });
  if (of_line == has_strayed_.end()) {
    has_strayed_.push_back({strays.untyped(), site});
  } else {
    of_line->value = (Val<bool>(of_line->value) | strays).untyped();
  }
  return element;
}

void HookReader::close() {
  for (const detail::Use& use : has_strayed_) builder().trap_if({Val<bool>(use.value), use.site});
}

}  // namespace ptxgen
