#include "dsl/tracing.hpp"

#include <unordered_set>

namespace ptxgen::python {
namespace {

thread_local Tracing* innermost = nullptr;

// The GIL guards these.
u64 last_id = 0;
std::unordered_set<PyObject*>& part_types() {
  static auto& all = *new std::unordered_set<PyObject*>;
  return all;
}

}  // namespace

std::string kind_of(nb::handle object) {
  if (object.is_none()) return "None";
  if (object.is_type()) return fmt::format("the type {}", nb::type_name(object).c_str());
  const std::string name = nb::inst_name(object).c_str();
  return fmt::format("{} {}", name.find_first_of("aeiou") == 0 ? "an" : "a", name);
}

Tracing::Tracing(detail::Emitter& emitter, Mixing mixing)
    : emitter_(&emitter),
      outer_locator_(emitter.locate_with(current_site)),
      outer_(std::exchange(innermost, this)),
      id_(++last_id),
      mixing_(mixing) {}

Tracing::~Tracing() {
  innermost = outer_;
  emitter_->locate_with(outer_locator_);
  for (const auto& [address, part] : parts_) nb::inst_destruct(part);
}

u64 Tracing::current_id() { return innermost != nullptr ? innermost->id_ : 0; }

bool Tracing::promotes() { return innermost != nullptr && innermost->mixing_ == Mixing::Promoted; }

void Tracing::note_cast(Type type) {
  if (innermost != nullptr && type == Type::F32) innermost->has_cast_to_f32_ = true;
}

void Tracing::add_part_type(nb::handle type) { part_types().insert(type.ptr()); }

bool Tracing::is_part(nb::handle object) { return part_types().contains(object.type().ptr()); }

nb::object Tracing::adopt(nb::object object) {
  if (innermost != nullptr && is_part(object)) innermost->parts_.try_emplace(object.ptr(), object);
  return object;
}

void Tracing::require_own(nb::handle object) {
  if (is_part(object) && (innermost == nullptr || !innermost->parts_.contains(object.ptr())))
    fail_as_stale(object);
}

void fail_as_stale(nb::handle object) {
  fail(
      "this is {} from another kernel or hook, or from an earlier trace of this one; make it "
      "afresh",
      kind_of(object));
}

}  // namespace ptxgen::python
