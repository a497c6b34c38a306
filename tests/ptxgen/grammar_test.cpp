#include "grammar.hpp"

#include <fmt/format.h>

#include <bit>

#include "isa/legality.hpp"
#include "isa/table.hpp"
#include "testing/catch.hpp"
#include "text/parser.hpp"
#include "text/printer.hpp"

namespace ptxgen::test {
namespace {

using ir::Atom;

const std::string kHeader = ".version 8.0\n.target sm_90\n.address_size 64\n";

/// The last item of that name.
template <class Item>
const Item& named(const ir::Module& module, std::string_view name) {
  for (auto item = module.items.rbegin(); item != module.items.rend(); ++item) {
    if (const auto* found = std::get_if<Item>(&*item); found != nullptr && found->name == name)
      return *found;
  }
  throw std::out_of_range(std::string(name));
}

const ir::Instruction& nth(const ir::Function& function, std::string_view mnemonic, int n = 0) {
  for (const ir::Instruction& instruction : function.instructions()) {
    if (instruction.mnemonic() == mnemonic && n-- == 0) return instruction;
  }
  throw std::out_of_range(std::string(mnemonic));
}

Atom value_of(const std::string& expression) {
  const ir::Module module =
      text::parse(fmt::format("{}.global .b64 g = {};", kHeader, expression), "");
  return named<ir::Variable>(module, "g").initializer.at(0);
}

TEST_CASE("the whole grammar parses, prints and parses again", "[text]") {
  const ir::Module module = text::parse(kGrammar, "grammar.ptx");
  const ir::Module again = text::parse(text::print(module), "printed");
  CHECK(again == module);
  CHECK(text::print(again) == text::print(module));
  for (const isa::Fault& fault : isa::find_faults(module)) {
    CAPTURE(fault.message);
    CHECK(fault.kind == isa::Fault::Kind::Unknown);
  }
}

TEST_CASE("constant expressions follow the manual's rules", "[text]") {
  const auto [expression, value] = GENERATE(table<std::string, s64>({
      {"1 + 2 * 3", 7},
      {"10 - 3 - 2", 5},
      {"(1 + 2) * 3 % 4", 1},
      {"1 << 2 + 1", 8},
      {"6 & 3 | 8 ^ 1", 11},
      {"-7 / 2", -3},
      {"-7 % 2", 1},
      {"-8 >> 1", -4},
      {"(.u64)-8 >> 60", 15},
      {"~0 >> 63", 1},
      {"-1 < 0", 1},
      {"-1 < 0U", 0},
      {"0xFFFFFFFFFFFFFFFF > 0", 1},
      {"(.s64)0x8000000000000000 / -1", std::numeric_limits<s64>::min()},
      {"!5 || 2 && 3 != 3", 0},
      {"0 ? 1 : 1.5 >= 1.5 ? 2 : 3", 2},
      {"-WARP_SZ", -32},
  }));
  CAPTURE(expression);
  CHECK(value_of(expression) == Atom::integer(value));
  CHECK(std::bit_cast<double>(value_of("-(1.0 + 2.0) / 4.0").value) == -0.75);
}

TEST_CASE("a mask picks one byte of an address or of a constant", "[text]") {
  const ir::Module module = text::parse(kGrammar, "");
  const auto& bytes = named<ir::Variable>(module, "bytes");
  CHECK(bytes.count == 3);
  CHECK(bytes.address_bytes == std::map<std::size_t, int>{{0, 0}, {1, 1}});
  CHECK(bytes.initializer[1].kind == Atom::Kind::GenericAddress);
  CHECK(bytes.initializer[1].value == 4);
  CHECK(bytes.initializer[2] == Atom::integer(0x12));
}

TEST_CASE("vector registers and array elements become plain operands", "[text]") {
  const ir::Module module = text::parse(kGrammar, "");
  const auto& entry = named<ir::Function>(module, "everything");
  const std::vector<Atom>& place = nth(entry, "mov.v4.u32").operands[0].elements;
  const std::vector<Atom>& pair = nth(entry, "ld.global.v2.u32").operands[0].elements;
  CHECK(nth(entry, "add.u32").operands[1].atom == place.at(1));
  CHECK(nth(entry, "add.u32").operands[2].atom == pair.at(0));
  CHECK(nth(entry, "mov.v4.u32").operands[1].elements.at(3) == Atom::integer(0));
  CHECK(isa::parts_of_call(nth(entry, "call")).arguments.size() == 2);
  CHECK(named<ir::Function>(module, "total").parameters.size() == 2);

  CHECK(nth(entry, "ld.global.u32").operands[1].offset == 8);
  CHECK(nth(entry, "mov.u64").operands[1].atom.value == 8);
  CHECK(nth(entry, "ld.global.v2.u32").operands[1].offset == 8);
}

TEST_CASE("an instruction knows its source line, and the outermost call", "[text]") {
  const ir::Module module = text::parse(kGrammar, "");
  const auto& entry = named<ir::Function>(module, "everything");
  CHECK(module.source_files.at(1) == "kernels\\caf\xC3\xA9.cu");
  const ir::Origin& inlined = nth(entry, "ld.global.u32").origin;
  CHECK(inlined.source == ir::SourceLocation{2, 30, 7});
  CHECK(inlined.inlined_at == ir::SourceLocation{1, 10, 3});
  const ir::Origin& plain = nth(entry, "add.u32").origin;
  CHECK(plain.source == ir::SourceLocation{1, 11, 1});
  CHECK(plain.inlined_at.line == 0);
}

TEST_CASE("indirect jumps and calls lead to their targets", "[text]") {
  const ir::Module module = text::parse(kGrammar, "");
  const auto& entry = named<ir::Function>(module, "everything");
  std::vector<std::string> labels;
  for (const Atom& target :
       entry.target_lists.at(nth(entry, "brx.idx").operands[1].atom.index).targets)
    labels.push_back(entry.labels.at(target.index));
  CHECK(labels == std::vector<std::string>{"case0", "case1", "done"});

  CHECK(entry.target_lists.at(isa::parts_of_call(nth(entry, "call", 1)).targets.index)
            .parameters.size() == 1);
  const auto& callees =
      entry.target_lists.at(isa::parts_of_call(nth(entry, "call", 2)).targets.index).targets;
  REQUIRE(callees.size() == 2);
  for (const Atom& callee : callees)
    CHECK(module.function(callee) == &named<ir::Function>(module, "twice"));
}

// Recovery.

std::vector<int> lines_of(const text::Parsed& parsed) {
  std::vector<int> lines;
  lines.reserve(parsed.mistakes.size());
  for (const text::Mistake& mistake : parsed.mistakes) lines.push_back(mistake.origin.line);
  return lines;
}

TEST_CASE("each mistake is reported once, and the rest is kept", "[text]") {
  const text::Parsed parsed = text::parse_leniently(kHeader + R"(.global .u33 broken;
.entry first() {
  .reg .b32 r<4>;
  .reg .b33 x<4>;
  add.u32 r0, x1, 1;
  ld.v2.u32 {r0, r1, [r2];
  mov.u32 r1, missing;
  mov.u32 r2, missing;
  ld.global.u32 r3, [broken];
  what is this
  mov.u32 r3, 3;
}
.entry second(.param .u32 a,, .param .u32 b) { .reg .b32 r; ld.param.u32 r, [b]; }
.entry unclosed() { ret;
.entry whole() { ret; }
)");
  CHECK(lines_of(parsed) == std::vector<int>{4, 7, 9, 10, 13, 16, 18});
  CHECK(parsed.mistakes.at(3).kind == text::Mistake::Kind::Undeclared);
  CHECK(parsed.mistakes.at(3).function == "first");
  for (const char* name : {"first", "second", "unclosed"})
    CHECK(named<ir::Function>(parsed.module, name).is_damaged);
  CHECK_FALSE(named<ir::Function>(parsed.module, "whole").is_damaged);
  CHECK(named<ir::Function>(parsed.module, "first").instructions().size() == 1);
}

TEST_CASE("a lost semicolon is reported where it belongs, and loses nothing", "[text]") {
  const std::string statement = GENERATE(as<std::string>(), "mov.u32 r, 1", "exit",
                                         ".reg .b32 other", "ld.shared.u32 r, [r]");
  const text::Parsed parsed = text::parse_leniently(
      fmt::format("{}.entry e() {{ .reg .b32 r;\n{}  // here\n\nnext: add.u32 r, r, 1; }}", kHeader,
                  statement));
  REQUIRE(lines_of(parsed) == std::vector<int>{5});
  CHECK(parsed.mistakes[0].origin.column == static_cast<int>(statement.size()) + 1);
  CHECK_THAT(parsed.mistakes[0].message, Says("expected ';' after"));
  CHECK_FALSE(named<ir::Function>(parsed.module, "e").is_damaged);
}

TEST_CASE("a missing header is one mistake", "[text]") {
  const text::Parsed parsed = text::parse_leniently(".entry e() { wgmma.fence.sync.aligned; }");
  CHECK(lines_of(parsed) == std::vector<int>{1});
  CHECK(isa::find_faults(parsed.module).empty());
}

TEST_CASE("the lenient parser stops at its limit", "[text]") {
  std::string body;
  for (std::size_t i = 0; i < 3 * text::kMaxMistakes; ++i) body += "add ?;\n";
  const text::Parsed parsed =
      text::parse_leniently(fmt::format("{}.entry e() {{\n{}}}", kHeader, body));
  CHECK(parsed.mistakes.size() == text::kMaxMistakes);
  CHECK(named<ir::Function>(parsed.module, "e").is_damaged);
}

TEST_CASE("whatever is cut from a module, what remains can be checked and printed", "[text]") {
  std::size_t mistaken = 0;
  for (std::size_t start = 0; start < kGrammar.size(); ++start) {
    const text::Parsed parsed =
        text::parse_leniently(std::string(kGrammar).erase(start, 1 + start % 23));
    isa::find_faults(parsed.module);
    const std::string printed = text::print(parsed.module);
    mistaken += parsed.mistakes.empty() ? 0U : 1U;
    CAPTURE(start);
    if (parsed.mistakes.empty()) REQUIRE(text::parse_leniently(printed).module == parsed.module);
  }
  CHECK(mistaken > kGrammar.size() / 2);
}

}  // namespace
}  // namespace ptxgen::test
