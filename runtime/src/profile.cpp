#include <fmt/format.h>

#include <algorithm>
#include <ptxgen/runtime/inspection.hpp>

namespace ptxgen {
namespace {

bool is_same_code(const KernelProfile& a, const KernelProfile& b) {
  return a.module == b.module && a.entry == b.entry &&
         std::equal(a.lines.begin(), a.lines.end(), b.lines.begin(), b.lines.end(),
                    [](const KernelProfile::Line& x, const KernelProfile::Line& y) {
                      return x.location.line == y.location.line &&
                             x.location.text == y.location.text;
                    });
}

/// A line's text on one short line of a table.
std::string brief(std::string_view line) {
  constexpr std::size_t kLongest = 72;
  std::string text;
  for (const char c : line) {
    const bool is_visible = c > ' ' && c <= '~';
    if (is_visible || (!text.empty() && text.back() != ' ')) text += is_visible ? c : ' ';
  }
  return text.size() <= kLongest ? text : text.substr(0, kLongest - 3) + "...";
}

template <class... Cells>
std::string row(const Cells&... cells) {
  return fmt::format("{:>6} {:>12} {:>6} {:>9} {:>10} {:>9} {:>12} {:>12}  {}", cells...);
}

std::string row_of(const std::string& label, const Counters& counters, const std::string& text) {
  const auto if_any = [](u64 count, u64 whole) { return whole != 0 ? std::to_string(count) : "-"; };
  const double lanes = static_cast<double>(counters.thread_instructions) /
                       static_cast<double>(std::max<u64>(counters.instructions, 1));
  std::string cells = row(label, counters.instructions, fmt::format("{:.1f}", lanes),
                          if_any(counters.divergent_branches, counters.divergent_branches),
                          if_any(counters.shared_passes, counters.shared_passes),
                          if_any(counters.bank_conflicts, counters.shared_passes),
                          if_any(counters.global_bytes_moved, counters.global_bytes_moved),
                          if_any(counters.global_bytes_used, counters.global_bytes_moved), text);
  cells.erase(cells.find_last_not_of(' ') + 1);
  return cells + '\n';
}

}  // namespace

void Counters::operator+=(const Counters& other) {
  instructions += other.instructions;
  thread_instructions += other.thread_instructions;
  divergent_branches += other.divergent_branches;
  shared_passes += other.shared_passes;
  bank_conflicts += other.bank_conflicts;
  global_bytes_moved += other.global_bytes_moved;
  global_bytes_used += other.global_bytes_used;
}

Counters KernelProfile::total() const {
  Counters sum;
  for (const Line& line : lines) sum += line.counters;
  return sum;
}

void Profile::add(KernelProfile launch) {
  const std::scoped_lock lock(mutex_);
  for (KernelProfile& known : kernels_) {
    if (!is_same_code(known, launch)) continue;
    known.launches += launch.launches;
    for (std::size_t i = 0; i < known.lines.size(); ++i)
      known.lines[i].counters += launch.lines[i].counters;
    return;
  }
  kernels_.push_back(std::move(launch));
}

std::vector<KernelProfile> Profile::kernels() const {
  const std::scoped_lock lock(mutex_);
  return kernels_;
}

std::string Profile::text() const {
  std::string text;
  for (const KernelProfile& kernel : kernels()) {
    text += fmt::format("{}{}: {} {}\n", text.empty() ? "" : "\n", kernel.entry, kernel.launches,
                        kernel.launches == 1 ? "launch" : "launches");
    text += row("line", "instructions", "lanes", "divergent", "shared", "conflicts", "global moved",
                "global used", "PTX\n");
    for (const KernelProfile::Line& line : kernel.lines)
      text += row_of(std::to_string(line.location.line), line.counters, brief(line.location.text));
    text += row_of("total", kernel.total(), "");
  }
  return text;
}

}  // namespace ptxgen
