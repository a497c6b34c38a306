#include "dsl/formula.hpp"

#include <algorithm>

#include "dsl/emitter.hpp"

namespace ptxgen::detail {

u64 Formula::operator()(const Call& call) const {
  if (input) return std::get<Number>(call.arguments()[*input].value).bits;
  if (!operation) return constant;
  isa::Sources values{};
  std::transform(sources.begin(), sources.end(), values.begin(),
                 [&](const Formula& source) { return source(call); });
  return isa::evaluate(*operation, values);
}

std::optional<std::size_t> Emitter::input_in(const ir::Atom& reg) const {
  const auto found = std::find(input_registers_.begin(), input_registers_.end(), reg);
  if (found == input_registers_.end()) return std::nullopt;
  return static_cast<std::size_t>(found - input_registers_.begin());
}

Formula Emitter::formula(const ir::Atom& of, Site site) const {
  if (of.kind == ir::Atom::Kind::Integer) return {of.value};
  if (const auto input = input_in(of); input && !inputs_[*input].is_buffer) return {0, input};
  for (const auto& [computation, value] : known_values_) {
    if (ir::Atom::reg(value.registers, value.bits) != of) continue;
    Formula result{0, {}, isa::Operation(computation.op, computation.modifiers)};
    for (const ir::Atom& source : computation.sources) {
      if (source) result.sources.push_back(formula(source, site));
    }
    return result;
  }
  fail(site, "a view's sizes and strides must be worked out from integer inputs alone");
}

}  // namespace ptxgen::detail
