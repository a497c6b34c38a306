#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ptxgen/error.hpp>
#include <ptxgen/target.hpp>

namespace ptxgen {
namespace {

struct Generation {
  int sm;
  Version first_version;
  std::size_t shared_kib;
};

constexpr Generation kGenerations[] = {
    {0, {1, 0}, 16},    {20, {2, 0}, 48},   {30, {3, 0}, 48},  {32, {4, 0}, 48},
    {35, {3, 1}, 48},   {37, {4, 1}, 48},   {50, {4, 0}, 48},  {52, {4, 1}, 48},
    {53, {4, 2}, 48},   {60, {5, 0}, 48},   {70, {6, 0}, 96},  {72, {6, 1}, 96},
    {75, {6, 3}, 64},   {80, {7, 0}, 163},  {86, {7, 1}, 99},  {87, {7, 4}, 163},
    {88, {7, 3}, 99},   {89, {7, 8}, 99},   {90, {7, 8}, 227}, {100, {8, 6}, 227},
    {103, {8, 8}, 227}, {110, {9, 0}, 227}, {120, {8, 7}, 99}, {121, {8, 8}, 99},
};

const Generation& generation_of(int sm) {
  const Generation* found = kGenerations;
  for (const Generation& generation : kGenerations) {
    if (generation.sm <= sm) found = &generation;
  }
  return *found;
}

}  // namespace

std::string Version::text() const { return fmt::format("{}.{}", major, minor); }

Target Target::parse(std::string_view name) {
  const std::optional<Target> target = try_parse(name);
  if (target && target->exists()) return *target;
  std::string names;
  for (const Target& each : all()) names += (names.empty() ? "" : ", ") + each.name();
  throw ArgumentError(
      fmt::format("there is no target '{}'; kernels are generated for {}", name, names));
}

std::optional<Target> Target::try_parse(std::string_view name) {
  if (!name.starts_with("sm_")) return std::nullopt;
  name.remove_prefix(3);
  Target target;
  if (name.ends_with('a')) target.reach = Reach::Exact;
  if (name.ends_with('f')) target.reach = Reach::Family;
  if (target.reach != Reach::Forward) name.remove_suffix(1);
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), target.sm);
  if (error != std::errc{} || end != name.data() + name.size() || target.sm < 10)
    return std::nullopt;
  return target;
}

std::span<const Target> Target::all() {
  using enum Reach;
  static constexpr Target kAll[] = {{75},         {80},  {86},          {89},         {90},
                                    {90, Exact},  {100}, {100, Family}, {100, Exact}, {103, Family},
                                    {103, Exact}, {120}, {120, Family}, {120, Exact}};
  return kAll;
}

std::optional<Target> Target::best_for(Version capability) {
  std::optional<Target> best;
  for (const Target& target : all()) {
    if (target.runs_on(capability)) best = target;
  }
  return best;
}

std::string Target::name() const {
  return fmt::format("sm_{}{}", sm,
                     reach == Reach::Exact    ? "a"
                     : reach == Reach::Family ? "f"
                                              : "");
}

bool Target::exists() const {
  constexpr int kKnown[] = {10, 11, 12, 13, 20, 21, 30, 32, 35, 37, 50,  52,  53,  60,  61,  62,
                            70, 72, 75, 80, 82, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121};
  const int first = reach == Reach::Exact ? 90 : reach == Reach::Family ? 100 : 0;
  return sm >= first && std::find(std::begin(kKnown), std::end(kKnown), sm) != std::end(kKnown);
}

bool Target::runs_on(Version capability) const {
  const Version own = this->capability();
  if (reach == Reach::Exact) return capability == own;
  return capability >= own && (reach == Reach::Forward || capability.major == own.major);
}

Version Target::first_version() const {
  const Version suffix = reach == Reach::Exact    ? Version{8, 0}
                         : reach == Reach::Family ? Version{8, 8}
                                                  : Version{};
  return std::max(generation_of(sm).first_version, suffix);
}

std::size_t Target::shared_bytes_per_block() const { return generation_of(sm).shared_kib * 1024; }

}  // namespace ptxgen
