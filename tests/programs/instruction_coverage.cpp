// instruction_coverage: writes docs/instructions.md, from the instruction table.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "cpu/steps/steps.hpp"
#include "testing/sample_probes.hpp"
#include "testing/samples.hpp"

namespace {

using namespace ptxgen;
using isa::Mod;

constexpr std::string_view kIntroduction = R"(# Instructions

The instruction table has the compute instructions through `sm_120a`. Not every type below goes with
every modifier; the rows in `ptxgen/src/isa/rows/` say which do. The interpreter refuses any other
instruction, by name and line: textures, surfaces, `multimem`, sparse MMAs, and
[a few of Blackwell's](blackwell.md#what-does-not-run).

`build/bin/instruction_coverage > docs/instructions.md` writes this page.

## Numbers on the CPU

| what | result |
| --- | --- |
| exact instructions | The bits that the PTX manual specifies. |
| `.approx` and `div.full` | Within the manual's bounds, and usually correctly rounded, so not a GPU's very bits. With `--worst-error`, at the edge of those bounds. |
| video instructions | As the manual defines them. The code that `ptxas` 13.0 makes for sm_80 differs at least where `.sat` meets a merge into a signed byte. |
| NaNs | The canonical NaN; `copysign` and f64 arithmetic pass on an operand's payload. |
| the carry flag after a subtraction | Set when there is no borrow, as in the code that ptxas makes and nvcc relies on. The manual has it the other way. |
| integer division by zero | All ones. |
| `mul` and `add` without a rounding | Each is rounded, where a GPU's assembler may fuse them. |
| floating-point `mma`, `wmma` and `tcgen05.mma` | Exact products, added one by one in f32 (f64 for f64), then rounded to the result's type. A tf32 factor ignores its low 13 bits. Tensor cores round otherwise. |
| `wmma` fragments | Laid out as tiles of `mma`'s. Each line in memory must be aligned to 16 bytes, or to its length if that is less. |

## Coverage

"From" is the oldest target that has some form, if later than `sm_30`. "CPU" says whether the
interpreter runs the forms; those that it does not are the im2col copies. "Probe" marks those that the [GPU kit](gpu-kit.md) compares
between a GPU and the CPU, one at a time; `wmma.mma` brings its loads and its store with it.

| instruction | types | other modifiers | from | CPU | probe |
| --- | --- | --- | --- | --- | --- |
)";

/// The words for a set of modifiers, with wgmma's many shapes as `m64nNk16`.
std::string words_for(const std::set<Mod>& modifiers, bool formats) {
  std::vector<std::string> words;
  for (const Mod mod : modifiers) {
    if (isa::is_format(mod) != formats) continue;
    const bool is_wide = isa::is_shape(mod) && isa::shape_of(mod).m == 64;
    std::string word =
        is_wide ? fmt::format("m64nNk{}", isa::shape_of(mod).k) : std::string(isa::name_of(mod));
    if (std::find(words.begin(), words.end(), word) == words.end())
      words.push_back(std::move(word));
  }
  std::string text;
  for (const std::string& word : words) text.append(text.empty() ? "" : " ").append(word);
  return text;
}

/// All but the first column of an opcode's line.
std::string columns_for(isa::Op op) {
  std::set<Mod> seen;
  int oldest = std::numeric_limits<int>::max();
  bool some_run = false;
  bool all_run = true;
  bool is_probed = false;
  bool is_specific = true;
  for (const isa::Form* form : isa::forms_of(op)) {
    is_probed = is_probed || test::can_probe(*form);
    is_specific = is_specific && form->needs.is_specific();
    some_run = some_run || cpu::can_run(*form);
    all_run = all_run && cpu::can_run(*form);
    for (const isa::Modifiers& modifiers : test::all_modifiers(*form)) {
      if (isa::find_modifier_fault(op, modifiers)) continue;
      seen.insert(modifiers.all().begin(), modifiers.all().end());
      oldest = std::min(oldest, isa::needs_of(ir::Instruction{form, modifiers}).sm);
    }
  }
  return fmt::format("{} | {} | {} | {} | {}", words_for(seen, true), words_for(seen, false),
                     oldest > 30 ? fmt::format("{}{}", oldest, is_specific ? "a" : "") : "",
                     all_run    ? "all"
                     : some_run ? "some"
                                : "none",
                     is_probed ? "yes" : "");
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  // Opcodes whose other columns are alike share a line.
  std::map<std::string, std::set<std::string_view>> alike;
  for (int i = 0; i < static_cast<int>(isa::Op::Unknown); ++i) {
    const auto op = static_cast<isa::Op>(i);
    alike[columns_for(op)].insert(isa::name_of(op));
  }
  std::set<std::string> lines;
  for (const auto& [columns, names] : alike) {
    std::string line = "|";
    for (const std::string_view name : names) line += fmt::format(" `{}`", name);
    lines.insert(fmt::format("{} | {} |\n", line, columns));
  }
  fmt::print("{}", kIntroduction);
  for (const std::string& line : lines) fmt::print("{}", line);
}
